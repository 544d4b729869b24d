//! The library's behaviour, through the public API and the test driver.

mod calls;
mod cogroup;
mod damage;
mod expiry;
mod failures;
mod foreign_keys;
mod handle;
mod misuse;
mod partitions;
mod processors;
mod suppress;
mod time;
mod topics;
mod versions;
mod windows;

use std::time::Duration;

use crate::serdes::{Serde, Utf8};
use crate::state::Store;

const NOTHING: [i64; 0] = [];

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn store<V: 'static>(name: &str, value: impl Serde<Item = V>) -> Store<String, V> {
    Store::persistent(name, Utf8, value)
}
