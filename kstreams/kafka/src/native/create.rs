//! Topic creation. rdkafka's own call drops the broker's explanation of a refusal.

use std::ffi::{c_char, c_int};
use std::ptr::{self, NonNull};
use std::time::Duration;

use rdkafka::bindings as sys;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::event::{Queue, text};
use super::{Consumer, c_string};
use crate::failure;
use kstreams_core::runtime::TopicSpec;
use kstreams_core::{Error, Result};

/// What became of one topic.
pub(crate) struct Creation {
    pub topic: String,
    pub code: Code,
    pub explanation: String,
}

struct Request(NonNull<sys::rd_kafka_NewTopic_t>);

impl Request {
    fn new(spec: &TopicSpec) -> Result<Self> {
        let (name, mut problem) = (c_string(&spec.name)?, [0 as c_char; 256]);
        let replication: c_int = spec.replication_factor.unwrap_or(-1);
        // SAFETY: the name is copied, and at most the buffer's length is written, with a NUL.
        let request = unsafe {
            let (buffer, room) = (problem.as_mut_ptr(), problem.len());
            let request = sys::rd_kafka_NewTopic_new(
                name.as_ptr(),
                spec.partitions,
                replication,
                buffer,
                room,
            );
            let invalid = || Error::Config(format!("{}: {}", spec.name, text(buffer)));
            Self(NonNull::new(request).ok_or_else(invalid)?)
        };
        for (name, value) in &spec.config {
            let (name, value) = (c_string(name)?, c_string(value)?);
            // SAFETY: the request is live, and copies both strings. Only a null name would fail.
            unsafe {
                sys::rd_kafka_NewTopic_set_config(request.0.as_ptr(), name.as_ptr(), value.as_ptr())
            };
        }
        Ok(request)
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        // SAFETY: we own it.
        unsafe { sys::rd_kafka_NewTopic_destroy(self.0.as_ptr()) }
    }
}

impl Consumer {
    pub fn create(&self, topics: &[TopicSpec], timeout: Duration) -> Result<Vec<Creation>> {
        let requests = topics.iter().map(Request::new).collect::<Result<Vec<_>>>()?;
        let mut pointers: Vec<_> = requests.iter().map(|request| request.0.as_ptr()).collect();
        let client = self.client().client().native_ptr();
        // SAFETY: the client is live, and the call copies the requests.
        let queue = unsafe {
            let queue = Queue::new(sys::rd_kafka_queue_new(client));
            let (list, count) = (pointers.as_mut_ptr(), pointers.len());
            sys::rd_kafka_CreateTopics(client, list, count, ptr::null(), queue.ptr());
            queue
        };
        let failed = |code, cause: &str| failure::from_code("create topics", code, cause);
        let event = queue.poll(timeout);
        let event = event.ok_or_else(|| failed(Code::OperationTimedOut, "no broker answered"))?;
        if event.code() != Code::NoError {
            return Err(failed(event.code(), &event.cause()));
        }
        // SAFETY: only the result of our request comes on this queue, and the event owns all that is
        // read from it. A topic that was created has a null explanation.
        unsafe {
            let (mut count, result) = (0, sys::rd_kafka_event_CreateTopics_result(event.ptr()));
            let results = sys::rd_kafka_CreateTopics_result_topics(result, &mut count);
            let creations = (0..count).map(|index| *results.add(index)).map(|result| {
                let explanation = sys::rd_kafka_topic_result_error_string(result);
                Creation {
                    topic: text(sys::rd_kafka_topic_result_name(result)).into_owned(),
                    code: sys::rd_kafka_topic_result_error(result).into(),
                    explanation: match explanation.is_null() {
                        true => String::new(),
                        false => text(explanation).into_owned(),
                    },
                }
            });
            Ok(creations.collect())
        }
    }
}
