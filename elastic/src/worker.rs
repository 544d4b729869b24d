//! Takes one batch all the way. A record is settled only once it is indexed or dead-lettered, and
//! whatever else happens to it is retried.

use anyhow::{Result, bail};
use jiff::civil::Date;
use kstreams::RawRecord;
use kstreams::serdes::Registry;
use rtd_inbox::Delivery;
use rtd_service::TopicSettings;

use crate::bulk::{self, Encoder, Rejection, Verdict};
use crate::http::Refusal;

const MAX_REQUEST_BYTES: usize = 5 << 20;

/// The world outside a worker.
pub trait Destination {
    /// Makes a day's name ready to be written to.
    fn prepare(&self, topic: &str, day: Date) -> Result<()>;

    /// Sends a bulk request, and returns the reply.
    fn bulk(&self, body: &[u8]) -> Result<Vec<u8>>;

    fn dead_letter(&self, rejected: &[(&RawRecord, &Rejection)]) -> Result<()>;

    /// Notes that records have come to this end.
    fn count(&self, outcome: &str, records: usize);
}

struct Document {
    delivery: Delivery,
    lines: Vec<u8>,
}

/// The unsettled records of one batch, by how far they have come.
pub struct Worker {
    encoder: Encoder,
    received: std::vec::IntoIter<Delivery>,
    encoded: Vec<Document>,
    rejected: Vec<(Delivery, Rejection)>,
    /// Halved each time that the server finds a request too large.
    request_bytes: usize,
}

impl Worker {
    pub fn new(registry: &Registry, names: &TopicSettings) -> Self {
        Self {
            encoder: Encoder::new(registry, names),
            received: Vec::new().into_iter(),
            encoded: Vec::new(),
            rejected: Vec::new(),
            request_bytes: MAX_REQUEST_BYTES,
        }
    }

    /// Starts on a batch, once the last is settled.
    pub fn accept(&mut self, batch: Vec<Delivery>) {
        self.received = batch.into_iter();
    }

    pub fn unsettled(&self) -> usize {
        self.received.len() + self.encoded.len() + self.rejected.len()
    }

    /// Settles the whole batch, or as much as it can and says what is in the way of the rest.
    pub fn advance(&mut self, destination: &impl Destination) -> Result<()> {
        self.encode(destination)?;
        while let Some((topic, day)) = self.encoder.new_days.first() {
            destination.prepare(topic, *day)?;
            self.encoder.new_days.pop_first();
        }
        let indexed = self.index(destination);
        if !self.rejected.is_empty() {
            let letters = self.rejected.iter().map(|(delivery, why)| (&delivery.record, why));
            destination.dead_letter(&letters.collect::<Vec<_>>())?;
            for (delivery, rejection) in self.rejected.drain(..) {
                destination.count(rejection.reason, 1);
                delivery.receipt.settle();
            }
        }
        indexed
    }

    fn encode(&mut self, destination: &impl Destination) -> Result<()> {
        // A record stays in `received` while the registry is down.
        while let Some(Delivery { record, .. }) = self.received.as_slice().first() {
            let encoded =
                record.value.is_some().then(|| self.encoder.encode(record)).transpose()?;
            let Some(delivery) = self.received.next() else { break };
            match encoded {
                Some(Ok(lines)) => self.encoded.push(Document { delivery, lines }),
                Some(Err(rejection)) => self.rejected.push((delivery, rejection)),
                // A key alone names no document that a tombstone could delete.
                None => {
                    destination.count("tombstone", 1);
                    delivery.receipt.settle();
                }
            }
        }
        Ok(())
    }

