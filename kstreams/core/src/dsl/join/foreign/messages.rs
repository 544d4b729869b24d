//! What the two sides of a foreign-key join tell each other.

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::processor::Setup;
use crate::serdes::{Codec, Place};
use crate::state::Store;
use crate::topology::TopicName;

/// Its record's key is the foreign key. With a null one, it is answered with no row.
#[derive(Serialize, Deserialize)]
pub(super) struct Request<'a> {
    pub action: Action,
    /// The left row's.
    pub partition: i32,
    pub key: &'a [u8],
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Action {
    /// Answers now, and at each change of the right row.
    Watch,
    Forget,
    /// Answers as for a left row that has no foreign key.
    ForgetAndAnswer,
}

/// Its record's key is the left row's.
#[derive(Serialize, Deserialize)]
pub(super) struct Reply<'a> {
    pub partition: i32,
    /// The [`fingerprint`] of the foreign key that the left row must still have.
    pub foreign_key: Option<u64>,
    /// Whether a request caused it, and not a change of the right row.
    pub is_answer: bool,
    /// `None` for no right row, and `Some(None)` for a null value.
    #[serde(borrow)]
    pub row: Option<Option<&'a [u8]>>,
}

pub(super) fn fingerprint(foreign_key: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(foreign_key)
}

/// The join's two topics. Both sides serialize for the same ones, so that they get the same bytes.
pub(super) struct Names {
    pub requests: String,
    pub replies: String,
}

impl Names {
    pub fn new<K, V>(setup: &Setup<'_>, results: &Store<K, V>) -> Self {
        let resolve = |name| TopicName::Repartition(name).resolve(setup.application_id());
        Self {
            requests: resolve(Self::requests(results)),
            replies: resolve(Self::replies(results)),
        }
    }

    pub fn requests<K, V>(results: &Store<K, V>) -> String {
        format!("{}-requests", results.name())
    }

    pub fn replies<K, V>(results: &Store<K, V>) -> String {
        format!("{}-replies", results.name())
    }

    /// `None` if there is no foreign key, or it is null.
    pub fn foreign_key<'a, KR>(
        &self,
        codec: &'a mut Codec<KR>,
        key: Option<&KR>,
    ) -> Result<Option<&'a [u8]>> {
        key.map_or(Ok(None), |key| codec.encode(Place::key(&self.requests), key))
    }
}
