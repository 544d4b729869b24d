//! Tasks move between instances without a restore, and without a wait for any timeout.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use kstreams::kafka::KafkaStreams;
use kstreams::prelude::*;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rtd_e2e::wait_until;
use serde_json::Value;

use super::faults::Trial;
use super::state::{counting, write_keys};
use super::{App, TIMEOUT, catch_up};

/// Longer than any test waits, so one that passes has not waited for it.
const FOR_EVER: Duration = Duration::from_secs(290);

fn running(streams: &KafkaStreams) -> BTreeSet<i32> {
    let tasks = streams.handle().metrics().tasks.into_iter();
    tasks.filter(|(_, task)| task.restore_remaining.is_none()).map(|(id, _)| id.partition).collect()
}

/// Waits until the last post of each instance, by its state folder, shows so many partitions held and
/// so many warm.
fn await_shares(app: &App, shares: &[(&str, usize, usize)]) -> Result<()> {
    wait_until(&format!("the instances have {shares:?}"), || {
        let Ok(posts) = app.0.committed_records(&app.topic("members")) else { return Ok(false) };
        let share = |state: &str| {
            let identity = std::fs::read(app.0.path(state).join(&app.0.name).join("instance.json"));
            let identity: Value = serde_json::from_slice(&identity.ok()?).ok()?;
            let id = identity["id"].as_str().map(str::as_bytes);
            let last = posts.iter().rfind(|post| post.key.as_deref() == id)?;
            let post: Value = serde_json::from_slice(last.value.as_deref()?).ok()?;
            let warm = post["copies"].as_object()?.values().filter(|it| *it == "Warm");
            Some((post["held"].as_array()?.len(), warm.count()))
        };
        Ok(shares.iter().all(|&(state, held, warm)| share(state) == Some((held, warm))))
    })
}

#[test]
fn tasks_warm_up_before_they_move_and_come_back_after_a_restart() -> Result<()> {
    const KEYS: i32 = 60_000;
    let app = App::new("handover", &["in"])?;
    let (topology, counts) = counting(&app, Utf8)?;
    let start = |state: &str| {
        let mut config = Config::new(&app.0.name, app.0.path(state));
        (config.session_timeout, config.cache_bytes) = (FOR_EVER, 1 << 20);
        config.advertised_address = Some(state.into());
        app.start(&topology, &config)
    };
    let restored = |streams: &KafkaStreams| streams.handle().metrics().restored_records;
    write_keys(&app, 0..KEYS)?;
    let first = start("first")?;
    catch_up(&first)?;
    await_shares(&app, &[("first", 4, 0)])?;

    let second = start("second")?;
    await_shares(&app, &[("first", 2, 2), ("second", 2, 2)])?;
    write_keys(&app, 0..100)?;
    catch_up(&first).and(catch_up(&second))?;
    let own = running(&first);
    for (partition, holders) in (0..).zip(second.handle().hosts(&counts)?) {
        let hosts = holders.active.into_iter().chain(holders.standbys).map(|it| it.address);
        let order =
            if own.contains(&partition) { ["first", "second"] } else { ["second", "first"] };
        assert_eq!(Vec::from_iter(hosts.flatten()), order);
    }

    first.close()?;
    wait_until("the second instance runs it all", || Ok(running(&second).len() == 4))?;
    write_keys(&app, 0..100)?;
    catch_up(&second)?;
    let first = start("first")?;
    wait_until("the first has its tasks back", || Ok(running(&first) == own))?;
    write_keys(&app, 0..100)?;
    catch_up(&first).and(catch_up(&second))?;
    // Each partition has a quarter of the keys.
    assert!(restored(&first).max(restored(&second)) < KEYS as u64 / 4);

    second.close()?;
    wait_until("the first instance runs it all", || Ok(running(&first).len() == 4))?;
    catch_up(&first)?;
    let all = first.handle().range(&counts, .., usize::MAX)?.entries;
    assert_eq!(all.iter().map(|(_, count)| count).sum::<i64>(), i64::from(KEYS) + 300);
    assert_eq!(app.0.committed_records(&app.topic("out"))?.len(), KEYS as usize + 300);
    Ok(())
}

