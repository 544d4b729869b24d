//! The calls that go to librdkafka directly; all of the library's `unsafe` is here.
//!
//! rdkafka still creates and closes the clients. Its own `poll` and `send` allocate for every
//! record, hide which topic reached its end, run rebalances inside a callback, and wait in fixed
//! 100 ms slices when flushing. It also has no call for topic ids.
#![allow(unsafe_code)]

mod consumer;
mod describe;
mod event;
mod partitioner;
mod producer;

pub(super) use consumer::{Consumer, Polled};
pub(crate) use partitioner::Partitioner;
pub(super) use producer::Producer;

fn c_string(text: &str) -> crate::Result<std::ffi::CString> {
    std::ffi::CString::new(text).map_err(|_| crate::Error::Config(format!("{text:?} holds a NUL")))
}
