//! Brings the job's records to the map, from the job in this process or from Kafka.

mod kafka;

use std::sync::Arc;

use kstreams::serdes::{Avro, Serde, SerdeError};
use kstreams::{RawRecord, now_millis};
use rtd_model::{
    BusPositionSpeed, Headway, ProgressMark, SegmentSpeed, StopVisit, Table, VehicleEvent,
    is_feed_name, topics,
};
use rtd_service::TopicSettings;

use crate::fleet::{Outcome, are_short};
use crate::limits;
use crate::shared::Shared;

/// What the map reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Input {
    Positions,
    Events,
    Visits,
    Segments,
    Headways,
    Predictions,
    /// The feeds' own marks, which tell of a replay's end.
    Progress,
}

impl Input {
    pub const ALL: [Self; 7] = [
        Self::Positions,
        Self::Events,
        Self::Visits,
        Self::Segments,
        Self::Headways,
        Self::Predictions,
        Self::Progress,
    ];

    fn table(self) -> Option<Table> {
        match self {
            Self::Positions => Some(Table::POSITIONS),
            Self::Events => Some(Table::EVENTS),
            Self::Visits => Some(Table::STOP_VISITS),
            Self::Segments => Some(Table::SEGMENT_SPEEDS),
            Self::Headways => Some(Table::HEADWAYS),
            Self::Predictions => Some(Table::PREDICTIONS),
            Self::Progress => None,
        }
    }
}

#[derive(Clone)]
pub struct Intake {
    shared: Arc<Shared>,
    /// In the order of [`Input::ALL`].
    topics: [String; Input::ALL.len()],
    positions: Avro<BusPositionSpeed>,
    events: Avro<VehicleEvent>,
    visits: Avro<StopVisit>,
    segments: Avro<SegmentSpeed>,
    headways: Avro<Headway>,
}

impl Intake {
    pub(crate) fn new(shared: Arc<Shared>, names: &TopicSettings) -> Self {
        let topic = |input: Input| match input.table() {
            Some(table) => table.topic(&names.enriched_topic),
            None => topics::progress(&names.position_topic),
        };
        let registry = &shared.sources.registry;
        Self {
            topics: Input::ALL.map(topic),
            positions: Avro::new(registry),
            events: Avro::new(registry),
            visits: Avro::new(registry),
            segments: Avro::new(registry),
            headways: Avro::new(registry),
            shared,
        }
    }

    /// Takes the records of the topics that the map shows, and passes over the others. It never
    /// waits for a client, and fails only while the schema registry is down.
    pub fn accept(&mut self, records: &[RawRecord]) -> kstreams::Result<()> {
        let now = now_millis();
        for record in records {
            let Some(place) = self.topics.iter().position(|it| *it == record.topic) else {
                continue;
            };
            let input = Input::ALL[place];
            let (feed, outcome) = match self.take(input, record, now) {
                Ok((feed, outcome)) => (feed, outcome.name()),
                Err(SerdeError::Invalid(_)) => (None, "undecodable"),
                Err(cause) => {
                    return Err(kstreams::Error::Serde { topic: record.topic.clone(), cause });
                }
            };
            if let Some(table) = input.table() {
                self.shared.metrics.count_record(&table, feed.as_deref(), outcome);
            }
        }
        if !records.is_empty() {
            self.shared.wake();
        }
        Ok(())
    }

    /// Returns the feed that the record counts for.
    fn take(
        &mut self,
        input: Input,
        record: &RawRecord,
        now: i64,
    ) -> Result<(Option<String>, Outcome), SerdeError> {
        rtd_service::input::check_record(record)?;
        let Shared { fleet, predictions, .. } = &*self.shared;
        let result =
            |feed: &Option<String>, is_sound: bool, add: &dyn Fn(&mut _) -> bool| match is_sound {
                true => fleet.lock().add_result(feed.as_deref(), add),
                false => Outcome::Invalid,
            };
        let (outcome, feed) = match input {
            Input::Positions => {
                let report = self.positions.decode_value(record)?;
                (fleet.lock().report(&report, record.timestamp, now), report.feed)
            }
            Input::Events => {
                let event = self.events.decode_value(record)?;
                let feed = event.feed.clone();
                (fleet.lock().add_event(event), feed)
            }
            Input::Visits => {
                let it = self.visits.decode_value(record)?;
                let ids = [&it.route_id, &it.vehicle_id, &it.stop_id, &it.pattern_id];
                let is_sound = are_short(ids) && it.trip_id_performed.len() <= limits::PATH_BYTES;
                (result(&it.feed, is_sound, &|results| results.add_visit(&it)), it.feed)
            }
            Input::Segments => {
                let it = self.segments.decode_value(record)?;
                let stops =
                    [&it.from_stop_id, &it.from_stop_name, &it.to_stop_id, &it.to_stop_name];
                let is_sound = are_short(stops.into_iter().chain([&it.route_id, &it.vehicle_id]))
                    && it.path.len() <= limits::PATH_BYTES
                    && (it.meters >= 0.0 && it.seconds > 0.0);
                (result(&it.feed, is_sound, &|results| results.add_segment(&it)), it.feed)
            }
            Input::Headways => {
                let it = self.headways.decode_value(record)?;
                let is_sound = are_short([&it.route_id, &it.vehicle_id, &it.stop_id]);
                (result(&it.feed, is_sound, &|results| results.add_headway(&it)), it.feed)
            }
            Input::Predictions => (predictions.lock().take(record, now), feed_in_key(record)),
            Input::Progress => {
                let json = record.value.as_deref().unwrap_or_default();
                let mark: ProgressMark =
                    serde_json::from_slice(json).map_err(SerdeError::invalid)?;
                if mark.progress.is_end
                    && let Ok(feed) = fleet.lock().expect_feed(mark.feed.as_deref())
                {
                    feed.clock.end(record.timestamp, now);
                }
                return Ok((mark.feed, Outcome::Shown));
            }
        };
        let is_known = fleet.lock().feed(feed.as_deref()).map(|it| it.clock.hear(now)).is_some();
        // A name that was refused must not become a metric's label.
        Ok((feed.filter(|_| is_known), outcome))
    }
}

/// A trip's own key has a `/` before any `:`, and so never looks like a feed's name.
fn feed_in_key(record: &RawRecord) -> Option<String> {
    let (name, _) = str::from_utf8(record.key.as_ref()?).ok()?.split_once(':')?;
    is_feed_name(name).then(|| name.to_owned())
}
