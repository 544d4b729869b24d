//! Final results must not wait for records that will never come, and waiting must cost nothing.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use kstreams::kafka::Writer;
use kstreams::now_millis;
use kstreams::prelude::*;
use rtd_e2e::{chained, wait_until};

use super::{App, catch_up};

#[test]
fn a_window_closes_although_busy_partitions_send_it_nothing() -> Result<()> {
    let app = App::new("idle", &["in", "out"])?;
    let builder = StreamsBuilder::new();
    builder
        .stream(&app.topic("in"), Consumed::with(Utf8, Utf8))
        .filter(|_, level| level == "error")
        .group_by(|_, level| level.clone(), Grouped::with(Utf8, Utf8))
        .windowed_by(Windows::tumbling(Duration::from_secs(1)))
        .emit_final()
        .count(&Store::persistent("errors", Utf8, Long).windowed())
        .to_value_stream()
        .map(|at, count| (at.key, count.to_string()))
        .to(&app.topic("out"), Produced::with(Utf8, Utf8));
    let mut config = app.config("state");
    config.idle_timeout = Some(Duration::from_secs(1));
    app.write([app.record("in", "host", "error", now_millis())])?;
    let _streams = app.start(&builder.build()?, &config)?;

    let (mut writer, is_done) =
        (Writer::new(&app.0.servers.connection()?)?, AtomicBool::new(false));
    std::thread::scope(|scope| {
        let noise = scope.spawn(|| {
            while !is_done.load(Ordering::SeqCst) {
                for host in 0..20 {
                    writer.send(&app.record("in", &host.to_string(), "info", now_millis()))?;
                }
                writer.flush()?;
                std::thread::sleep(Duration::from_millis(20));
            }
            anyhow::Ok(())
        });
        let waited = wait_until("the window closes", || Ok(!app.lines("out")?.is_empty()));
        is_done.store(true, Ordering::SeqCst);
        waited.and(noise.join().unwrap())
    })?;
    assert_eq!(app.lines("out")?, ["error 1"]);
    Ok(())
}

#[test]
fn unmatched_records_come_out_although_the_other_side_is_rekeyed_and_silent() -> Result<()> {
    let app = App::new("unmatched", &["orders", "refunds", "out"])?;
    let builder = StreamsBuilder::new();
    let [orders, refunds] = ["orders", "refunds"]
        .map(|topic| builder.stream(&app.topic(topic), Consumed::with(Utf8, Utf8)));
    let (windows, store) = (
        JoinWindows::within(Duration::from_secs(1)),
        StreamJoined::persistent("j", Utf8, Utf8, Utf8),
    );
    orders
        .left_join(&refunds.select_key(|_, order| order.clone()), |order, _| order, windows, store)
        .to(&app.topic("out"), Produced::with(Utf8, Utf8));
    let _streams = app.start(&builder.build()?, &app.config("state"))?;

    // Orders keep coming, as they do in a live job.
    let mut writer = Writer::new(&app.0.servers.connection()?)?;
    wait_until("every customer has an unmatched order", || {
        for customer in 0..20 {
            writer.send(&app.record("orders", &customer.to_string(), "order", now_millis()))?;
        }
        writer.flush()?;
        std::thread::sleep(Duration::from_millis(500));
        let mut customers = app.lines("out")?;
        customers.dedup();
        Ok(customers.len() == 20)
    })
}

#[test]
fn a_repartition_topic_holds_only_data_and_an_idle_job_writes_nothing() -> Result<()> {
    let app = App::new("quiet", &chained::INPUTS)?;
    app.write(chained::input(&app.0.name, 0..1000))?;
    let mut config = app.config("state");
    config.idle_timeout = Some(Duration::from_secs(2));
    let streams = app.start(&chained::topology(&app.0.name)?, &config)?;
    catch_up(&streams)?;
    let mut records = 0;
    for message in app.0.committed_records(&app.topic("short-repartition"))? {
        kstreams_core::runtime::unpack(&message.view(), |_| {
            records += 1;
            Ok(())
        })?;
    }
    assert_eq!(records, 1000);

    let commits = || streams.handle().metrics().commits;
    wait_until("nothing is committed for several idle timeouts", || {
        let before = commits();
        std::thread::sleep(Duration::from_secs(8));
        Ok(commits() == before)
    })
}
