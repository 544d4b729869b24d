//! A consumer whose `poll` lends out records and returns rebalances as plain events.

use std::collections::BTreeSet;
use std::ffi::CStr;
use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer as _};
use rdkafka::error::{KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, TopicPartitionList, bindings as sys};

use super::event::{Event, Queue, bytes, text};
use super::login::{Login, NO_TOKEN};
use crate::failure;
use kstreams_core::runtime;
use kstreams_core::runtime::RecordView;
use kstreams_core::{Error, Headers, Result};

const LOOKUP_WAIT: Duration = Duration::from_millis(200);

pub(crate) struct Consumer {
    // Declared first, so that they are dropped before the client.
    _login: Option<Login>,
    pub(super) queue: Queue,
    client: BaseConsumer,
}

pub(crate) enum Polled<'a> {
    Record(Fetched<'a>),
    /// Everything before `offset` has been delivered, markers and aborted records aside.
    End {
        topic: String,
        partition: i32,
        offset: i64,
    },
    /// These are added. The group waits until the consumer calls `incremental_assign`.
    Assigned(Vec<(String, i32)>),
    /// The group waits until the consumer calls `incremental_unassign`.
    Revoked(Vec<(String, i32)>),
    /// A connection failed. The client reconnects by itself.
    Disconnected(Code, String),
    Failed(Code, Error),
}

impl Consumer {
    pub fn new(config: &ClientConfig) -> Result<Self> {
        let client: BaseConsumer = config.create().map_err(failure::to("create a consumer"))?;
        let in_group = config.get("group.id").is_some();
        let native = client.client().native_ptr();
        // SAFETY: the client is live, and has a consumer queue exactly when it has a group id.
        let queue = unsafe {
            let get = if in_group {
                sys::rd_kafka_queue_get_consumer
            } else {
                sys::rd_kafka_queue_get_main
            };
            Queue::new(get(native))
        };
        // SAFETY: the login is dropped first.
        Ok(Self { _login: unsafe { Login::start(client.client(), config) }?, queue, client })
    }

    /// It rings `bell` when something arrives, and any ring ends the wait of a `poll`.
    pub fn ringing(mut self, bell: &runtime::Bell) -> Self {
        self.queue.ring(bell);
        self
    }

    /// For everything but polling.
    pub fn client(&self) -> &BaseConsumer {
        &self.client
    }

    /// Adds partitions to a consumer that has not subscribed to any.
    pub fn read_from(&self, offsets: &TopicPartitionList) -> KafkaResult<()> {
        self.client.incremental_assign(offsets)?;
        // librdkafka looks up their leaders only once a second, so a failure here only costs time.
        let elements = offsets.elements();
        let topics: BTreeSet<_> = elements.iter().map(|element| element.topic()).collect();
        let _ = topics
            .into_iter()
            .try_for_each(|topic| self.client.fetch_metadata(Some(topic), LOOKUP_WAIT).map(drop));
        Ok(())
    }

    pub fn poll(&self, timeout: Duration) -> Option<Polled<'_>> {
        let event = self.queue.poll(timeout)?;
        match event.kind() {
            sys::RD_KAFKA_EVENT_FETCH => Fetched::new(event).map(Polled::Record),
            sys::RD_KAFKA_EVENT_REBALANCE if event.code() == Code::AssignPartitions => {
                Some(Polled::Assigned(partitions_of(&event)))
            }
            sys::RD_KAFKA_EVENT_REBALANCE => Some(Polled::Revoked(partitions_of(&event))),
            sys::RD_KAFKA_EVENT_ERROR => Some(error_event(&event)),
            _ => None,
        }
    }

    /// The consumer's id in its group, unless it has left the group or not yet joined.
    pub fn member_id(&self) -> Option<String> {
        // SAFETY: the client is live. The call returns null or a copy, which we destroy.
        unsafe {
            let metadata = sys::rd_kafka_consumer_group_metadata(self.client.client().native_ptr());
            let metadata = NonNull::new(metadata)?.as_ptr();
            let id = text(sys::rd_kafka_consumer_group_metadata_member_id(metadata)).into_owned();
            let generation = sys::rd_kafka_consumer_group_metadata_generation_id(metadata);
            sys::rd_kafka_consumer_group_metadata_destroy(metadata);
            (generation >= 0 && !id.is_empty()).then_some(id)
        }
    }

    /// The partition's high watermark as of the last fetch, without asking the broker.
    pub fn known_end(&self, topic: &CStr, partition: i32) -> Option<i64> {
        let (mut low, mut high) = (-1, -1);
        let client = self.client.client().native_ptr();
        // SAFETY: the client is live; on failure the call leaves `high` as it is.
        unsafe {
            sys::rd_kafka_get_watermark_offsets(
                client,
                topic.as_ptr(),
                partition,
                &mut low,
                &mut high,
            )
        };
        (high >= 0).then_some(high)
    }
}

impl Drop for Consumer {
    /// rdkafka polls while it closes, and logs a partition's end that is still queued as an error.
    fn drop(&mut self) {
        if let Some(partitions) = self.client.assignment().ok().filter(|all| all.count() > 0) {
            // A member's partitions are the group's to take. A pause empties the queue as well.
            let is_member = self.client.subscription().is_ok_and(|topics| topics.count() > 0);
            let _ = if is_member { self.client.pause(&partitions) } else { self.client.unassign() };
        }
    }
}

