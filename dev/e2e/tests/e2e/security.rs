//! The stage binaries on the broker's SASL_SSL listener, set up with the Java job's variables.

use std::process::Command;

use anyhow::Result;
use rtd_e2e::{Pipeline, Process};

const WRONG_PASSWORD: &str = "not-the-password";

fn log_in(
    pipeline: &Pipeline,
    command: &mut Command,
    mechanism: &str,
    password: &str,
) -> Result<()> {
    let module = match mechanism {
        "PLAIN" => "org.apache.kafka.common.security.plain.PlainLoginModule",
        _ => "org.apache.kafka.common.security.scram.ScramLoginModule",
    };
    let user = pipeline.servers.get("LOCAL_SASL_USER")?;
    let jaas = format!(r#"{module} required username="{user}" password="{password}";"#);
    command.env("BOOTSTRAP_SERVERS", pipeline.servers.get("LOCAL_SASL_SERVERS")?);
    command.env("SECURITY_PROTOCOL", "SASL_SSL").env("SASL_MECHANISM", mechanism);
    command.env("SASL_JAAS_CONFIG", jaas);
    command.env("SSL_CA_LOCATION", pipeline.servers.get("LOCAL_CA_FILE")?);
    Ok(())
}

fn stages(pipeline: &Pipeline) -> Result<[Command; 2]> {
    Ok([pipeline.simulated_feed(20, 3)?, pipeline.command("rtd-stream")?])
}

#[test]
fn plain_and_scram_work_over_tls() -> Result<()> {
    for mechanism in ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] {
        let pipeline = Pipeline::new("sasl")?;
        let password = pipeline.servers.get("LOCAL_SASL_PASSWORD")?;
        let [mut feed, mut job] = stages(&pipeline)?;
        log_in(&pipeline, &mut feed, mechanism, password)?;
        log_in(&pipeline, &mut job, mechanism, password)?;

        let mut feed = Process::spawn(&mut feed)?;
        feed.succeed()?;
        let mut job = Process::spawn(&mut job)?;
        pipeline.wait_for(&mut job)?;
        job.stop()?;

        assert!(pipeline.committed_records(&pipeline.enriched)?.len() >= 20, "{mechanism}");
        assert!(!(feed.log()? + &job.log()?).contains(password));
    }
    Ok(())
}

#[test]
fn a_wrong_password_is_reported_without_being_shown() -> Result<()> {
    let pipeline = Pipeline::new("wrong-password")?;
    let mut processes = Vec::new();
    for mechanism in ["PLAIN", "SCRAM-SHA-512"] {
        for mut stage in stages(&pipeline)? {
            log_in(&pipeline, &mut stage, mechanism, WRONG_PASSWORD)?;
            processes.push(Process::spawn(stage.env("STATE_DIR", pipeline.path(mechanism)))?);
        }
    }
    for process in &mut processes {
        assert!(!process.wait_for_log("Authentication failed")?.contains(WRONG_PASSWORD));
    }
    Ok(())
}

#[test]
fn a_broker_with_an_untrusted_certificate_is_refused() -> Result<()> {
    let pipeline = Pipeline::new("untrusted")?;
    let password = pipeline.servers.get("LOCAL_SASL_PASSWORD")?;
    let mut processes = Vec::new();
    for mut stage in stages(&pipeline)? {
        log_in(&pipeline, &mut stage, "PLAIN", password)?;
        processes.push(Process::spawn(stage.env_remove("SSL_CA_LOCATION"))?);
    }
    for process in &mut processes {
        assert!(!process.wait_for_log("certificate verify failed")?.contains(password));
    }
    assert!(pipeline.offsets(&pipeline.positions).is_err(), "a stage created the topic");
    Ok(())
}
