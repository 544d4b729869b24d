//! Numbered TIMs and MAPs, which `mec-sink` must deliver in order.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use kstreams::kafka::Writer;
use kstreams::{RawRecord, now_millis};
use rtd_e2e::{Depositor, Received, v2x};

use crate::tally::Records;
use crate::wait_until;

pub const INPUTS: [&str; 2] = ["TIM_MQTT", "MAP_MQTT"];
/// The ends of their MQTT topics.
const MESSAGE_IDS: [&str; 2] = ["/31", "/18"];
const PACE: Duration = Duration::from_millis(250);

/// Writes one of each until `is_over`, and returns how many that were.
pub fn publish(depositor: &Depositor, is_over: &AtomicBool) -> Result<u32> {
    let connection = depositor.pipeline.servers.connection()?;
    let (mut writer, mut count) = (Writer::new(&connection)?, 0);
    while !is_over.load(Ordering::Relaxed) {
        for (input, value) in INPUTS.iter().zip([v2x::tim(count), v2x::map(count, 100)]) {
            let record = RawRecord::new(depositor.topic(input), "", value, now_millis());
            wait_until("a message is written", || {
                let is_written = writer.send(&record).and_then(|()| writer.flush()).is_ok();
                if !is_written {
                    writer = Writer::new(&connection)?;
                }
                Ok(is_written)
            })?;
        }
        count += 1;
        std::thread::sleep(PACE);
    }
    Ok(count)
}

/// Each as its type and its number, with the number of the one that had first arrived before it.
pub fn received(messages: &[Received]) -> Records {
    let of_type = |id| {
        let messages =
            messages.iter().filter(move |it| it.topic.starts_with("v1/") && it.topic.ends_with(id));
        let numbers =
            messages.filter_map(|it| Some(u32::from_be_bytes(*it.payload.first_chunk()?)));
        let (mut seen, mut last) = (BTreeSet::new(), None);
        numbers.map(move |number| match seen.insert(number) {
            true => (id, number, last.replace(number)),
            false => (id, number, number.checked_sub(1)),
        })
    };
    records(MESSAGE_IDS.into_iter().flat_map(of_type))
}

pub fn expected(count: u32) -> Records {
    let of_type = |id| (0..count).map(move |number| (id, number, number.checked_sub(1)));
    records(MESSAGE_IDS.into_iter().flat_map(of_type))
}

fn records(messages: impl Iterator<Item = (&'static str, u32, Option<u32>)>) -> Records {
    Records::of(messages, |(id, number, _)| format!("{number} on {id}"))
}
