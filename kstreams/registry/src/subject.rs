//! The name that a schema is registered under.

use kstreams_core::serdes::{Place, SerdeError};
use schema_registry_converter::schema_registry_common::SubjectNameStrategy;

/// How a registry serde names its subject. These are Confluent's three strategies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SubjectNaming {
    /// `<topic>-key` or `<topic>-value`.
    #[default]
    Topic,
    /// The record's full name, whatever the topic.
    Record,
    /// `<topic>-<the record's full name>`, for a topic with several types of record.
    TopicRecord,
}

impl SubjectNaming {
    pub(super) fn subject(
        self,
        place: Place<'_>,
        record: Option<&str>,
    ) -> Result<String, SerdeError> {
        let unnamed =
            || SerdeError::invalid("a subject cannot be named after a schema with no name");
        let (topic, record) =
            (place.topic.to_owned(), record.map(str::to_owned).ok_or_else(unnamed));
        let strategy = match self {
            Self::Topic => SubjectNameStrategy::TopicNameStrategy(topic, place.is_key),
            Self::Record => SubjectNameStrategy::RecordNameStrategy(record?),
            Self::TopicRecord => SubjectNameStrategy::TopicRecordNameStrategy(topic, record?),
        };
        strategy.get_subject().map_err(SerdeError::invalid)
    }
}
