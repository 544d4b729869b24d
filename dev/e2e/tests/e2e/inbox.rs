//! The sinks' inbox on a real broker.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use kstreams::RawRecord;
use kstreams::kafka::Connection;
use rtd_e2e::{Pipeline, wait_until};
use rtd_inbox::{Delivery, Inbox, Start, Subscription};

/// The shortest that the broker allows.
const SESSION: Duration = Duration::from_secs(6);

fn pipeline_with(records: usize) -> Result<Pipeline> {
    let pipeline = Pipeline::new("inbox")?;
    pipeline.create_topics()?;
    write(&pipeline, records)?;
    Ok(pipeline)
}

fn write(pipeline: &Pipeline, records: usize) -> Result<()> {
    let record = |n: usize| RawRecord::new("", n.to_string(), "value", kstreams::now_millis());
    pipeline.write_positions(&(0..records).map(record).collect::<Vec<_>>())
}

fn open(pipeline: &Pipeline, start: Start) -> Result<Inbox> {
    open_on(pipeline.servers.connection()?, pipeline, start)
}

fn open_on(connection: Connection, pipeline: &Pipeline, start: Start) -> Result<Inbox> {
    let millis = SESSION.as_millis().to_string();
    let connection =
        connection.set("session.timeout.ms", &millis).set("max.poll.interval.ms", millis);
    let (group, topics) = (pipeline.name.clone(), vec![pipeline.positions.clone()]);
    Inbox::kafka(&connection, &Subscription { group, topics, start })
}

fn receive(inbox: &Inbox) -> Result<Vec<Delivery>> {
    inbox.receive(1000, Duration::from_millis(20))?.context("the inbox has ended")
}

fn take(inbox: &Inbox, at_least: usize) -> Result<Vec<Delivery>> {
    let mut all = Vec::new();
    wait_until(&format!("{at_least} records arrive"), || {
        all.extend(receive(inbox)?);
        Ok(all.len() >= at_least)
    })?;
    Ok(all)
}

#[test]
fn a_stall_longer_than_the_poll_limit_keeps_the_partitions_and_repeats_nothing() -> Result<()> {
    let pipeline = pipeline_with(30_000)?;
    let inbox = open(&pipeline, Start::Beginning)?;
    wait_until("the lag is known", || Ok(inbox.status().lag() == 30_000))?;
    let first = take(&inbox, 1)?;

    let stalled = Instant::now();
    write(&pipeline, 500)?;
    wait_until("the stall has lasted, with the lag still rising", || {
        Ok(stalled.elapsed() > SESSION * 3 / 2 && inbox.status().lag() == 30_500)
    })?;
    assert!(first.iter().all(|delivery| !delivery.receipt.is_revoked()));
    let rest = take(&inbox, 30_500 - first.len())?;
    let places = first.iter().chain(&rest).map(|it| (it.record.partition, it.record.offset));
    assert_eq!((first.len() + rest.len(), places.collect::<BTreeSet<_>>().len()), (30_500, 30_500));
    Ok(())
}

#[test]
fn unsettled_records_reach_the_next_owner_and_settled_ones_do_not() -> Result<()> {
    let pipeline = pipeline_with(400)?;
    let first = open(&pipeline, Start::Beginning)?;
    let (mut held, mut owed) = (Vec::new(), BTreeSet::new());
    for Delivery { record, receipt } in take(&first, 400)?.into_iter().rev() {
        if record.offset >= 10 {
            owed.insert((record.partition, record.offset));
        }
        if record.offset == 10 { held.push(receipt) } else { receipt.settle() }
    }

    let (second, mut got) = (open(&pipeline, Start::Beginning)?, BTreeSet::new());
    let mut collect = || {
        got.extend(receive(&second)?.iter().map(|it| (it.record.partition, it.record.offset)));
        anyhow::Ok(got.clone())
    };
    wait_until("the second member has a share", || Ok(!collect()?.is_empty()))?;
    // Too late to count: the partition is no longer this member's.
    let (moved, _kept): (Vec<_>, Vec<_>) = held.into_iter().partition(|it| it.is_revoked());
    assert!(!moved.is_empty());
    moved.into_iter().for_each(|receipt| receipt.settle());
    first.close();
    wait_until("the second member has it all", || Ok(collect()?.is_superset(&owed)))?;
    assert_eq!(got, owed);
    Ok(())
}

#[test]
fn a_handover_and_a_close_commit_what_is_settled_under_either_protocol() -> Result<()> {
    for strategy in ["cooperative-sticky", "range"] {
        let pipeline = pipeline_with(400)?;
        let connection = pipeline.servers.connection()?.set("auto.commit.interval.ms", "600000");
        let connection = connection.set("partition.assignment.strategy", strategy);
        let first = open_on(connection.clone(), &pipeline, Start::Beginning)?;
        take(&first, 400)?.into_iter().for_each(|delivery| delivery.receipt.settle());
        first.close();
        let offsets = pipeline.offsets(&pipeline.positions)?;
        assert_eq!(offsets.consumed()?, 400, "{strategy}");

        write(&pipeline, 100)?;
        let second = open_on(connection.clone(), &pipeline, Start::Beginning)?;
        take(&second, 100)?.into_iter().for_each(|delivery| delivery.receipt.settle());
        let _third = open_on(connection, &pipeline, Start::Beginning)?;
        wait_until("the handover has committed", || Ok(offsets.consumed()? > 400))?;
    }
    Ok(())
}

#[test]
fn starting_at_the_end_skips_only_what_came_before_the_first_start() -> Result<()> {
    let pipeline = pipeline_with(40)?;
    let inbox = open(&pipeline, Start::End)?;
    let offsets = pipeline.offsets(&pipeline.positions)?;
    wait_until("the start is committed", || Ok(offsets.consumed()? == 40))?;
    assert!(receive(&inbox)?.is_empty());
    inbox.close();

    write(&pipeline, 7)?;
    let inbox = open(&pipeline, Start::End)?;
    assert_eq!(take(&inbox, 7)?.len(), 7);
    wait_until("only those are owed", || Ok(inbox.status().lag() == 7))
}

#[test]
fn health_names_a_missing_topic_and_recovers_when_it_appears() -> Result<()> {
    let pipeline = Pipeline::new("inbox")?;
    let inbox = open(&pipeline, Start::Beginning)?;
    wait_until("health says why", || {
        Ok(inbox.status().health().detail.contains("does not exist"))
    })?;
    pipeline.create_topics()?;
    write(&pipeline, 1)?;
    wait_until("the record arrives", || Ok(!receive(&inbox)?.is_empty()))?;
    wait_until("health recovers", || Ok(inbox.status().health().healthy))
}

#[test]
fn the_newer_group_protocol_can_be_chosen() -> Result<()> {
    let pipeline = pipeline_with(10)?;
    let connection = pipeline.servers.connection()?.set("group.protocol", "consumer");
    let (group, topics) = (pipeline.name.clone(), vec![pipeline.positions.clone()]);
    let inbox =
        Inbox::kafka(&connection, &Subscription { group, topics, start: Start::Beginning })?;
    assert_eq!(take(&inbox, 10)?.len(), 10);
    Ok(())
}
