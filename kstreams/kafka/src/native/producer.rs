//! A producer that reads delivery reports by the batch, and bounds its own queue.
//!
//! librdkafka has one request in flight for each partition, and its thread spins while a partition
//! has more that is due: older than `linger.ms`, or anything during a flush call. So flush calls are
//! short, and are made only when waiting brings nothing.

use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use rdkafka::bindings::rd_kafka_vtype_t::*;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::{BaseProducer, Producer as _};
use rdkafka::{ClientConfig, bindings as sys};

use super::c_string;
use super::event::{Event, Queue};
use super::login::Login;
use crate::failure;
use kstreams_core::runtime::RecordView;
use kstreams_core::{Error, Headers, Result};

/// The queue grows with the partitions that are being written, so that each gets a fair batch, up
/// to this many times `queue.buffering.max.messages`.
const QUEUE_GROWTH: usize = 4;
/// How long to wait for a report before another flush call, at first and at most.
const FLUSH_PATIENCE: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(8));
/// The same for full batches, which need no such call.
const BATCH_PATIENCE: Duration = Duration::from_millis(50);

pub(crate) struct Producer {
    // Declared first, so that they are dropped before the client.
    _login: Option<Login>,
    topics: Vec<Topic>,
    queue: Queue,
    client: Arc<BaseProducer>,
    /// The records that `send` has queued and that have had no report.
    queued: usize,
    queue_records: usize,
    batch_records: usize,
    /// The partitions that have had a report since the queue was last flushed, and during that.
    active: HashSet<(usize, i32)>,
}

struct Topic {
    name: String,
    handle: NonNull<sys::rd_kafka_topic_t>,
    /// By partition, the offset after the last delivered record.
    delivered: HashMap<i32, i64>,
}

// SAFETY: librdkafka's topic handles may be used from any thread.
unsafe impl Send for Topic {}
// SAFETY: as above.
unsafe impl Sync for Topic {}

impl Drop for Topic {
    fn drop(&mut self) {
        // SAFETY: we own one reference.
        unsafe { sys::rd_kafka_topic_destroy(self.handle.as_ptr()) }
    }
}

impl Producer {
    /// It is idempotent, and partitions as Java does.
    pub fn new(mut config: ClientConfig) -> Result<Self> {
        config.set("partitioner", "murmur2_random").set("enable.idempotence", "true");
        config.set("delivery.report.only.error", "false");
        let setting = |name| config.get(name).and_then(|it| it.parse().ok()).filter(|it| *it > 0);
        let queue_records = setting("queue.buffering.max.messages").unwrap_or(100_000);
        let batch_records = setting("batch.num.messages").unwrap_or(10_000);
        let most = (queue_records * QUEUE_GROWTH).min(i32::MAX as usize);
        config.set("queue.buffering.max.messages", most.to_string());
        Ok(Self { queue_records, batch_records, ..Self::create(&config)? })
    }

    /// One that threads can share, to [`offer`](Self::offer) records to `topic`.
    pub fn for_topic(config: &ClientConfig, topic: &str) -> Result<Self> {
        let mut producer = Self::create(config)?;
        producer.topic(topic)?;
        Ok(producer)
    }

    fn create(config: &ClientConfig) -> Result<Self> {
        let client: BaseProducer = config.create().map_err(failure::to("create a producer"))?;
        // SAFETY: the client is live.
        let queue =
            unsafe { Queue::new(sys::rd_kafka_queue_get_main(client.client().native_ptr())) };
        // SAFETY: the login is dropped first.
        let _login = unsafe { Login::start(client.client(), config) }?;
        Ok(Self {
            _login,
            topics: Vec::new(),
            queue,
            client: Arc::new(client),
            queued: 0,
            queue_records: 0,
            batch_records: 0,
            active: HashSet::default(),
        })
    }

    /// For the transaction calls.
    pub fn client(&self) -> &Arc<BaseProducer> {
        &self.client
    }

