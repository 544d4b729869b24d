//! Tells a bad record from a bad job. When everything from a topic is refused, the fault lies with
//! the job's serdes, registry or clock, and going on would turn all input into dead letters.

use std::cell::{Cell, RefCell};

use super::Intake;
use crate::{Config, Error, Result};

/// Health fails from this many refusals in a row.
const SUSPICIOUS_RUN: u64 = 10;

/// The run of refused records at the end of what has been read from one topic.
pub(crate) struct Breaker {
    topic: String,
    limit: Option<u64>,
    run: Cell<u64>,
    last_cause: RefCell<String>,
}

impl Breaker {
    pub fn new(topic: &str, config: &Config) -> Self {
        let (topic, limit) = (topic.to_owned(), config.max_refused_in_a_row);
        Self { topic, limit, run: 0.into(), last_cause: RefCell::default() }
    }

    pub fn note(&self, intake: Intake) {
        match intake {
            Intake::Taken => self.run.set(0),
            Intake::Refused(cause) => {
                self.run.update(|run| run + 1);
                self.last_cause.replace(cause);
            }
        }
    }

    /// For records that are about to be read again.
    pub fn reset(&self) {
        self.run.set(0);
    }

    pub fn has_tripped(&self) -> bool {
        self.limit.is_some_and(|limit| self.run.get() >= limit)
    }

    pub fn problem(&self) -> Option<String> {
        (self.run.get() >= SUSPICIOUS_RUN).then(|| self.finding())
    }

    pub fn check(&self) -> Result<()> {
        match self.has_tripped() {
            true => Err(Error::doubt(
                self.finding(),
                "check the serdes, the schema registry and this host's clock; if the records \
                 really are bad, raise max_refused_in_a_row",
            )),
            false => Ok(()),
        }
    }

    fn finding(&self) -> String {
        let (run, topic, cause) = (self.run.get(), &self.topic, self.last_cause.borrow());
        format!("the last {run} records of {topic} were all refused ({cause:.300})")
    }
}
