//! Where going on would give a wrong result, the job must repair the damage or stop and say why.

use std::time::Duration;

use anyhow::Result;
use futures_executor::block_on;
use kstreams::kafka::{TopicSpec, create_topics};
use kstreams::now_millis;
use kstreams::prelude::*;
use rdkafka::admin::{AdminOptions, NewPartitions};
use rtd_e2e::wait_until;

use super::state::{counting, write_keys};
use super::{App, catch_up, cause_of_stop};

/// An application that has counted ten keys once, and stopped.
fn has_counted(name: &str) -> Result<(App, Topology)> {
    let app = App::new(name, &["in"])?;
    let (topology, _) = counting(&app, Utf8)?;
    write_keys(&app, 0..10)?;
    catch_up(&app.start(&topology, &app.config("state"))?)?;
    Ok((app, topology))
}

fn forget_offsets(app: &App) -> Result<()> {
    let admin = app.admin()?;
    wait_until("the group is deleted", || {
        Ok(block_on(admin.delete_groups(&[&app.0.name], &AdminOptions::new()))?[0].is_ok())
    })
}

pub(super) fn delete_topic(app: &App, suffix: &str) -> Result<()> {
    let (admin, topic) = (app.admin()?, app.topic(suffix));
    block_on(admin.delete_topics(&[&topic], &AdminOptions::new()))?;
    wait_until("the topic is gone", || {
        let known = admin.inner().fetch_metadata(None, super::TIMEOUT)?;
        Ok(known.topics().iter().all(|it| it.name() != topic))
    })
}

