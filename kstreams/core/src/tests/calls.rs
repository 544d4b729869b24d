use std::collections::BTreeMap;
use std::sync::mpsc::channel;

use futures_channel::oneshot;
use tempfile::TempDir;

use super::{ms, store};
use crate::embedded::{Embedded, EmbeddedStreams};
use crate::metrics::Shared;
use crate::prelude::*;
use crate::processor::DeadLetter;
use crate::testing::TestDriver;
use crate::{RawRecord, Result, now_millis};

/// A service that answers a value with itself, when the test says so.
#[derive(Clone, Default)]
struct Service(Shared<BTreeMap<i64, oneshot::Sender<()>>>);

impl Service {
    fn open_calls(&self) -> Vec<i64> {
        self.0.lock().keys().copied().collect()
    }
}

fn calls() -> Calls<String, i64> {
    Calls::persistent("calls", Utf8, Long)
}

struct Job {
    service: Service,
    topology: Topology,
    job: Embedded,
    folder: TempDir,
}

impl Job {
    fn new(
        calls: Calls<String, i64>,
        then: impl FnOnce(KStream<String, i64>) -> KStream<String, i64>,
    ) -> Result<Self> {
        let (builder, service) = (StreamsBuilder::new(), Service::default());
        let open = service.0.clone();
        let call = async move |_, value| {
            let (answer, answered) = oneshot::channel();
            open.lock().insert(value, answer);
            answered.await?;
            Ok(value)
        };
        let results =
            builder.stream("in", Consumed::with(Utf8, Long)).map_values_async(call, calls);
        then(results).to("out", Produced::with(Utf8, Long));
        let (topology, folder) = (builder.build()?, tempfile::tempdir().unwrap());
        let job = Embedded::open(&topology, &Config::new("app", folder.path()))?;
        Ok(Self { service, topology, job, folder })
    }

    /// Each value is also its record's timestamp.
    fn send(&mut self, records: &[(&str, i64)]) -> Result<()> {
        for &(key, value) in records {
            self.job.process(&RawRecord::new("in", key, value.to_be_bytes(), value))?;
        }
        self.job.tick()
    }

    /// The output that follows, with -1 for a dead letter.
    fn answer(&mut self, values: &[i64]) -> Result<Vec<i64>> {
        for value in values {
            self.service.0.lock().remove(value).unwrap().send(()).unwrap();
            self.job.tick()?;
            self.job.tick()?;
        }
        let value = |record: RawRecord| match &record.topic[..] {
            "out" => i64::from_be_bytes(record.value.unwrap().try_into().unwrap()),
            _ => -1,
        };
        Ok(self.job.take_output().into_iter().map(value).collect())
    }

    fn restart(mut self) -> Result<Self> {
        self.job.commit()?;
        drop(self.job);
        self.service.0.lock().clear();
        self.job = Embedded::open(&self.topology, &Config::new("app", self.folder.path()))?;
        self.job.tick()?;
        Ok(self)
    }
}

fn final_sums(stream: KStream<String, i64>, windows: Windows) -> KStream<String, i64> {
    let windowed = stream.group_by_key(Grouped::with(Utf8, Long)).windowed_by(windows);
    let sums = windowed.emit_final().reduce(|a, b| a + b, &store("sums", Long).windowed());
    sums.to_value_stream().select_key(|at, _| at.key)
}

#[test]
fn a_key_has_one_call_at_a_time_and_holds_up_no_other_key() -> Result<()> {
    let mut job = Job::new(calls().concurrency(2), |it| it)?;
    job.send(&[("a", 1), ("a", 2), ("b", 3), ("c", 4)])?;
    assert_eq!(job.service.open_calls(), [1, 3]);
    assert_eq!(job.answer(&[3, 4])?, [3, 4]);
    assert_eq!(job.service.open_calls(), [1]);
    assert_eq!(job.answer(&[1, 2])?, [1, 2]);
    Ok(())
}

#[test]
fn overlapping_calls_still_give_their_results_in_order() -> Result<()> {
    let mut job = Job::new(calls().overlap_within_key(), |it| it)?;
    job.send(&[("a", 1), ("a", 2), ("b", 3)])?;
    assert_eq!(job.answer(&[2, 3])?, [3]);
    assert_eq!(job.answer(&[1])?, [1, 2]);
    Ok(())
}

#[test]
fn a_restart_makes_the_open_calls_again_in_their_order() -> Result<()> {
    let mut job = Job::new(calls(), |it| it)?;
    job.send(&[("b", 1), ("a", 2), ("c", 3)])?;
    assert_eq!(job.answer(&[1, 3])?, [1, 3]);
    // These take the seats that were freed, one of them ahead of the older record's.
    job.send(&[("a", 4), ("a", 5)])?;
    let mut job = job.restart()?;
    job.send(&[("a", 6)])?;
    assert_eq!(job.service.open_calls(), [2]);
    assert_eq!(job.answer(&[2, 4, 5, 6])?, [2, 4, 5, 6]);
    assert!(job.restart()?.service.open_calls().is_empty());
    Ok(())
}

