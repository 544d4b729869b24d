//! Topic descriptions with their ids, which tell a recreated topic from the original.

use std::ptr;
use std::time::Duration;

use rdkafka::bindings as sys;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::event::{Queue, text};
use super::{Consumer, c_string};
use crate::Result;
use crate::kafka::failure;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::kafka) struct TopicInfo {
    /// Zero on brokers before 2.8.
    pub id: u128,
    pub partitions: i32,
}

impl Consumer {
    /// `None` if the topic does not exist.
    pub fn describe(&self, topic: &str, timeout: Duration) -> Result<Option<TopicInfo>> {
        let name = c_string(topic)?;
        let client = self.client().client().native_ptr();
        // SAFETY: the client is live. The request copies the collection, so it can be destroyed.
        let queue = unsafe {
            let queue = Queue::new(sys::rd_kafka_queue_new(client));
            let topics = sys::rd_kafka_TopicCollection_of_topic_names(&mut name.as_ptr(), 1);
            sys::rd_kafka_DescribeTopics(client, topics, ptr::null(), queue.ptr());
            sys::rd_kafka_TopicCollection_destroy(topics);
            queue
        };
        let failed =
            |code, cause: &str| failure::from_code(format_args!("look up {topic}"), code, cause);
        let event = queue
            .poll(timeout)
            .ok_or_else(|| failed(Code::OperationTimedOut, "no broker answered"))?;
        if event.code() != Code::NoError {
            return Err(failed(event.code(), &event.cause()));
        }
        // SAFETY: only the result of our request comes on this queue, and the event owns all
        // that is read from it.
        unsafe {
            let mut count = 0;
            let result = sys::rd_kafka_event_DescribeTopics_result(event.ptr());
            let descriptions = sys::rd_kafka_DescribeTopics_result_topics(result, &mut count);
            if count == 0 {
                return Ok(None);
            }
            let description = *descriptions;
            let error = sys::rd_kafka_TopicDescription_error(description);
            match sys::rd_kafka_error_code(error).into() {
                Code::NoError => {}
                Code::UnknownTopicOrPartition => return Ok(None),
                code => return Err(failed(code, &text(sys::rd_kafka_error_string(error)))),
            }
            sys::rd_kafka_TopicDescription_partitions(description, &mut count);
            let id = sys::rd_kafka_TopicDescription_topic_id(description);
            let high = sys::rd_kafka_Uuid_most_significant_bits(id) as u64;
            let low = sys::rd_kafka_Uuid_least_significant_bits(id) as u64;
            let id = u128::from(high) << 64 | u128::from(low);
            Ok(Some(TopicInfo { id, partitions: count as i32 }))
        }
    }
}
