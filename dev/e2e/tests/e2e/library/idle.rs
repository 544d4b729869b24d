//! Final results must not wait for records that will never come.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use kstreams::kafka::Writer;
use kstreams::now_millis;
use kstreams::prelude::*;
use rtd_e2e::wait_until;

use super::App;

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