#[test]
fn a_window_waits_for_its_slowest_call_and_what_was_late_stays_late() -> Result<()> {
    for is_repartitioned in [false, true] {
        let mut job = Job::new(calls(), |it| {
            let it = if is_repartitioned { it.select_key(|key, _| key) } else { it };
            final_sums(it, Windows::tumbling(ms(10)))
        })?;
        job.send(&[("a", 1), ("b", 25), ("c", 2)])?;
        assert_eq!(job.answer(&[2, 25])?, [-1]);
        let mut job = job.restart()?;
        assert_eq!(job.answer(&[1])?, [1]);
    }
    Ok(())
}

#[test]
fn a_window_behind_code_that_sets_timestamps_waits_too() -> Result<()> {
    let mut job = Job::new(calls(), |it| {
        final_sums(it.edit(|_, record| record.timestamp -= 100), Windows::tumbling(ms(10)))
    })?;
    job.send(&[("a", 101), ("b", 125)])?;
    assert_eq!(job.answer(&[125, 101])?, [101]);
    Ok(())
}

#[test]
fn an_open_call_keeps_a_window_from_closing_for_idleness() -> Result<()> {
    for is_repartitioned in [false, true] {
        let mut job = Job::new(calls(), |it| {
            let it = if is_repartitioned { it.select_key(|key, _| key) } else { it };
            final_sums(it, Windows::tumbling(ms(10)).close_when_idle(ms(60_000)))
        })?;
        let wait = |job: &mut Job, hours: i64| job.job.tick_at(now_millis() + hours * 3_600_000);
        job.send(&[("a", 1), ("a", 2)])?;
        job.answer(&[1])?;
        wait(&mut job, 1).and_then(|()| wait(&mut job, 2))?;
        assert!(job.answer(&[2])?.is_empty());
        wait(&mut job, 3)?;
        assert_eq!(job.answer(&[])?, [3]);
    }
    Ok(())
}

#[test]
fn a_call_that_times_out_is_retried_and_its_dead_letter_names_the_source() -> Result<()> {
    let builder = StreamsBuilder::new();
    let calls = calls().timeout(ms(1)).on_error(OnError::dead_letter().after_retries(2));
    builder
        .stream("in", Consumed::with(Utf8, Long))
        .repartition("moved", Grouped::with(Utf8, Long))
        .filter_async(
            async |_, value| if value == 2 { std::future::pending().await } else { Ok(true) },
            calls,
        )
        .to("out", Produced::with(Utf8, Long));
    let driver = TestDriver::new(&builder.build()?)?;
    (1..=3).try_for_each(|value| driver.input("in", Utf8, Long).pipe("key", value))?;
    assert_eq!(driver.output("out", Utf8, Long).values()?, [1, 3]);
    let letter = DeadLetter::of(&driver.raw_output("test-dead-letters")[0]).unwrap();
    assert_eq!((&letter.topic[..], letter.offset), ("in", 1));
    assert_eq!((&letter.message[..], driver.counts().get("retried")), ("no answer within 1ms", 2));
    Ok(())
}

#[tokio::test]
async fn the_driver_works_inside_a_tokio_test() -> Result<()> {
    let builder = StreamsBuilder::new();
    let results = builder
        .stream("in", Consumed::with(Utf8, Long))
        .map_values_async(async |_, value| Ok(tokio::spawn(async move { value }).await?), calls());
    results.to("out", Produced::with(Utf8, Long));
    let driver = TestDriver::new(&builder.build()?)?;
    (0..300).try_for_each(|value| driver.input("in", Utf8, Long).pipe("key", value))?;
    assert_eq!(driver.output("out", Utf8, Long).values()?, Vec::from_iter(0..300));
    Ok(())
}

#[test]
fn the_embedded_thread_keeps_to_the_capacity_and_finishes_its_calls() -> Result<()> {
    let (builder, (open, most)) = (StreamsBuilder::new(), <(Shared<i32>, Shared<i32>)>::default());
    let highest = most.clone();
    let call = async move |_, value| {
        *open.lock() += 1;
        let so_far = *highest.lock();
        *highest.lock() = so_far.max(*open.lock());
        tokio::time::sleep(ms(1)).await;
        *open.lock() -= 1;
        Ok(value)
    };
    let input = builder.stream("in", Consumed::with(Utf8, Long));
    input.map_values_async(call, calls().capacity(7)).to("out", Produced::with(Utf8, Long));
    let (folder, (sender, output)) = (tempfile::tempdir().unwrap(), channel());
    let streams = EmbeddedStreams::start(
        &builder.build()?,
        &Config::new("app", folder.path()),
        move |records| sender.send(records.len()).unwrap(),
    )?;
    let batch = || (0..30i64).map(|n| RawRecord::new("in", n.to_string(), n.to_be_bytes(), n));
    streams.input().send(batch().collect())?;
    streams.input().flush()?;
    assert_eq!(output.try_iter().sum::<usize>(), 30);
    streams.input().send(batch().collect())?;
    streams.close()?;
    assert_eq!((output.try_iter().sum::<usize>(), *most.lock()), (30, 7));
    Ok(())
}
