//! What other threads can do with a running instance: pause, stop, listen, and ask who has a key.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use futures_executor::block_on;
use kstreams::prelude::*;
use kstreams::{QueryError, RestoreStage, RunState};
use rtd_e2e::wait_until;

use super::state::{counting, write_keys};
use super::{App, catch_up};

#[test]
fn a_paused_instance_commits_answers_and_then_goes_on_where_it_was() -> Result<()> {
    let app = App::new("paused", &["in"])?;
    let ((topology, counts), mut config) = (counting(&app, Utf8)?, app.config("state"));
    let states = Arc::new(Mutex::new(Vec::new()));
    let heard = states.clone();
    config.on_state(move |_, new| heard.lock().unwrap().push(new));
    config.threads = 2;
    let streams = app.start(&topology, &config)?;
    let handle = streams.handle();
    write_keys(&app, 0..2000)?;
    wait_until("it is at work", || Ok(handle.metrics().counts.consumed > 0))?;
    write_keys(&app, 0..2000)?;
    handle.pause();
    wait_until("it has paused", || Ok(handle.state() == RunState::Paused))?;

    let consumed = handle.metrics().counts.consumed;
    write_keys(&app, 0..2000)?;
    wait_until("it has seen its lag", || {
        Ok(handle.metrics().tasks.values().filter_map(|task| task.lag).sum::<u64>()
            == 6000 - consumed)
    })?;
    let counted = handle.range(&counts, .., 2000)?.entries.into_iter().map(|(_, count)| count);
    assert_eq!(
        (counted.sum::<i64>(), app.lines("out")?.len()),
        (consumed as i64, consumed as usize)
    );

    handle.resume();
    catch_up(&streams)?;
    let counted = block_on(handle.query().range(&counts, .., 9000).into_future())?.entries;
    assert!(counted.len() == 2000 && counted.iter().all(|(_, count)| *count == 3));
    std::thread::spawn(move || handle.stop());
    block_on(streams.handle().stopped())?;
    let (states, last) =
        (states.lock().unwrap(), [RunState::Running, RunState::Stopping, RunState::Stopped]);
    assert!(states.contains(&RunState::Paused) && states.ends_with(&last), "{states:?}");
    Ok(streams.wait()?)
}

#[test]
fn listeners_hear_of_each_restore_and_the_awaited_end_has_the_error() -> Result<()> {
    let app = App::new("listening", &["in"])?;
    let (topology, _) = counting(&app, Utf8)?;
    write_keys(&app, 0..400)?;
    catch_up(&app.start(&topology, &app.config("first"))?)?;

    let (mut config, (sender, heard)) = (app.config("second"), std::sync::mpsc::channel());
    config.on_restore(move |progress| sender.send(progress).unwrap());
    config.max_refused_in_a_row = Some(1);
    let streams = app.start(&topology, &config)?;
    catch_up(&streams)?;
    app.write([app.record("in", "key", [0xff], kstreams::now_millis())])?;
    let cause = block_on(streams.handle().stopped()).unwrap_err().to_string();
    assert!(cause.contains("refused"), "{cause}");
    assert_eq!(
        (streams.handle().state(), streams.handle().health()),
        (RunState::Failed, Err(cause))
    );

    let heard = Vec::from_iter(heard.try_iter().filter(|it| it.stage != RestoreStage::Advanced));
    for partition in 0..app.0.partitions {
        let own = heard.iter().filter(|it| it.task.partition == partition);
        let told =
            Vec::from_iter(own.map(|it| (it.stage, it.remaining == it.total, it.remaining == 0)));
        assert_eq!(
            told,
            [(RestoreStage::Started, true, false), (RestoreStage::Finished, false, true)]
        );
    }
    assert!(heard.iter().map(|it| it.remaining).sum::<u64>() >= 400);
    Ok(())
}

#[test]
fn a_query_does_not_wait_out_a_long_commit_interval() -> Result<()> {
    let app = App::new("impatient", &["in"])?;
    let ((topology, counts), mut config) = (counting(&app, Utf8)?, app.config("state"));
    (config.commit_interval, config.transaction_timeout, config.checkpoint_interval) =
        (Duration::from_secs(400), Duration::from_secs(800), Duration::from_secs(400));
    write_keys(&app, 0..1)?;
    let streams = app.start(&topology, &config)?;
    wait_until("the count is there", || {
        Ok(matches!(streams.handle().get(&counts, "key-0000".into()), Ok(Some(1))))
    })
}

#[test]
fn a_key_that_is_elsewhere_names_its_host_and_a_standby_answers_only_if_asked() -> Result<()> {
    let app = App::new("hosts", &["in"])?;
    let (topology, counts) = counting(&app, Utf8)?;
    write_keys(&app, 0..40)?;
    let start = |name: &str| {
        let mut config = app.config(name);
        config.advertised_address = Some(name.into());
        app.start(&topology, &config)
    };
    let (first, _second) = (start("first")?, start("second")?);
    let (handle, keys) = (first.handle(), (0..40).map(|key| format!("key-{key:04}")));
    wait_until("the first runs two tasks and stands by for two", || {
        let metrics = handle.metrics();
        let is_shared = metrics.tasks.len() == 2 && metrics.standbys.values().eq([&0, &0]);
        let is_known = handle.hosts(&counts).is_ok_and(|all| {
            all.iter().all(|holders| holders.active.is_some() && holders.standbys.len() == 1)
        });
        let whole = handle.query().range(&counts, .., 99).or_standby(0).wait();
        Ok(is_shared && is_known && whole.is_ok_and(|it| it.value.entries.len() == 40))
    })?;
    let mut elsewhere = 0;
    for key in keys {
        let hosts = handle.locate(&counts, &key)?;
        let stale = handle.query().get(&counts, key.clone()).or_standby(0).wait()?;
        match handle.get(&counts, key) {
            Ok(count) => {
                assert!(hosts.active.unwrap().is_this_instance);
                assert_eq!((count, stale.value, stale.lag), (Some(1), Some(1), None));
            }
            Err(QueryError::OnHost { partition, address }) => {
                elsewhere += 1;
                assert_eq!((hosts.partition, &address[..]), (Some(partition), "second"));
                assert_eq!(hosts.standbys[0].address.as_deref(), Some("first"));
                assert_eq!((stale.value, stale.lag), (Some(1), Some(0)));
            }
            Err(error) => return Err(error.into()),
        }
    }
    let own = handle.range(&counts, .., 99)?;
    assert!(elsewhere > 0 && !own.is_complete && own.entries.len() == 40 - elsewhere);
    let unknown = Store::in_memory("unknown", Utf8, Long);
    assert!(matches!(handle.locate(&unknown, &"key".into()), Err(QueryError::Failed(_))));
    Ok(())
}