impl Polled<'_> {
    /// For consumers outside a group.
    pub fn fetched(&self) -> Result<Option<runtime::Fetched<'_>>> {
        match self {
            Self::Record(fetched) => Ok(Some(runtime::Fetched::Record(fetched.view()))),
            &Self::End { ref topic, partition, offset } => {
                Ok(Some(runtime::Fetched::End { topic, partition, offset }))
            }
            // librdkafka looks for the group's coordinator even so, but fetches without it.
            Self::Failed(Code::GroupAuthorizationFailed, _) => Ok(None),
            Self::Failed(_, error) => Err(error.clone()),
            _ => Ok(None),
        }
    }
}

fn partitions_of(event: &Event) -> Vec<(String, i32)> {
    // SAFETY: a rebalance event owns a list of `cnt` elements, each with a topic name.
    unsafe {
        let list = &*sys::rd_kafka_event_topic_partition_list(event.ptr());
        let elements = (0..list.cnt as usize).map(|index| &*list.elems.add(index));
        elements.map(|element| (text(element.topic).into_owned(), element.partition)).collect()
    }
}

pub(super) fn error_event(event: &Event) -> Polled<'static> {
    // SAFETY: the call returns null or a copy, which we destroy after reading it.
    let place = unsafe {
        NonNull::new(sys::rd_kafka_event_topic_partition(event.ptr())).map(|copy| {
            let element = copy.as_ref();
            let place = (text(element.topic).into_owned(), element.partition, element.offset);
            sys::rd_kafka_topic_partition_destroy(copy.as_ptr());
            place
        })
    };
    // SAFETY: the event is live.
    let is_fatal = unsafe { sys::rd_kafka_event_error_is_fatal(event.ptr()) } != 0;
    classify(event.code(), place, is_fatal, event.cause().into_owned())
}

/// `place` is a topic, a partition and an offset.
pub(super) fn classify(
    code: Code,
    place: Option<(String, i32, i64)>,
    is_fatal: bool,
    cause: String,
) -> Polled<'static> {
    match (code, place) {
        (Code::PartitionEOF, Some((topic, partition, offset))) => {
            Polled::End { topic, partition, offset }
        }
        _ if is_fatal => Polled::Failed(
            Code::Fatal,
            Error::Refused { action: "keep this consumer".into(), cause },
        ),
        // No broker has refused anything, and the source of tokens may come back.
        (Code::Authentication, _) if cause.starts_with(NO_TOKEN) => {
            Polled::Disconnected(Code::BrokerTransportFailure, cause)
        }
        (Code::BrokerTransportFailure | Code::AllBrokersDown | Code::Resolve, _)
        | (Code::Authentication | Code::SSL | Code::OperationTimedOut, _) => {
            Polled::Disconnected(code, cause)
        }
        (code, Some((topic, partition, _))) => Polled::Failed(
            code,
            failure::from_code(format_args!("read {topic}-{partition}"), code, cause),
        ),
        (code, None) => Polled::Failed(code, failure::from_code("consume", code, cause)),
    }
}

/// A record in the client's own buffer.
pub(crate) struct Fetched<'a> {
    message: NonNull<sys::rd_kafka_message_t>,
    headers: Headers,
    _event: Event,
    _consumer: PhantomData<&'a Consumer>,
}

impl Fetched<'_> {
    fn new(event: Event) -> Option<Self> {
        let message = event.next_message()?;
        let (headers, message) = (read_headers(message), NonNull::from(message));
        Some(Self { message, headers, _event: event, _consumer: PhantomData })
    }

    pub fn view(&self) -> RecordView<'_> {
        // SAFETY: the event keeps the message and its topic alive as long as `self`.
        let (message, topic) = unsafe {
            let message = self.message.as_ref();
            (message, CStr::from_ptr(sys::rd_kafka_topic_name(message.rkt)))
        };
        view(message, topic.to_str().unwrap_or(""), &self.headers)
    }
}

pub(super) fn view<'a>(
    message: &'a sys::rd_kafka_message_t,
    topic: &'a str,
    headers: &'a Headers,
) -> RecordView<'a> {
    // SAFETY: a fetched message keeps its bytes alive.
    unsafe {
        RecordView {
            topic,
            partition: message.partition,
            offset: message.offset,
            key: bytes(message.key, message.key_len),
            value: bytes(message.payload, message.len),
            timestamp: sys::rd_kafka_message_timestamp(message, ptr::null_mut()),
            headers,
            source: None,
        }
    }
}

pub(super) fn read_headers(message: &sys::rd_kafka_message_t) -> Headers {
    let found = |code| code == sys::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR;
    let mut list = ptr::null_mut();
    // SAFETY: the message is live.
    if !found(unsafe { sys::rd_kafka_message_headers(message, &mut list) }) {
        return Headers::default();
    }
    let header = |index| {
        let (mut name, mut value, mut length) = (ptr::null(), ptr::null(), 0);
        // SAFETY: the message owns the list; a successful call sets the name and the value.
        unsafe {
            found(sys::rd_kafka_header_get_all(list, index, &mut name, &mut value, &mut length))
                .then(|| (text(name).into_owned(), bytes(value, length).map(<[u8]>::to_vec)))
        }
    };
    (0..).map_while(header).collect()
}