    fn index(&mut self, destination: &impl Destination) -> Result<()> {
        while !self.encoded.is_empty() {
            let (body, count) = self.next_request();
            let verdicts = match destination.bulk(&body) {
                Ok(reply) => bulk::verdicts(&reply, count)?,
                Err(error) if Refusal::status_of(&error) != Some(413) => return Err(error),
                Err(error) if count == 1 => {
                    let message = error.to_string();
                    vec![Verdict::Rejected(Rejection { reason: "too-large", message })]
                }
                Err(_) => {
                    self.request_bytes = body.len() / 2;
                    continue;
                }
            };
            let (mut indexed, mut again, mut problem) = (0, Vec::new(), None);
            for (document, verdict) in self.encoded.drain(..count).zip(verdicts) {
                match verdict {
                    Verdict::Indexed => {
                        indexed += 1;
                        document.delivery.receipt.settle();
                    }
                    Verdict::Rejected(why) => self.rejected.push((document.delivery, why)),
                    Verdict::Retry(cause) => {
                        again.push(document);
                        problem.get_or_insert(cause);
                    }
                }
            }
            destination.count("indexed", indexed);
            if let Some(cause) = problem {
                let refused = again.len();
                self.encoded.append(&mut again);
                bail!("{refused} of {count} documents were not taken: {cause}");
            }
        }
        Ok(())
    }

    /// The body for the first documents, at least one, and their number.
    fn next_request(&self) -> (Vec<u8>, usize) {
        let (mut body, mut count) = (Vec::new(), 0);
        for Document { lines, .. } in &self.encoded {
            if count > 0 && body.len() + lines.len() > self.request_bytes {
                break;
            }
            body.extend_from_slice(lines);
            count += 1;
        }
        (body, count)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};

    use rtd_inbox::Receipt;
    use serde_json::{Value, json};

    use super::*;
    use crate::bulk::tests::record;

    /// Treats a document as its id says, while `is_troubled`.
    #[derive(Default)]
    struct Scripted {
        is_troubled: Cell<bool>,
        ends: RefCell<Vec<String>>,
    }

    impl Destination for Scripted {
        fn prepare(&self, _: &str, _: Date) -> Result<()> {
            Ok(())
        }

        fn bulk(&self, body: &[u8]) -> Result<Vec<u8>> {
            if body.len() > 4000 {
                bail!(Refusal { server: "proxy".into(), status: 413, body: String::new() });
            }
            let item = |line: &str| {
                let id = line.parse::<Value>().unwrap()["id"].as_str().unwrap().to_owned();
                let (status, kind) = match (id.as_str(), self.is_troubled.get()) {
                    ("bad", _) => (400, "mapper_parsing_exception"),
                    ("busy", true) => (429, "es_rejected_execution_exception"),
                    ("broken", true) => (503, "unavailable_shards_exception"),
                    _ => {
                        self.ends.borrow_mut().push(id);
                        return json!({"index": {"status": 201}});
                    }
                };
                json!({"index": {"status": status, "error": {"type": kind}}})
            };
            let items: Vec<_> =
                str::from_utf8(body)?.lines().skip(1).step_by(2).map(item).collect();
            Ok(json!({"items": items}).to_string().into_bytes())
        }

        fn dead_letter(&self, rejected: &[(&RawRecord, &Rejection)]) -> Result<()> {
            anyhow::ensure!(!self.is_troubled.get(), "Kafka is down");
            self.ends.borrow_mut().extend(rejected.iter().map(|(_, why)| why.reason.into()));
            Ok(())
        }

        fn count(&self, _: &str, _: usize) {}
    }

    fn worker(ids: &[&str]) -> Worker {
        let registry = Registry::in_memory();
        let mut worker = Worker::new(&registry, &TopicSettings::default());
        let delivery =
            |id| Delivery { record: record(&registry, id, 0), receipt: Receipt::detached() };
        worker.accept(ids.iter().copied().map(delivery).collect());
        worker
    }

    #[test]
    fn only_the_items_that_failed_are_sent_again() {
        let (mut worker, server) =
            (worker(&["busy", "good", "bad", "broken"]), Scripted::default());
        server.is_troubled.set(true);
        for _ in 0..3 {
            assert!(worker.advance(&server).is_err());
            assert_eq!(worker.unsettled(), 3);
        }
        server.is_troubled.set(false);
        worker.advance(&server).unwrap();
        assert_eq!(worker.unsettled(), 0);
        assert_eq!(*server.ends.borrow(), ["good", "busy", "broken", "malformed"]);
    }

    #[test]
    fn a_request_that_is_too_large_is_split_down_to_the_culprit() {
        let (huge, server) = ("x".repeat(5000), Scripted::default());
        worker(&["a", "b", &huge, "c"]).advance(&server).unwrap();
        assert_eq!(*server.ends.borrow(), ["a", "b", "c", "too-large"]);
    }
}
