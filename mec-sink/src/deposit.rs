//! What every depositor makes of a record, and the ways in which that can end at one broker.

use bytes::Bytes;

use crate::cell::{Cell, Position};
use crate::kind::Kind;

/// Several times the largest MAP seen in the field.
const MAX_PAYLOAD_BYTES: usize = 64 << 10;

/// No receiver should take an older bus report or geohash record as current.
pub const MAX_AGE_MILLIS: i64 = 60_000;

/// One message, before any broker's rules are applied.
#[derive(Clone, Debug, PartialEq)]
pub struct Deposit {
    pub kind: Kind,
    pub payload: Bytes,
    pub reach: Reach,
    /// For the envelope.
    pub position: Option<Position>,
    /// Epoch milliseconds, from which its age is counted.
    pub received_at: i64,
}

/// Where a message is of interest.
#[derive(Clone, Debug, PartialEq)]
pub enum Reach {
    Points(Vec<Position>),
    /// A SPaT's intersections by id, each with its MAP's position if that is known.
    Intersections(Vec<(u16, Option<Position>)>),
    /// A TIM's regions, each a line from its anchor.
    Paths(Vec<Vec<Position>>),
    /// Cells that keep their own length.
    Cells(Vec<Cell>),
    Topic(String),
}

/// Why a record gave no deposit.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Invalid(String),
    /// The ODE's echo of a TIM that was posted to it, from before it was encoded.
    #[error("the record has no metadata.asn1")]
    NoPayload,
    #[error("it is too old")]
    Stale,
    #[error("the vehicle is simulated")]
    Simulated,
}

impl Refusal {
    pub fn invalid(cause: impl std::fmt::Display) -> Self {
        // A parser's error can quote its whole input.
        Self::Invalid(cause.to_string().chars().take(300).collect())
    }

    /// Adds where the record is, for whoever goes to look at it.
    pub fn at(self, record: &kstreams::RawRecord) -> Self {
        let Self::Invalid(cause) = self else { return self };
        let kstreams::RawRecord { topic, partition, offset, .. } = record;
        Self::Invalid(format!("{cause} ({topic}, partition {partition}, offset {offset})"))
    }

    pub fn outcome(&self) -> Outcome {
        match self {
            Self::Invalid(_) => Outcome::Invalid,
            Self::NoPayload => Outcome::NoPayload,
            Self::Stale => Outcome::Stale,
            Self::Simulated => Outcome::Filtered,
        }
    }
}

/// Before a record is parsed.
pub fn check_record_size(value: &[u8]) -> Result<(), Refusal> {
    rtd_service::input::check_size(value).map_err(Refusal::invalid)
}

pub fn check_size(payload: Bytes) -> Result<Bytes, Refusal> {
    if payload.len() > MAX_PAYLOAD_BYTES {
        return Err(Refusal::invalid(format_args!(
            "the message is over {MAX_PAYLOAD_BYTES} bytes"
        )));
    }
    Ok(payload)
}

/// How one message ended at one broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Success,
    Stale,
    Filtered,
    NoPayload,
    Invalid,
    NoMap,
    CircuitOpen,
    Offline,
    NoSession,
    RateLimited,
    Backlog,
    Stopped,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Success => "success",
            Self::Stale => "stale",
            Self::Filtered => "filtered",
            Self::NoPayload => "no_payload",
            Self::Invalid => "invalid",
            Self::NoMap => "no_map",
            Self::CircuitOpen => "circuit_open",
            Self::Offline => "offline",
            Self::NoSession => "no_session",
            Self::RateLimited => "rate_limited",
            Self::Backlog => "backlog",
            Self::Stopped => "stopped",
        }
    }

    /// Whether the message was left out on purpose, which is neither success nor failure.
    pub fn is_skip(self) -> bool {
        matches!(self, Self::Stale | Self::Filtered | Self::NoPayload)
    }
}

impl From<rtd_mqtt::Outcome> for Outcome {
    fn from(outcome: rtd_mqtt::Outcome) -> Self {
        use rtd_mqtt::Outcome as Publish;
        match outcome {
            Publish::Sent => Self::Success,
            Publish::Offline => Self::Offline,
            Publish::NoGreeting => Self::NoSession,
            Publish::RateLimited => Self::RateLimited,
            Publish::Backlog => Self::Backlog,
            Publish::Stopped => Self::Stopped,
        }
    }
}
