//! Steering and watching the embedded runner from other threads.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use ::metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};
use futures_executor::block_on;
use futures_util::future::try_join_all;

use crate::embedded::EmbeddedStreams;
use crate::facade::Facade;
use crate::metrics::Shared;
use crate::prelude::*;
use crate::{Counts, Handle, QueryError, RawRecord, RunState, TaskId};

fn counting(config: &Config) -> (EmbeddedStreams, Store<String, i64>) {
    let (builder, counts) = (StreamsBuilder::new(), Store::in_memory("counts", Utf8, Long));
    let input = builder.stream("in", Consumed::with(Utf8, Utf8));
    input.group_by_key(Grouped::with(Utf8, Utf8)).count(&counts);
    (EmbeddedStreams::start(&builder.build().unwrap(), config, drop).unwrap(), counts)
}

fn batch() -> Vec<RawRecord> {
    vec![RawRecord::new("in", "key", "value", 1)]
}

#[test]
fn a_stop_processes_every_batch_that_was_accepted_even_during_a_pause() {
    let folder = tempfile::tempdir().unwrap();
    for round in 0..20 {
        let (streams, _) = counting(&Config::new("app", folder.path()));
        let (handle, input) = (streams.handle(), streams.input());
        let accepted: u64 = std::thread::scope(|scope| {
            let send = || (0..).find(|_| input.send(batch()).is_err()).unwrap_or(0);
            let senders = [(); 3].map(|()| scope.spawn(send));
            input.flush().unwrap();
            if round % 2 == 0 {
                handle.pause();
            }
            handle.stop();
            senders.into_iter().map(|sender| sender.join().unwrap()).sum()
        });
        block_on(handle.stopped()).unwrap();
        assert_eq!(
            (handle.metrics().counts.consumed, handle.state()),
            (accepted, RunState::Stopped)
        );
    }
}

#[test]
fn more_queries_than_the_queue_holds_are_all_answered_and_none_after_the_end() {
    let folder = tempfile::tempdir().unwrap();
    let (streams, counts) = counting(&Config::new("app", folder.path()));
    streams.input().send(batch()).and_then(|()| streams.input().flush()).unwrap();
    let handle = streams.handle();
    let get = || handle.query().get(&counts, "key".into()).into_future();
    assert_eq!(block_on(try_join_all((0..1500).map(|_| get()))).unwrap(), [Some(1); 1500]);
    assert_eq!(block_on(async { handle.get(&counts, "key".into()) }).unwrap(), Some(1));
    let beyond = handle.query().range(&counts, .., 9).in_partitions([0, 1]).wait().unwrap();
    assert!(beyond.entries.len() == 1 && !beyond.is_complete);

    streams.close().unwrap();
    assert!(matches!(block_on(get()), Err(QueryError::Unavailable)));
}

#[test]
fn a_listener_may_use_the_handle_and_one_that_panics_stops_nothing() {
    let (folder, slot) = (tempfile::tempdir().unwrap(), Shared::<Handle>::default());
    let (mut config, seen) = (Config::new("app", folder.path()), slot.clone());
    config.on_state(|_, _| panic!("a listener's own fault"));
    config.on_state(move |_, new| {
        if new == RunState::Paused {
            seen.lock().stop();
        }
    });
    let (streams, _) = counting(&config);
    *slot.lock() = streams.handle();
    streams.handle().pause();
    streams.wait().unwrap();
}

/// Each series by its name and the values of its labels.
#[derive(Default)]
struct Series(Shared<BTreeMap<String, Arc<AtomicU64>>>);

impl Series {
    fn of(&self, key: &Key) -> Arc<AtomicU64> {
        let labels = Vec::from_iter(key.labels().map(|label| label.value())).join(" ");
        self.0.lock().entry(format!("{} {labels}", key.name())).or_default().clone()
    }

    fn count(&self, name: &str) -> u64 {
        self.0.lock()[name].load(Ordering::Relaxed)
    }

    fn level(&self, name: &str) -> f64 {
        f64::from_bits(self.count(name))
    }
}

impl Recorder for Series {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(self.of(key))
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::from_arc(self.of(key))
    }

    fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::noop()
    }
}

#[test]
fn the_facade_counts_each_commit_once_across_restarts_and_has_no_value_for_a_task_that_left() {
    let (series, mut counts) = (Series::default(), Counts::default());
    counts.consumed = 5;
    counts.increase("late", 2);
    counts.increase_labelled("seen", "north", 3);
    ::metrics::with_local_recorder(&series, || {
        for _restart in 0..2 {
            let (handle, mut facade) = (Handle::default(), Facade::new("app"));
            for second in [0, 5] {
                handle.metrics.lock().record_commit(TaskId::default(), &counts, Some(1500));
                facade.tick(&handle, Duration::from_secs(second));
            }
            assert_eq!(series.level("kstreams_stream_time_seconds app 0_0"), 1.5);
            assert_eq!(series.level("kstreams_healthy app"), 1.0);
            facade.close(&handle);
        }
    });
    assert_eq!(series.count("kstreams_consumed_total app"), 20);
    assert_eq!(series.count("kstreams_counted_total app late"), 8);
    assert_eq!(series.count("kstreams_counted_by_label_total app seen north"), 12);
    assert!(series.level("kstreams_stream_time_seconds app 0_0").is_nan());
    assert!(!series.0.lock().contains_key("kstreams_lag app 0_0"), "an unknown lag is not 0");
}
