//! Owned handles for librdkafka's queues and events.

use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_void};
use std::ptr::{self, NonNull};
use std::time::Duration;

use kstreams_core::runtime::Bell;
use rdkafka::bindings as sys;
use rdkafka::error::RDKafkaErrorCode;

/// Must be dropped before the client that it came from.
pub(super) struct Queue {
    handle: *mut sys::rd_kafka_queue_t,
    /// Boxed, since librdkafka has its address.
    bell: Option<Box<Bell>>,
}

// SAFETY: librdkafka's queues take a lock in every call.
unsafe impl Send for Queue {}
// SAFETY: as above.
unsafe impl Sync for Queue {}

impl Queue {
    /// # Safety
    /// `queue` is a live queue handle that nothing else will destroy.
    pub unsafe fn new(queue: *mut sys::rd_kafka_queue_t) -> Self {
        Self { handle: queue, bell: None }
    }

    pub fn ptr(&self) -> *mut sys::rd_kafka_queue_t {
        self.handle
    }

    /// From now on an event that finds the queue empty rings `bell`, and `poll` waits on that.
    pub fn ring(&mut self, bell: &Bell) {
        unsafe extern "C" fn ring(_: *mut sys::rd_kafka_t, bell: *mut c_void) {
            // SAFETY: the queue keeps the bell until it has taken this callback back.
            unsafe { &*bell.cast::<Bell>() }.ring();
        }
        let bell = Box::new(bell.clone());
        let address = ptr::from_ref(&*bell).cast_mut().cast();
        // SAFETY: the queue is live, and the call replaces any earlier callback under its lock.
        unsafe { sys::rd_kafka_queue_cb_event_enable(self.handle, Some(ring), address) };
        self.bell = Some(bell);
    }

    /// The next event other than a log line, which is logged.
    pub fn poll(&self, timeout: Duration) -> Option<Event> {
        match &self.bell {
            Some(bell) if !timeout.is_zero() => self.next(Duration::ZERO).or_else(|| {
                bell.wait(timeout);
                self.next(Duration::ZERO)
            }),
            _ => self.next(timeout),
        }
    }

    fn next(&self, timeout: Duration) -> Option<Event> {
        let mut timeout = timeout.as_micros().div_ceil(1000).min(i32::MAX as u128) as i32;
        loop {
            // SAFETY: the queue is live, and the caller of `poll` owns the event that it returns.
            let event =
                Event(NonNull::new(unsafe { sys::rd_kafka_queue_poll(self.handle, timeout) })?);
            match event.kind() {
                sys::RD_KAFKA_EVENT_LOG => event.log(),
                // `Login` hands over tokens without being asked.
                sys::RD_KAFKA_EVENT_OAUTHBEARER_TOKEN_REFRESH => {}
                _ => return Some(event),
            }
            timeout = 0;
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: we own the handle. The callback runs under the queue's lock, so none is left.
        unsafe {
            if self.bell.is_some() {
                sys::rd_kafka_queue_cb_event_enable(self.handle, None, ptr::null_mut());
            }
            sys::rd_kafka_queue_destroy(self.handle)
        }
    }
}

/// Must be dropped before the client that it came from.
pub(super) struct Event(NonNull<sys::rd_kafka_event_t>);

impl Event {
    pub fn ptr(&self) -> *mut sys::rd_kafka_event_t {
        self.0.as_ptr()
    }

    pub fn kind(&self) -> i32 {
        // SAFETY: the event is live.
        unsafe { sys::rd_kafka_event_type(self.ptr()) }
    }

    pub fn code(&self) -> RDKafkaErrorCode {
        // SAFETY: the event is live.
        unsafe { sys::rd_kafka_event_error(self.ptr()) }.into()
    }

    pub fn cause(&self) -> Cow<'_, str> {
        // SAFETY: the event is live and owns the string, which is never null.
        unsafe { text(sys::rd_kafka_event_error_string(self.ptr())) }
    }

    /// The next record of a fetch or a delivery report.
    pub fn next_message(&self) -> Option<&sys::rd_kafka_message_t> {
        // SAFETY: the event is live and keeps its messages until it is destroyed.
        unsafe { sys::rd_kafka_event_message_next(self.ptr()).as_ref() }
    }

    fn log(&self) {
        let (mut facility, mut line, mut level) = (ptr::null(), ptr::null(), 0);
        // SAFETY: this is a log event, so the call sets both strings, which the event owns.
        let (facility, line) = unsafe {
            sys::rd_kafka_event_log(self.ptr(), &mut facility, &mut line, &mut level);
            (text(facility), text(line))
        };
        // One `Connection` serves consumers and producers, so each ignores some of its properties.
        if facility == "CONFWARN" && line.contains("will be ignored by this") {
            return;
        }
        // A coordinator refuses a new producer until it has loaded, or has ended the last one's
        // transaction. The client asks again, and health tells if that takes long.
        let is_passing =
            ["Coordinator load", "Coordinator not available", "Not coordinator", "concurrent"];
        if facility == "GETPID" && is_passing.iter().any(|cause| line.contains(cause)) {
            return tracing::debug!(target: "librdkafka", "{line}");
        }
        tracing::warn!(target: "librdkafka", "{line}");
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: we own the event.
        unsafe { sys::rd_kafka_event_destroy(self.ptr()) }
    }
}

/// # Safety
/// `pointer` is a C string that lives for `'a`.
pub(super) unsafe fn text<'a>(pointer: *const c_char) -> Cow<'a, str> {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy()
}

/// # Safety
/// `pointer` is null, or points to `length` bytes that live for `'a`.
pub(super) unsafe fn bytes<'a>(pointer: *const c_void, length: usize) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    (!pointer.is_null()).then(|| unsafe { std::slice::from_raw_parts(pointer.cast(), length) })
}