    /// Queues a record, waiting while the queue is full. `message.timeout.ms` bounds the wait.
    pub fn send(&mut self, record: RecordView<'_>) -> Result<()> {
        let topic = self.topic(record.topic)?;
        if self.queued >= self.queue_records.max(self.active.len() * self.batch_records / 2) {
            self.make_room()?;
        }
        loop {
            match self.enqueue(topic, record) {
                Code::NoError => break,
                Code::QueueFull => self.make_room()?,
                code => return Err(self.write_failure(record.topic, code)),
            }
        }
        self.queued += 1;
        Ok(())
    }

    /// With few partitions a full queue has full batches, which are already on their way. With many,
    /// most of it has to go, or the next batches would be tiny.
    fn make_room(&mut self) -> Result<()> {
        let before = self.queued;
        if self.active.len() * self.batch_records < before {
            self.serve(BATCH_PATIENCE)?;
        }
        if self.queued == before { self.drain(before / 4, || false) } else { Ok(()) }
    }

    /// Sends lingering batches too, until at most `target` records are queued.
    fn drain(&mut self, target: usize, mut give_up: impl FnMut() -> bool) -> Result<()> {
        self.serve(Duration::ZERO)?;
        self.active.clear();
        let (mut is_stuck, (mut patience, most)) = (true, FLUSH_PATIENCE);
        while self.queued > target {
            if give_up() {
                let cause = "no broker answered";
                return Err(failure::from_code("write", Code::OperationTimedOut, cause));
            }
            if is_stuck {
                self.wait_until_empty(Duration::from_millis(1));
            }
            let before = self.queued;
            self.serve(patience)?;
            if is_stuck && self.queued == before {
                patience = most.min(patience * 2);
            }
            is_stuck = self.queued == before;
        }
        Ok(())
    }

    /// Queues a record for a topic that the producer knows, unless it would have to wait.
    pub fn offer(&self, record: RecordView<'_>) -> bool {
        let topic = self.topics.iter().find(|known| known.name == record.topic);
        topic.is_some_and(|topic| self.enqueue(topic.handle, record) == Code::NoError)
    }

    /// Waits for one delivery report. If it is of a failure, `on_loss` gets its number of records.
    pub fn next_report(&self, timeout: Duration, on_loss: impl FnOnce(u64)) {
        if let Some(event) = self.queue.poll(timeout)
            && event.kind() == sys::RD_KAFKA_EVENT_DR
            && event.code() != Code::NoError
        {
            // SAFETY: the event is live.
            on_loss(unsafe { sys::rd_kafka_event_message_count(event.ptr()) } as u64);
        }
    }

    /// Sends lingering batches, and waits for their reports to be read. False if time runs out.
    pub fn wait_until_empty(&self, timeout: Duration) -> bool {
        let millis = i32::try_from(timeout.as_millis()).unwrap_or(i32::MAX);
        // SAFETY: the client is live.
        let code = unsafe { sys::rd_kafka_flush(self.client.client().native_ptr(), millis) };
        Code::from(code) == Code::NoError
    }

    /// Waits until every queued record is acknowledged, or one has failed.
    pub fn flush(&mut self, timeout: Duration) -> Result<()> {
        let started = Instant::now();
        self.flush_unless(|| started.elapsed() > timeout)
    }

    /// As `flush`, but the wait ends in an error as soon as `give_up` says so.
    pub fn flush_unless(&mut self, give_up: impl FnMut() -> bool) -> Result<()> {
        self.drain(0, give_up)
    }

    /// Handles the delivery reports that have arrived, waiting up to `timeout` for the first.
    pub fn serve(&mut self, mut timeout: Duration) -> Result<()> {
        while let Some(event) = self.queue.poll(std::mem::take(&mut timeout)) {
            if event.kind() == sys::RD_KAFKA_EVENT_DR {
                self.report(&event)?;
            }
        }
        Ok(())
    }

    /// The offset after the last record that this producer delivered to a partition.
    pub fn delivered(&self, topic: &str, partition: i32) -> Option<i64> {
        self.topics.iter().find(|known| known.name == topic)?.delivered.get(&partition).copied()
    }

