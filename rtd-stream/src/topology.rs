//! The job's topology.

use kstreams::prelude::*;
use kstreams::serdes::{Avro, Registry};
use rtd_model::{ProgressMark, topics};
use rtd_service::TopicSettings;
use rtd_service::input::Bounded;
use rtd_shelf::Shelf;

use crate::enrich::{Enrich, Observed};
use crate::feeds::{FeedRules, as_key};
use crate::matching::{Matching, MatchingStores};
use crate::track::TrackSerde;
use crate::{StreamSettings, analytics};

/// The whole job: the enrichment, and the analytics unless they are turned off.
pub fn topology(
    settings: &StreamSettings,
    topics: &TopicSettings,
    registry: &Registry,
    shelf: &Shelf,
) -> kstreams::Result<Topology> {
    let builder = StreamsBuilder::new();
    let rules = FeedRules::read(settings)?;
    let observed = enrich(&builder, &rules, topics, registry, shelf);
    if settings.analytics.is_enabled {
        let consumed = Consumed::with(Ignored, Bounded(Json::new())).create_if_missing();
        let marks = builder
            .stream(&topics::progress(&topics.position_topic), consumed)
            .named("progress")
            .map(|(), mark: ProgressMark| {
                (as_key(mark.feed.as_deref()).to_owned(), Observed::Mark(mark))
            });
        analytics::add(&observed.merge(&marks), &rules, topics, registry, shelf);
    }
    builder.build()
}

/// Reads positions and writes them with speed, H3 cell and what the timetable tells. Refused ones go
/// to the position topic's `-rejected` topic.
fn enrich(
    builder: &StreamsBuilder,
    rules: &FeedRules,
    topics: &TopicSettings,
    registry: &Registry,
    shelf: &Shelf,
) -> KStream<String, Observed> {
    let (rules, shelf) = (rules.clone(), shelf.clone());
    let kept_for = rules.all().map(|it| it.limits.forget_after).max().unwrap_or_default();
    let store = Store::persistent("busPositionStore", Utf8, TrackSerde).time_to_live(kept_for);
    let matching = MatchingStores::new(kept_for);
    builder.dead_letters_to(&topics::rejected(&topics.position_topic));
    // The id in the value is the one that counts, so a producer's choice of key cannot matter.
    let consumed = Consumed::with(Ignored, Bounded(Avro::new(registry)));
    let observed = builder
        // The job may start before the feed.
        .stream(&topics.position_topic, consumed.create_if_missing())
        .named("positions")
        .process(move |setup| Enrich {
            rules: rules.clone(),
            tracks: setup.store(&store),
            matching: Matching::new(setup, &matching, &shelf),
        })
        .named("enrich");
    observed
        .flat_map_values(|_, observed| observed.into_report())
        .to(&topics.enriched_topic, Produced::with(Utf8, Avro::new(registry)));
    observed
}
