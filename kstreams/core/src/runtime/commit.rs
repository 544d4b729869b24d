//! The commit protocol.

use super::bookmark::{OffsetCopy, to_metadata};
use super::output::Output;
use super::patterns::Match;
use super::placement::is_stray;
use super::ports::{Commit, Commits, Group, Partition};
use super::running::RunningTask;
use super::tasks::Tasks;
use super::{Instance, steps, unlogged};
use crate::Result;
use crate::processor::Collector;
use crate::record::{NO_HEADERS, RecordView};

pub(super) fn is_needed(tasks: &Tasks, output: &Output) -> bool {
    output.open_for().is_some() || tasks.running().any(RunningTask::has_changes)
}

/// Makes all that the running tasks have done durable and visible. Returns `false` if it has to be
/// tried again. After an error the tasks, their caches and `output` must all be dropped.
pub(super) fn commit(
    instance: &Instance,
    tasks: &mut Tasks,
    output: &mut Output,
    group: &mut dyn Group,
) -> Result<bool> {
    tasks.running_mut().try_for_each(|running| running.task.flush(output))?;
    output.note_time(tasks);
    steps::reached("processed");
    let mut changed: Vec<_> = tasks.running_mut().filter(|task| task.has_changes()).collect();
    // Without a transaction, neither state nor offsets may get ahead of what comes before them:
    // after a crash they would make the replayed input look handled.
    let keep_order = |output: &mut Output| match output.is_transactional() {
        true => Ok(()),
        false => output.flush(),
    };
    keep_order(output)?;
    // 1. Log each changed key once, and then a copy of the offsets. A crash from here to step 3
    //    leaves an open transaction, which the next producer with our id, or its timeout, aborts.
    changed.iter().try_for_each(|task| log_state(instance, task, output))?;
    keep_order(output)?;
    changed.iter_mut().try_for_each(|task| log_offsets(instance, task, output))?;
    steps::reached("logged");
    // 2. Wait for every delivery, which also gives the changelog offsets.
    output.flush()?;
    steps::reached("delivered");
    // 3. Commit, with the offsets of every task, since one that only punctuated needs fencing too.
    //    A crash after this leaves the saved state behind its changelog, and the next owner replays
    //    the difference.
    if !output.commit(&tasks.running().flat_map(offsets).collect::<Commits>(), group)? {
        return Ok(false);
    }
    steps::reached("committed");
    // 4. Note how far the caches now reach. That is saved together with them, later.
    let (now, mut metrics) = (instance.clock.wall(), instance.handle.metrics.lock());
    metrics.commits += 1;
    for running in tasks.running_mut() {
        let id = running.task.id();
        for store in &running.stores {
            let store = &mut *store.borrow_mut();
            if let Some(checkpoint) = &mut store.checkpoint {
                let delivered = output.producer.delivered(&store.changelog, id.partition);
                checkpoint.offset = checkpoint.offset.max(delivered.unwrap_or(0));
                checkpoint.complete_at = now;
            }
        }
        running.owned_mut().for_each(|input| input.committed = input.position());
        running.task.numbers().mark_committed();
        metrics.lost_input += std::mem::take(&mut running.lost);
        metrics.record_commit(id, &running.task.take_counts(), running.task.clock().stream_time());
    }
    drop(metrics);
    // 5. Save the stores that have no changelog. A crash before that leaves them to be emptied.
    unlogged::save(tasks).map(|()| true)
}

fn log_state(instance: &Instance, running: &RunningTask, output: &mut Output) -> Result<()> {
    let (id, numbers) = (running.task.id(), running.task.numbers());
    let place = (id.partition, instance.layout.subs[id.sub_topology].tasks);
    for (store, [logged, strays]) in running.stores.iter().zip(&running.store_names) {
        let store = &mut *store.borrow_mut();
        let (spec, mut has_strays) = (store.spec.clone(), store.has_strays);
        let mut reach = store.checkpoint.map_or(0, |checkpoint| checkpoint.offset);
        store.drain_unlogged(|topic, key, value, timestamp| {
            (reach, has_strays) = (reach + 1, has_strays || is_stray(&spec, key, place));
            if !spec.is_logged {
                return Ok(());
            }
            let (partition, key, headers) = (id.partition, Some(key), &NO_HEADERS);
            output.collect(RecordView {
                topic,
                partition,
                offset: 0,
                key,
                value,
                timestamp,
                headers,
                source: None,
            })
        })?;
        numbers.get(*logged).raise(reach);
        if let Some(checkpoint) = store.checkpoint.as_mut().filter(|_| !spec.is_logged) {
            checkpoint.offset = reach;
        }
        store.has_strays = has_strays;
        if has_strays {
            numbers.get(*strays).set(1);
        }
    }
    Ok(())
}

fn log_offsets(instance: &Instance, running: &mut RunningTask, output: &mut Output) -> Result<()> {
    running.metadata = Some(to_metadata(&running.task.progress()));
    for (input, Commit { offset, metadata }) in offsets(running) {
        let watched = instance.layout.watched.get(&input.0).map(|info| info.id);
        let topic_id =
            watched.or_else(|| Some(running.matched.find(&input)?.topic_id)).unwrap_or_default();
        let copy = OffsetCopy { topic_id, offset, metadata };
        output.collect(RecordView {
            topic: &instance.layout.offsets_topic,
            partition: 0,
            offset: 0,
            key: Some(OffsetCopy::key(&input).as_bytes()),
            value: Some(&copy.to_bytes()),
            timestamp: instance.clock.wall(),
            headers: &NO_HEADERS,
            source: None,
        })?;
    }
    Ok(())
}

fn offsets(running: &RunningTask) -> impl Iterator<Item = (Partition, Commit)> {
    running.owned().map(|input| {
        let mut metadata = running.metadata.clone().unwrap_or_default();
        metadata.extend(running.matched.find(&input.partition).map(Match::mark));
        (input.partition.clone(), Commit { offset: input.position(), metadata })
    })
}
