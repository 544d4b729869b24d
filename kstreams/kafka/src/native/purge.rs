//! Deletion of records. rdkafka's own call needs an admin client, and each client leaks a queue.

use std::ptr;
use std::time::Duration;

use rdkafka::TopicPartitionList;
use rdkafka::bindings as sys;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::Consumer;
use super::event::{Queue, text};
use crate::failure;
use kstreams_core::Result;

impl Consumer {
    /// Deletes the records before these offsets.
    pub fn purge(&self, offsets: &TopicPartitionList, timeout: Duration) -> Result<()> {
        let (client, millis) = (self.client().client().native_ptr(), timeout.as_millis() as i32);
        // SAFETY: the client is live. The request copies the list, and the call copies the request
        // and the options.
        let queue = unsafe {
            let queue = Queue::new(sys::rd_kafka_queue_new(client));
            let kind = sys::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DELETERECORDS;
            let options = sys::rd_kafka_AdminOptions_new(client, kind);
            sys::rd_kafka_AdminOptions_set_request_timeout(options, millis, ptr::null_mut(), 0);
            sys::rd_kafka_AdminOptions_set_operation_timeout(options, millis, ptr::null_mut(), 0);
            let mut request = sys::rd_kafka_DeleteRecords_new(offsets.ptr());
            sys::rd_kafka_DeleteRecords(client, &mut request, 1, options, queue.ptr());
            sys::rd_kafka_DeleteRecords_destroy(request);
            sys::rd_kafka_AdminOptions_destroy(options);
            queue
        };
        let failed =
            |code, cause: &str| failure::from_code("purge the repartition topics", code, cause);
        // The client's own timeouts come first: one to find the leaders, and one to ask them.
        let event = queue.poll(timeout * 3);
        let event = event.ok_or_else(|| failed(Code::OperationTimedOut, "no broker answered"))?;
        if event.code() != Code::NoError {
            return Err(failed(event.code(), &event.cause()));
        }
        // SAFETY: only the result of our request comes on this queue, and the event owns all that is
        // read from it.
        unsafe {
            let result = sys::rd_kafka_event_DeleteRecords_result(event.ptr());
            let list = &*sys::rd_kafka_DeleteRecords_result_offsets(result);
            // The client reports a refusal only with its partition.
            (0..list.cnt as usize).map(|index| &*list.elems.add(index)).try_for_each(|it| {
                let (topic, partition) = (text(it.topic), it.partition);
                match Code::from(it.err) {
                    Code::NoError => Ok(()),
                    code => {
                        Err(failure::from_code(format!("purge {topic}-{partition}"), code, code))
                    }
                }
            })
        }
    }
}
