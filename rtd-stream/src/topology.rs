//! The job's topology.

use kstreams::prelude::*;
use kstreams::serdes::{Avro, Registry};
use rtd_model::topics;
use rtd_service::TopicSettings;

use crate::StreamSettings;
use crate::enrich::Enrich;
use crate::last_position::LastPositionSerde;

/// Reads positions and writes them with speed and H3 cell. Refused ones go to the position topic's
/// `-rejected` topic.
pub fn topology(
    settings: &StreamSettings,
    topics: &TopicSettings,
    registry: &Registry,
) -> kstreams::Result<Topology> {
    let limits = settings.limits.clone();
    let store = Store::persistent("busPositionStore", Utf8, LastPositionSerde)
        .time_to_live(limits.forget_after);

    let builder = StreamsBuilder::new();
    builder.dead_letters_to(&topics::rejected(&topics.position_topic));
    builder
        // The id in the value is the one that counts, so a producer's choice of key cannot matter.
        .stream(&topics.position_topic, Consumed::with(Ignored, Avro::new(registry)))
        .named("positions")
        .process(move |setup| Enrich {
            limits: limits.clone(),
            last_positions: setup.store(&store),
        })
        .named("enrich")
        .to(&topics.enriched_topic, Produced::with(Utf8, Avro::new(registry)));
    builder.build()
}
