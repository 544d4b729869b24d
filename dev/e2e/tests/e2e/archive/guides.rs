//! The guides' commands, as they are written.

use super::*;

/// Runs the `sh`, `sql` and `python` blocks of a page in order, and returns how many there were.
fn follow(page: &str, home: &Home) -> Result<usize> {
    let text = fs::read_to_string(root().join("docs").join(page))?;
    let rtd = PathBuf::from(binary("rtd")?.get_program());
    let mut count = 0;
    for (language, code) in
        text.split("```").skip(1).step_by(2).filter_map(|it| it.split_once('\n'))
    {
        let mut command = python();
        match language {
            "python" => command.args(["-c", code]),
            "sql" => command.args([
                "-c",
                "import duckdb, sys; assert len(duckdb.sql(sys.argv[1]).df())",
                code,
            ]),
            "sh" => {
                command = Command::new("sh");
                command
                    .env_clear()
                    .env("PATH", format!("{}:/usr/bin:/bin", rtd.parent().unwrap().display()));
                command
                    .env("HOME", home.path(""))
                    .envs([("METRICS_LISTEN", "0"), ("LIVE_LISTEN", "0")]);
                // So that a simulation ends, and that nothing can poll the agency's live feed.
                command.envs([
                    ("SIMULATE_SNAPSHOTS", "40"),
                    ("SIMULATE_VEHICLES", "16"),
                    ("FEED_URL", "no-feed"),
                ]);
                command.args(["-ec", code])
            }
            _ => continue,
        };
        Process::run(command.current_dir(home.path("")))?;
        count += 1;
    }
    Ok(count)
}

#[test]
fn keep_and_query_history() -> Result<()> {
    assert!(follow("history.md", &Home::new(40)?)? >= 5);
    Ok(())
}

#[test]
fn backfill() -> Result<()> {
    let home = Home::new(100)?;
    for poll in 0..100 {
        let (name, part) =
            (format!("{poll:04}.json"), if poll < 80 { "monday" } else { "tuesday" });
        fs::create_dir_all(home.path("captures").join(part))?;
        fs::rename(home.path("captures").join(&name), home.path("captures").join(part).join(name))?;
    }
    assert!(follow("backfill.md", &home)? >= 3);
    Ok(())
}
