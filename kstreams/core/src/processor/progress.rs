//! The few numbers that a task keeps with its offsets, such as how far it is in time. They commit
//! and roll back with its output, and other tasks can read them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::topology::TopicName;

/// The value of a number that was never set. It is below every valid timestamp.
pub(crate) const UNKNOWN: i64 = -1;

/// A number's name, hashed because a broker keeps only 4 KB with an offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Name(pub u32);

impl Name {
    /// The same in every release.
    pub fn hash(text: &str) -> Self {
        Self(uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_OID, text.as_bytes()).as_fields().0)
    }

    pub fn of(kind: &str, owner: &str) -> Self {
        Self::hash(&format!("{kind} {owner}"))
    }

    /// The highest timestamp read from an input.
    pub fn highest(input: &TopicName) -> Self {
        Self::of("highest", &input.label())
    }

    /// The time that a source topic has reached. That of a pattern waits for its slowest topic.
    pub fn watermark(input: &TopicName) -> Self {
        match input {
            TopicName::Pattern(_) => Self::reached(input),
            _ => Self::highest(input),
        }
    }

    /// The watermark that the writers of a repartition topic have reached.
    pub fn reached(input: &TopicName) -> Self {
        Self::of("reached", &input.label())
    }

    /// It is set while records of the task wait for async calls.
    pub fn calls() -> Self {
        Self::hash("calls")
    }

    /// The watermark that a gate has passed on.
    pub fn passed(gate: &str) -> Self {
        Self::of("passed", gate)
    }
}

/// A task's numbers as they are stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub stream_time: Option<i64>,
    pub numbers: BTreeMap<Name, i64>,
}

impl Progress {
    pub fn get(&self, name: Name) -> i64 {
        self.numbers.get(&name).copied().unwrap_or(UNKNOWN)
    }
}

/// One number of a running task. Clones share it.
#[derive(Clone)]
pub(crate) struct Number(Rc<Cell<i64>>);

impl Default for Number {
    fn default() -> Self {
        Self(Rc::new(UNKNOWN.into()))
    }
}

impl Number {
    pub fn get(&self) -> i64 {
        self.0.get()
    }

    pub fn set(&self, value: i64) {
        self.0.set(value);
    }

    /// Says whether that changed it.
    pub fn raise(&self, at_least: i64) -> bool {
        self.0.replace(self.get().max(at_least)) < at_least
    }
}

/// All numbers of a running task. A stored one that nothing asks for is dropped.
#[derive(Default)]
pub(crate) struct Numbers {
    stored: BTreeMap<Name, i64>,
    /// Each with its value at the last commit.
    live: RefCell<Vec<(Name, Number, i64)>>,
}

impl Numbers {
    pub fn new(stored: BTreeMap<Name, i64>) -> Self {
        Self { stored, live: RefCell::default() }
    }

    pub fn get(&self, name: Name) -> Number {
        let mut live = self.live.borrow_mut();
        if let Some((_, number, _)) = live.iter().find(|(known, ..)| *known == name) {
            return number.clone();
        }
        let value = self.stored.get(&name).copied().unwrap_or(UNKNOWN);
        let number = Number(Rc::new(value.into()));
        live.push((name, number.clone(), value));
        number
    }

    pub fn values(&self) -> BTreeMap<Name, i64> {
        let live = self.live.borrow();
        let values = live.iter().map(|(name, number, _)| (*name, number.get()));
        values.filter(|(_, value)| *value != UNKNOWN).collect()
    }

    pub fn have_changed(&self) -> bool {
        self.live.borrow().iter().any(|(_, number, committed)| number.get() != *committed)
    }

    pub fn mark_committed(&self) {
        self.live.borrow_mut().iter_mut().for_each(|(_, number, at)| *at = number.get());
    }
}
