//! What the broker lets this client do with a topic.

use std::collections::BTreeSet;
use std::time::Duration;

use rdkafka::bindings as sys;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::event::{Queue, text};
use super::{Consumer, c_string};
use kstreams_core::Result;

impl Consumer {
    /// The names of the operations, such as `READ`. `None` if the broker does not tell.
    pub fn rights(&self, topic: &str, timeout: Duration) -> Result<Option<BTreeSet<String>>> {
        let (name, client) = (c_string(topic)?, self.client().client().native_ptr());
        // SAFETY: the client is live. The request copies the collection and the options, and the
        // option cannot be refused, since it is one of this request's.
        let queue = unsafe {
            let queue = Queue::new(sys::rd_kafka_queue_new(client));
            let request = sys::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS;
            let options = sys::rd_kafka_AdminOptions_new(client, request);
            sys::rd_kafka_AdminOptions_set_include_authorized_operations(options, 1);
            let topics = sys::rd_kafka_TopicCollection_of_topic_names(&mut name.as_ptr(), 1);
            sys::rd_kafka_DescribeTopics(client, topics, options, queue.ptr());
            sys::rd_kafka_TopicCollection_destroy(topics);
            sys::rd_kafka_AdminOptions_destroy(options);
            queue
        };
        let Some(event) = queue.poll(timeout).filter(|it| it.code() == Code::NoError) else {
            return Ok(None);
        };
        // SAFETY: only the result of our request comes on this queue, and the event owns all that
        // is read from it. The list is null if the broker gave none.
        unsafe {
            let mut count = 0;
            let result = sys::rd_kafka_event_DescribeTopics_result(event.ptr());
            let topics = sys::rd_kafka_DescribeTopics_result_topics(result, &mut count);
            if count == 0 {
                return Ok(None);
            }
            let all = sys::rd_kafka_TopicDescription_authorized_operations(*topics, &mut count);
            let name = |at| text(sys::rd_kafka_AclOperation_name(*all.add(at))).into_owned();
            Ok((!all.is_null()).then(|| (0..count).map(name).collect()))
        }
    }
}
