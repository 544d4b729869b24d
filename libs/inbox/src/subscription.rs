//! A stage's place on Kafka: its group and its topics.

use kstreams::kafka::Start;
use rtd_service::ApplicationSettings;

/// What to read from Kafka, and as whom.
#[derive(Clone, Debug)]
pub struct Subscription {
    pub group: String,
    pub topics: Vec<String>,
    /// Where to start in a partition for which the group has no offset.
    pub start: Start,
}

impl Subscription {
    /// The group `<APPLICATION_ID>-<stage>`, whose instances share the partitions and carry on
    /// where the last one stopped.
    pub fn shared(
        application: &ApplicationSettings,
        stage: &str,
        topics: impl IntoIterator<Item = impl Into<String>>,
        start: Start,
    ) -> Self {
        let group = format!("{}-{stage}", application.application_id);
        Self { group, topics: topics.into_iter().map(Into::into).collect(), start }
    }
}