    fn topic(&mut self, name: &str) -> Result<NonNull<sys::rd_kafka_topic_t>> {
        if let Some(known) = self.topics.iter().find(|known| known.name == name) {
            return Ok(known.handle);
        }
        let (client, c_name) = (self.client.client().native_ptr(), c_string(name)?);
        // SAFETY: the client is live, and a null configuration means the client's own.
        let handle = unsafe { sys::rd_kafka_topic_new(client, c_name.as_ptr(), ptr::null_mut()) };
        let handle =
            NonNull::new(handle).ok_or_else(|| self.write_failure(name, Code::InvalidTopic))?;
        self.topics.push(Topic { name: name.to_owned(), handle, delivered: HashMap::default() });
        Ok(handle)
    }

    fn enqueue(&self, topic: NonNull<sys::rd_kafka_topic_t>, record: RecordView<'_>) -> Code {
        let (key, key_length) = raw_parts(record.key);
        let (value, value_length) = raw_parts(record.value);
        let headers = native_headers(record.headers);
        // librdkafka would replace 0 with the current time.
        let timestamp: i64 = record.timestamp.max(1);
        // SAFETY: each tag is followed by the C types that it takes. The key and value are copied.
        // The headers pass to librdkafka only on success.
        unsafe {
            let code = Code::from(sys::rd_kafka_producev(
                self.client.client().native_ptr(),
                RD_KAFKA_VTYPE_RKT,
                topic.as_ptr(),
                RD_KAFKA_VTYPE_PARTITION,
                record.partition,
                RD_KAFKA_VTYPE_MSGFLAGS,
                sys::RD_KAFKA_MSG_F_COPY,
                RD_KAFKA_VTYPE_KEY,
                key,
                key_length,
                RD_KAFKA_VTYPE_VALUE,
                value,
                value_length,
                RD_KAFKA_VTYPE_TIMESTAMP,
                timestamp,
                RD_KAFKA_VTYPE_HEADERS,
                headers,
                RD_KAFKA_VTYPE_END,
            ));
            if code != Code::NoError && !headers.is_null() {
                sys::rd_kafka_headers_destroy(headers);
            }
            code
        }
    }

    /// A report covers one topic and one outcome; a successful one, a batch of one partition.
    fn report(&mut self, event: &Event) -> Result<()> {
        // SAFETY: the event is live. The count is of the messages not yet taken.
        let count = unsafe { sys::rd_kafka_event_message_count(event.ptr()) };
        self.queued = self.queued.saturating_sub(count);
        let Some(first) = event.next_message() else { return Ok(()) };
        let Some(index) = self.topics.iter().position(|topic| topic.handle.as_ptr() == first.rkt)
        else {
            return Ok(());
        };
        if event.code() != Code::NoError {
            return Err(self.write_failure(&self.topics[index].name, event.code()));
        }
        // A batch that the broker recognised as a duplicate has no offsets.
        if first.offset >= 0 {
            let next = first.offset + count as i64;
            self.topics[index].delivered.insert(first.partition, next);
            self.active.insert((index, first.partition));
        }
        Ok(())
    }

    fn write_failure(&self, topic: &str, code: Code) -> Error {
        let (code, cause) = self.client.client().fatal_error().unwrap_or((code, code.to_string()));
        failure::from_code(format_args!("write to {topic}"), code, cause)
    }
}

fn raw_parts(bytes: Option<&[u8]>) -> (*const c_void, usize) {
    bytes.map_or((ptr::null(), 0), |bytes| (bytes.as_ptr().cast(), bytes.len()))
}

fn native_headers(headers: &Headers) -> *mut sys::rd_kafka_headers_t {
    if headers.is_empty() {
        return ptr::null_mut();
    }
    // SAFETY: the list is new, and copies each name and value with the given length.
    unsafe {
        let list = sys::rd_kafka_headers_new(headers.iter().count());
        for (name, value) in headers.iter() {
            let (value, length) = raw_parts(value);
            sys::rd_kafka_header_add(
                list,
                name.as_ptr().cast(),
                name.len() as isize,
                value,
                length as isize,
            );
        }
        list
    }
}
