//! The library's behaviour, through the public API and the test driver.

mod damage;
mod expiry;
mod misuse;
mod processors;
mod time;
mod windows;

use std::time::Duration;

use crate::serdes::{Serde, Utf8};
use crate::state::Store;

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn store<V: 'static>(name: &str, value: impl Serde<Item = V>) -> Store<String, V> {
    Store::persistent(name, Utf8, value)
}