#[test]
fn instances_get_tasks_by_their_threads_and_a_task_changes_threads_with_its_memory() -> Result<()> {
    let app = App::new("threads", &[])?;
    app.create("in", 8)?;
    let (builder, rows) = (StreamsBuilder::new(), Store::in_memory("rows", Utf8, Utf8));
    builder.table(&app.topic("in"), Consumed::with(Utf8, Utf8), &rows);
    let topology = builder.build()?;
    let start = |state, threads| {
        let mut config = app.config(state);
        (config.threads, config.standbys) = (threads, 0);
        app.start(&topology, &config)
    };
    write_keys(&app, 0..400)?;
    let first = start("first", 3)?;
    catch_up(&first)?;
    // It takes two from the threads that have three, three and two, and then more.
    let second = start("second", 1)?;
    await_shares(&app, &[("first", 6, 0), ("second", 2, 0)])?;
    let _third = start("third", 4)?;
    await_shares(&app, &[("first", 3, 0), ("second", 1, 0), ("third", 4, 0)])?;
    catch_up(&first).and(catch_up(&second))?;
    assert_eq!(first.handle().metrics().restored_records, 0);
    let input = app.0.committed_records(&app.topic("in"))?;
    let own = running(&first);
    let expected = input.iter().filter(|record| own.contains(&record.partition)).count();
    assert_eq!(first.handle().range(&rows, .., 400)?.entries.len(), expected);
    Ok(())
}

/// No transaction times out here, so the survivor has to end those that the others leave open.
#[test]
fn results_survive_sigkill_a_zombie_and_a_clean_stop_beside_a_standby() -> Result<()> {
    let mut trial = Trial::new("standby")?;
    trial.transaction_timeout = Some(FOR_EVER);
    let both = [("first", 2, 2), ("second", 2, 2)];
    let (mut first, mut second) = (trial.start("first")?, trial.start("second")?);
    await_shares(&trial.app, &both)?;
    trial.advance(&mut first, 2)?;

    trial.freeze_mid_transaction(&mut first, Some(&mut second))?;
    first.kill()?;
    trial.advance(&mut second, 2)?;
    let mut first = trial.start("first")?;
    await_shares(&trial.app, &both)?;

    trial.freeze_mid_transaction(&mut second, Some(&mut first))?;
    trial.advance(&mut first, 2)?;
    await_shares(&trial.app, &[("first", 4, 0)])?;
    second.thaw()?;
    trial.advance(&mut first, 1)?;
    await_shares(&trial.app, &both)?;

    trial.write(1)?;
    first.stop()?;
    trial.finish(second)
}

#[test]
fn an_instance_with_a_new_folder_ends_the_transaction_of_one_that_died_alone() -> Result<()> {
    let mut trial = Trial::new("lone")?;
    trial.transaction_timeout = Some(FOR_EVER);
    let mut first = trial.start("first")?;
    await_shares(&trial.app, &[("first", 4, 0)])?;
    let posts = trial.app.0.offsets(&trial.app.topic("members"))?;
    let posted = posts.end()?;
    trial.advance(&mut first, 2)?;
    assert_eq!(posts.end()?, posted, "a lone instance keeps posting");
    trial.freeze_mid_transaction(&mut first, None)?;
    first.kill()?;
    trial.finish(trial.start("second")?)
}

#[test]
fn a_restart_with_fewer_threads_ends_the_transactions_of_the_others() -> Result<()> {
    let mut trial = Trial::new("fewer")?;
    (trial.transaction_timeout, trial.threads) = (Some(FOR_EVER), 4);
    let mut job = trial.start("state")?;
    await_shares(&trial.app, &[("state", 4, 0)])?;
    trial.advance(&mut job, 2)?;
    trial.freeze_mid_transaction(&mut job, None)?;
    job.kill()?;
    trial.threads = 1;
    trial.finish(trial.start("state")?)
}

/// An earlier release reads an input as a member, never posts, and starts no task while the group
/// shares out another topic.
#[test]
fn an_instance_waits_for_a_member_of_an_earlier_release() -> Result<()> {
    let app = App::new("earlier", &["in", "out"])?;
    let mut settings = app.0.servers.connection()?.client_config();
    settings.set("group.id", &app.0.name).set("enable.auto.commit", "false");
    settings.set("partition.assignment.strategy", "cooperative-sticky");
    let earlier: BaseConsumer = settings.set("heartbeat.interval.ms", "200").create()?;
    earlier.subscribe(&[&app.topic("in")])?;
    let serve = || drop(earlier.poll(Duration::from_millis(20)));
    wait_until("it has the input", || Ok((serve(), earlier.assignment()?.count()).1 == 4))?;

    write_keys(&app, 0..20)?;
    let streams = app.start(&counting(&app, Utf8)?.0, &app.config("state"))?;
    wait_until("the instance says why it waits", || {
        serve();
        Ok(streams.handle().health().is_err_and(|cause| cause.contains("another release")))
    })?;
    assert_eq!(app.lines("out")?, [""; 0]);
    let groups = earlier.fetch_group_list(Some(&app.0.name), TIMEOUT)?;
    let members = groups.groups().first().context("no group")?.members().iter();
    let mut shared = members.filter_map(|it| it.assignment()).map(String::from_utf8_lossy);
    assert!(shared.any(|topics| topics.contains(&app.topic("members"))));

    drop(earlier);
    catch_up(&streams)?;
    assert_eq!(app.lines("out")?.len(), 20);
    Ok(())
}