fn assert_says(message: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

#[test]
fn a_job_whose_group_has_expired_goes_on_where_it_was_with_or_without_its_folder() -> Result<()> {
    let (app, topology) = has_counted("forgotten")?;
    for state in ["state", "empty"] {
        forget_offsets(&app)?;
        write_keys(&app, 0..1)?;
        catch_up(&app.start(&topology, &app.config(state))?)?;
    }
    let lines = app.lines("out")?;
    assert_eq!(lines[..4], ["key-0000 1", "key-0000 2", "key-0000 3", "key-0001 1"]);
    assert_eq!(lines.len(), 12);
    Ok(())
}

#[test]
fn state_with_no_offsets_anywhere_is_refused() -> Result<()> {
    let (app, topology) = has_counted("no-offsets")?;
    forget_offsets(&app)?;
    delete_topic(&app, "offsets")?;
    assert_says(&app.refusal(&topology, &app.config("state"))?, &["has no offsets", "reset"]);
    assert_eq!(app.lines("out")?.len(), 10);
    Ok(())
}

#[test]
fn a_deleted_changelog_stops_every_start_and_the_local_state_stays() -> Result<()> {
    let (app, topology) = has_counted("no-changelog")?;
    let kept = (0..4).map(|n| app.0.path("state").join(&app.0.name).join(format!("0_{n}/kept")));
    kept.clone().try_for_each(|path| std::fs::write(path, ""))?;
    delete_topic(&app, "counts-changelog")?;
    write_keys(&app, 0..10)?;
    for state in ["state", "state", "empty"] {
        assert_says(&app.refusal(&topology, &app.config(state))?, &["counts-changelog", "reset"]);
    }
    assert!(kept.into_iter().all(|path| path.exists()), "the local state was wiped");
    assert_eq!(app.lines("out")?.len(), 10);
    Ok(())
}

#[test]
fn a_changelog_that_the_broker_may_cut_is_refused() -> Result<()> {
    for policy in ["delete", "compact,delete"] {
        let app = App::new("policy", &["in"])?;
        let spec = TopicSpec::new(app.topic("counts-changelog"), 4).set("cleanup.policy", policy);
        create_topics(&app.0.servers.connection()?, &[spec])?;
        let refusal = app.refusal(&counting(&app, Utf8)?.0, &app.config("state"))?;
        assert_says(&refusal, &["counts-changelog", policy, "set its cleanup.policy to compact"]);
    }
    Ok(())
}

#[test]
fn input_that_is_all_refused_stops_the_job_before_it_is_committed() -> Result<()> {
    let cases: [(&[u8], _, _); 2] = [(b"\xff", 0, "utf-8"), (b"x", 1_800_000, "clock")];
    for (value, ahead, cause) in cases {
        let app = App::new("breaker", &["in"])?;
        let record = |key: i32| app.record("in", &key.to_string(), value, now_millis() + ahead);
        app.write((0..1000).map(record))?;
        let refusal = app.refusal(&counting(&app, Utf8)?.0, &app.config("state"))?;
        assert_says(&refusal, &["were all refused", cause, "max_refused_in_a_row"]);
        assert!(app.0.offsets(&app.topic("in"))?.consumed()? < 100);
    }
    Ok(())
}

#[test]
fn a_record_of_its_own_repartition_topic_is_never_a_dead_letter() -> Result<()> {
    let app = App::new("own-record", &["in", "out"])?;
    let builder = StreamsBuilder::new();
    builder
        .stream(&app.topic("in"), Consumed::with(Utf8, Utf8))
        .edit(|_, record| record.timestamp += 1_800_000)
        .repartition("moved", Grouped::with(Utf8, Utf8))
        .to(&app.topic("out"), Produced::with(Utf8, Utf8));
    write_keys(&app, 0..1)?;
    let streams = app.start(&builder.build()?, &app.config("state"))?;
    catch_up(&streams)?;
    assert_eq!(app.lines("out")?, ["key-0000 x"]);

    app.write([app.record("moved-repartition", "key", b"\xff", now_millis())])?;
    assert_says(&cause_of_stop(streams)?, &["its own record", "moved-repartition"]);
    assert_eq!(app.lines("dead-letters")?, [""; 0]);
    Ok(())
}

#[test]
fn a_missing_source_topic_is_not_created() -> Result<()> {
    let app = App::new("mistyped", &["in"])?;
    let store = Store::persistent("rows", Utf8, Utf8);
    for kind in 0..3 {
        let (builder, topic) = (StreamsBuilder::new(), app.topic("inn"));
        builder.stream(&app.topic("in"), Consumed::with(Utf8, Utf8));
        match kind {
            0 => drop(builder.stream(&topic, Consumed::with(Utf8, Utf8))),
            1 => drop(builder.table(&topic, Consumed::with(Utf8, Utf8), &store)),
            _ => drop(builder.global_table(&topic, Consumed::with(Utf8, Utf8), &store)),
        }
        assert_says(
            &app.refusal(&builder.build()?, &app.config("state"))?,
            &[&topic, "does not exist"],
        );
    }
    Ok(())
}

#[test]
fn added_input_partitions_stop_the_job_and_a_stateless_one_reads_them_after_a_restart() -> Result<()>
{
    let app = App::new("grown", &["in", "out"])?;
    let builder = StreamsBuilder::new();
    let input = builder.stream(&app.topic("in"), Consumed::with(Utf8, Utf8));
    input.to(&app.topic("out"), Produced::with(Utf8, Utf8));
    let (topology, config) = (builder.build()?, app.config("state"));
    let streams = app.start(&topology, &config)?;
    catch_up(&streams)?;
    let topic = app.topic("in");
    block_on(
        app.admin()?.create_partitions(&[NewPartitions::new(&topic, 8)], &AdminOptions::new()),
    )?;
    assert_says(&cause_of_stop(streams)?, &[&topic, "gained partitions"]);

    write_keys(&app, 0..100)?;
    catch_up(&app.start(&topology, &config)?)?;
    assert_eq!(app.lines("out")?.len(), 100);
    Ok(())
}

#[test]
fn an_instance_with_another_topology_waits_for_the_first_to_stop() -> Result<()> {
    let app = App::new("two-topologies", &["extra", "in", "out"])?;
    let copying = |topics: &[&str]| {
        let builder = StreamsBuilder::new();
        for topic in topics {
            let input = builder.stream(&app.topic(topic), Consumed::with(Utf8, Utf8));
            input.to(&app.topic("out"), Produced::with(Utf8, Utf8));
        }
        builder.build()
    };
    let first = app.start(&copying(&["in"])?, &app.config("first"))?;
    catch_up(&first)?;
    let second = app.start(&copying(&["extra", "in"])?, &app.config("second"))?;
    wait_until("the second instance says why it waits", || {
        Ok(second.handle().health().is_err_and(|cause| cause.contains("another topology")))
    })?;
    write_keys(&app, 0..20)?;
    catch_up(&first)?;
    std::thread::sleep(Duration::from_secs(1));
    first.close()?;
    write_keys(&app, 20..40)?;
    catch_up(&second)?;
    assert_eq!(app.lines("out")?.len(), 40);
    Ok(())
}
