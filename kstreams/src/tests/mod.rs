//! The library's behaviour, through the public API and the test driver.

#[cfg(feature = "rocksdb")]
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

/// A store that survives `TestDriver::restart`, where the build has one.
fn store<V: 'static>(name: &str, value: impl Serde<Item = V>) -> Store<String, V> {
    #[cfg(feature = "rocksdb")]
    return Store::persistent(name, Utf8, value);
    #[cfg(not(feature = "rocksdb"))]
    return Store::in_memory(name, Utf8, value);
}

fn restart(driver: crate::testing::TestDriver) -> crate::testing::TestDriver {
    if cfg!(feature = "rocksdb") { driver.restart().unwrap() } else { driver }
}
