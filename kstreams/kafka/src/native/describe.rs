//! What a topic is: its id, its partitions and its settings. And who is in a group.

use std::collections::{BTreeMap, BTreeSet};
use std::ptr;
use std::time::Duration;

use rdkafka::bindings as sys;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::event::{Event, Queue, text};
use super::{Consumer, c_string};
use crate::failure;
use kstreams_core::runtime::TopicInfo;
use kstreams_core::{Error, Result};

/// The most that librdkafka allows. If a request to a coordinator runs out of time before it is
/// sent, and the coordinator then comes back, librdkafka uses freed memory and aborts the process.
const COORDINATOR_TIMEOUT_MILLIS: i32 = 3_600_000;

impl Consumer {
    /// Leaves out those that do not exist.
    pub fn describe(
        &self,
        topics: &[&str],
        timeout: Duration,
    ) -> Result<BTreeMap<String, TopicInfo>> {
        let mut found = BTreeMap::new();
        let Some(first) = topics.first() else { return Ok(found) };
        let names = topics.iter().map(|topic| c_string(topic)).collect::<Result<Vec<_>>>()?;
        let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
        let client = self.client().client().native_ptr();
        // SAFETY: the client is live. The request copies the collection, so it can be destroyed.
        let queue = unsafe {
            let queue = Queue::new(sys::rd_kafka_queue_new(client));
            let topics =
                sys::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), names.len());
            sys::rd_kafka_DescribeTopics(client, topics, ptr::null(), queue.ptr());
            sys::rd_kafka_TopicCollection_destroy(topics);
            queue
        };
        let event = answer(&queue, first, timeout)?;
        // SAFETY: only the result of our request comes on this queue, and the event owns all
        // that is read from it.
        unsafe {
            let (mut count, mut partitions) = (0, 0);
            let result = sys::rd_kafka_event_DescribeTopics_result(event.ptr());
            let descriptions = sys::rd_kafka_DescribeTopics_result_topics(result, &mut count);
            for description in (0..count).map(|index| *descriptions.add(index)) {
                let topic = text(sys::rd_kafka_TopicDescription_name(description));
                let error = sys::rd_kafka_TopicDescription_error(description);
                match sys::rd_kafka_error_code(error).into() {
                    Code::NoError => {}
                    Code::UnknownTopicOrPartition => continue,
                    code => {
                        return Err(failed(&topic, code, &text(sys::rd_kafka_error_string(error))));
                    }
                }
                sys::rd_kafka_TopicDescription_partitions(description, &mut partitions);
                let id = sys::rd_kafka_TopicDescription_topic_id(description);
                let high = sys::rd_kafka_Uuid_most_significant_bits(id) as u64;
                let low = sys::rd_kafka_Uuid_least_significant_bits(id) as u64;
                let id = u128::from(high) << 64 | u128::from(low);
                found.insert(topic.into_owned(), TopicInfo { id, partitions: partitions as i32 });
            }
        }
        Ok(found)
    }

    /// The topic's settings, with the defaults that apply to it.
    pub fn settings(&self, topic: &str, timeout: Duration) -> Result<BTreeMap<String, String>> {
        let (name, client) = (c_string(topic)?, self.client().client().native_ptr());
        // SAFETY: the client is live. The request copies the resource, so it can be destroyed.
        let queue = unsafe {
            let queue = Queue::new(sys::rd_kafka_queue_new(client));
            let kind = sys::rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC;
            let mut resource = sys::rd_kafka_ConfigResource_new(kind, name.as_ptr());
            sys::rd_kafka_DescribeConfigs(client, &mut resource, 1, ptr::null(), queue.ptr());
            sys::rd_kafka_ConfigResource_destroy(resource);
            queue
        };
        let event = answer(&queue, topic, timeout)?;
        // SAFETY: as in `describe`. A secret setting has a null value.
        unsafe {
            let mut count = 0;
            let result = sys::rd_kafka_event_DescribeConfigs_result(event.ptr());
            let resources = sys::rd_kafka_DescribeConfigs_result_resources(result, &mut count);
            if count == 0 {
                return Ok(BTreeMap::new());
            }
            match sys::rd_kafka_ConfigResource_error(*resources).into() {
                Code::NoError => {}
                code => {
                    let cause = text(sys::rd_kafka_ConfigResource_error_string(*resources));
                    return Err(failed(topic, code, &cause));
                }
            }
            let entries = sys::rd_kafka_ConfigResource_configs(*resources, &mut count);
            let settings = (0..count).map(|index| *entries.add(index)).filter_map(|entry| {
                let value = sys::rd_kafka_ConfigEntry_value(entry);
                let name = text(sys::rd_kafka_ConfigEntry_name(entry)).into_owned();
                (!value.is_null()).then(|| (name, text(value).into_owned()))
            });
            Ok(settings.collect())
        }
    }

    /// The ids of the group's members. `None` during a rebalance.
    pub fn members(&self, group: &str, timeout: Duration) -> Result<Option<BTreeSet<String>>> {
        let (name, client) = (c_string(group)?, self.client().client().native_ptr());
        // SAFETY: the client is live, and the request copies the name and the options.
        let queue = unsafe {
            let queue = Queue::new(sys::rd_kafka_queue_new(client));
            let kind = sys::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS;
            let (options, millis) =
                (sys::rd_kafka_AdminOptions_new(client, kind), COORDINATOR_TIMEOUT_MILLIS);
            sys::rd_kafka_AdminOptions_set_request_timeout(options, millis, ptr::null_mut(), 0);
            let names = &mut name.as_ptr();
            sys::rd_kafka_DescribeConsumerGroups(client, names, 1, options, queue.ptr());
            sys::rd_kafka_AdminOptions_destroy(options);
            queue
        };
        let event = answer(&queue, group, timeout)?;
        // SAFETY: as in `describe`.
        unsafe {
            let mut count = 0;
            let result = sys::rd_kafka_event_DescribeConsumerGroups_result(event.ptr());
            let groups = sys::rd_kafka_DescribeConsumerGroups_result_groups(result, &mut count);
            if count == 0 {
                return Ok(None);
            }
            let error = sys::rd_kafka_ConsumerGroupDescription_error(*groups);
            match sys::rd_kafka_error_code(error).into() {
                Code::NoError => {}
                code => return Err(failed(group, code, &text(sys::rd_kafka_error_string(error)))),
            }
            let ids = (0..sys::rd_kafka_ConsumerGroupDescription_member_count(*groups)).map(|at| {
                let member = sys::rd_kafka_ConsumerGroupDescription_member(*groups, at);
                text(sys::rd_kafka_MemberDescription_consumer_id(member)).into_owned()
            });
            let stable = sys::rd_kafka_consumer_group_state_t::RD_KAFKA_CONSUMER_GROUP_STATE_STABLE;
            Ok((sys::rd_kafka_ConsumerGroupDescription_state(*groups) == stable)
                .then(|| ids.collect()))
        }
    }
}

fn answer(queue: &Queue, name: &str, timeout: Duration) -> Result<Event> {
    match queue.poll(timeout) {
        None => Err(failed(name, Code::OperationTimedOut, "no broker answered")),
        Some(event) if event.code() != Code::NoError => {
            Err(failed(name, event.code(), &event.cause()))
        }
        Some(event) => Ok(event),
    }
}

fn failed(name: &str, code: Code, cause: &str) -> Error {
    failure::from_code(format_args!("look up {name}"), code, cause)
}
