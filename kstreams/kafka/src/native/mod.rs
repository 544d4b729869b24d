//! The calls that go to librdkafka directly; all of the library's `unsafe` is here.
//!
//! rdkafka still creates and closes the clients. Its own `poll` and `send` allocate for every
//! record, hide which topic reached its end, run rebalances inside a callback, and wait in fixed
//! 100 ms slices when flushing. It also has no call for topic ids.
#![allow(unsafe_code)]

mod admin;
mod batches;
mod consumer;
mod create;
mod describe;
mod event;
mod login;
mod producer;
mod purge;
mod rights;

pub(super) use admin::Admin;
pub(super) use batches::Batches;
pub(super) use consumer::{Consumer, Polled};
pub(super) use create::Creation;
pub(super) use producer::Producer;

fn c_string(text: &str) -> kstreams_core::Result<std::ffi::CString> {
    std::ffi::CString::new(text)
        .map_err(|_| kstreams_core::Error::Config(format!("{text:?} holds a NUL")))
}

#[cfg(test)]
mod tests {
    use std::ptr::{null, null_mut};

    use kstreams_core::runtime::Partitioner;
    use rdkafka::bindings as sys;

    #[test]
    fn the_cores_partitioners_agree_with_the_clients() {
        let clients = [
            sys::rd_kafka_msg_partitioner_murmur2,
            sys::rd_kafka_msg_partitioner_consistent,
            sys::rd_kafka_msg_partitioner_fnv1a,
        ];
        for (own, client) in Partitioner::ALL.into_iter().zip(clients) {
            for key in (0..500).map(|n| format!("é{n}").repeat(n % 7 + 1)) {
                // SAFETY: these partitioners read only the key and the count.
                let expected = unsafe {
                    client(null(), key.as_ptr().cast(), key.len(), 97, null_mut(), null_mut())
                };
                assert_eq!(own.partition(key.as_bytes(), 97), expected, "{key}");
            }
        }
    }
}
