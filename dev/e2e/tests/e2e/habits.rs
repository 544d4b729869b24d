//! What every binary does alike: `-h` and `--env-file`.

use anyhow::{Context, Result};
use rtd_e2e::{Process, binary, root};

fn packaged_binaries() -> Result<Vec<String>> {
    let script = std::fs::read_to_string(root().join("dev/lib/package.sh"))?;
    let list = script.split_once("BINARIES=(").and_then(|(_, rest)| rest.split_once(')'));
    Ok(list.context("no list of binaries")?.0.split_whitespace().map(String::from).collect())
}

/// Each binary and each of its subcommands, with its `-h`.
fn commands() -> Result<Vec<(Vec<String>, String)>> {
    let mut waiting: Vec<_> = packaged_binaries()?.into_iter().map(|name| vec![name]).collect();
    let mut found = Vec::new();
    while let Some(words) = waiting.pop() {
        let help = Process::run(binary(&words[0])?.args(&words[1..]).arg("-h"))?;
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
        let listed = listed.take_while(|line| !line.is_empty());
        let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        let names = names.filter(|name| !["", "help"].contains(name));
        waiting.extend(names.map(|name| [&words[..], &[name.to_owned()]].concat()));
        found.push((words, help));
    }
    assert!(found.iter().any(|(words, _)| *words == ["rtd", "run"]));
    Ok(found)
}

#[test]
fn every_short_help_fits_one_screen_and_points_to_the_long_one() -> Result<()> {
    for (words, help) in commands()? {
        // The prompt takes the last line.
        let fits = help.lines().count() < 24 && help.lines().all(|it| it.chars().count() <= 80);
        assert!(fits && help.contains("--help lists every setting"), "{words:?}:\n{help}");
        assert!(help.contains("--env-file"), "{words:?}:\n{help}");
    }
    let run = |flag| Process::run(binary("rtd")?.args(["run", flag]));
    let (short, long) = (run("-h")?, run("--help")?);
    assert!(short.contains("--feed-url") && !short.contains("--partitions"), "{short}");
    assert!(long.contains("--partitions"), "{long}");
    Ok(())
}

/// One file serves every stage, so no stage may take another's setting for a slip.
#[test]
fn every_binary_takes_a_file_with_the_settings_of_all_and_refuses_a_slip() -> Result<()> {
    let mut text = std::fs::read_to_string(root().join("sample.env"))?;
    let is_setting = |line: &&str| line.starts_with(|it: char| it.is_ascii_uppercase());
    let samples = text.lines().filter_map(|line| line.strip_prefix('#')).filter(is_setting);
    let mut names: Vec<_> =
        samples.filter_map(|it| Some(it.split_once('=')?.0.to_owned())).collect();
    for (words, _) in commands()? {
        let help = Process::run(binary(&words[0])?.args(&words[1..]).arg("--help"))?;
        let variables = help.split("[env:").skip(1).filter_map(|rest| rest.split(']').next());
        names.extend(variables.map(|name| name.trim().to_owned()));
    }
    text.extend(names.iter().map(|name| format!("{name}=\n")));
    let folder = tempfile::tempdir()?;
    let (all, slip) = (folder.path().join("all.env"), folder.path().join("slip.env"));
    std::fs::write(&all, text)?;
    std::fs::write(&slip, "BOOTSTRAP_SERVRES=hunter2")?;

    for name in packaged_binaries()? {
        Process::run(binary(&name)?.arg("--env-file").arg(&all).arg("-h"))?;
        let mut refused = Process::spawn(binary(&name)?.arg("--env-file").arg(&slip).arg("-h"))?;
        let (status, log) = (refused.wait()?, refused.log()?);
        assert!(
            log.contains("did you mean BOOTSTRAP_SERVERS?") && !log.contains("hunter"),
            "{log}"
        );
        assert_eq!(status.code(), Some(2));
    }
    Ok(())
}

#[test]
fn a_flag_wins_over_the_environment_and_that_over_a_file_on_either_side_of_the_command()
-> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, "\u{feff}export position_topic = 'filed'\r\n")?;
    let flag = format!("--env-file={}", file.path().display());
    for (arguments, variable, expected) in [
        (&[&flag, "topology"][..], "", "[filed]"),
        (&["topology", &flag], "", "[filed]"),
        (&["topology", &flag], "real", "[real]"),
        (&["topology", "--position-topic=flagged", &flag], "real", "[flagged]"),
    ] {
        let topology =
            Process::run(binary("rtd")?.args(arguments).env("POSITION_TOPIC", variable))?;
        assert!(topology.contains(expected), "{expected}: {topology}");
    }
    Ok(())
}

#[test]
fn the_log_filter_and_the_depositors_own_variables_come_from_the_file_too() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    let log_of = |program, arguments: &[&str], text: &str| {
        std::fs::write(&file, text)?;
        let mut command = binary(program)?;
        let mut process =
            Process::spawn(command.args(arguments).arg("--env-file").arg(file.path()))?;
        process.wait()?;
        process.log()
    };
    let log = log_of("mec-sink", &[], "NMI_MQTT_ENABLED=perhaps")?;
    assert_eq!(log, "error: NMI_MQTT_ENABLED: expected true or false\n");
    let log = log_of("mec-sink", &[], "NMI_MQTT_ENABELD=true")?;
    assert!(log.contains("NMI_MQTT_ENABELD on line 1 (did you mean NMI_MQTT_ENABLED?)"), "{log}");

    let state = tempfile::tempdir()?;
    let reset = |more| {
        log_of("rtd", &["reset", "--yes"], &format!("STATE_DIR={}\n{more}", state.path().display()))
    };
    assert!(reset("")?.contains("deleted the embedded state"));
    assert_eq!(reset("RUST_LOG=warn")?, "");
    Ok(())
}
