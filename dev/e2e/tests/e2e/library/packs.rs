//! Many records in one message of a repartition topic.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use kstreams::prelude::*;
use kstreams::processor::DeadLetter;
use rtd_e2e::wait_until;

use super::{App, catch_up};

const RECORDS: usize = 400;

#[test]
fn a_restart_inside_a_pack_skips_and_repeats_nothing_and_a_dead_letter_names_the_input()
-> Result<()> {
    let app = App::new("packs", &["out"])?;
    app.create("in", 1)?;
    app.write((0..RECORDS).map(|number| app.record("in", "key", format!("{number:03}"), 1)))?;

    let (builder, is_slow) = (StreamsBuilder::new(), Arc::new(AtomicBool::new(true)));
    let slow = is_slow.clone();
    builder
        .stream(&app.topic("in"), Consumed::with(Utf8, Utf8))
        .repartition("again", Grouped::with(Utf8, Utf8))
        .process_fn(move |_| {
            let slow = slow.clone();
            move |context, record: Record<String, String>| {
                if slow.load(Ordering::Relaxed) {
                    std::thread::sleep(Duration::from_millis(200));
                }
                match record.value.as_str() {
                    "399" => context.dead_letter("last", "it is the last"),
                    _ => context.forward(record),
                }
            }
        })
        .to(&app.topic("out"), Produced::with(Utf8, Utf8));
    let (topology, config) = (builder.build()?, app.config("state"));

    let streams = app.start(&topology, &config)?;
    wait_until("some are committed", || Ok(app.lines("out")?.len() >= 3))?;
    streams.close()?;
    assert!(app.lines("out")?.len() < RECORDS / 2);
    let messages = app.0.committed_records(&app.topic("again-repartition"))?.len();
    assert!((1..RECORDS / 20).contains(&messages), "{messages}");

    is_slow.store(false, Ordering::Relaxed);
    catch_up(&app.start(&topology, &config)?)?;
    let expected = Vec::from_iter((0..RECORDS - 1).map(|number| format!("key {number:03}")));
    assert_eq!(app.lines("out")?, expected);
    let letters = app.0.committed_records(&app.topic("dead-letters"))?;
    let named = letters.iter().filter_map(DeadLetter::of).map(|it| (it.topic, it.offset));
    assert_eq!(Vec::from_iter(named), [(app.topic("in"), 399)]);
    Ok(())
}
