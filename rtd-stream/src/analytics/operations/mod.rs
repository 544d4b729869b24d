//! What a timetable tells of a whole feed: visits, trips, segments, headways, punctuality and
//! predictions.
//!
//! These relate vehicles to each other, so one task sees all of a feed's reports. They reach it from
//! several partitions in no fixed order. It holds a snapshot's reports until every partition has
//! passed that snapshot, and then takes them by time. So the results follow from the input alone,
//! and no prediction knows of a later snapshot.

mod headways;
mod ledger;
mod order;
mod punctuality;
mod runs;
mod turn;

use kstreams::Result;
use kstreams::prelude::*;
use kstreams::serdes::{Avro, Registry};
use rtd_model::{
    Headway, Punctuality, SegmentSpeed, StopVisit, TripPerformed, TripUpdate, VehicleEvent, topics,
};
use rtd_service::TopicSettings;
use rtd_shelf::Shelf;

use self::ledger::Ledger;
use self::order::{Due, Queue};
pub(super) use self::order::{Message, Step};
use self::runs::Histories;
use self::turn::{Times, Turn};
use super::{compacted, take};
use crate::feeds::FeedRules;
use crate::stored::Versioned;

/// What is left out of a figure because it was found too late, each with its label in the metrics.
pub(crate) const LATE_FINDINGS: [(&str, &str); 2] =
    [(headways::LATE, "headways"), (punctuality::LATE, "punctuality")];

#[derive(Clone)]
enum Output {
    Visit(Box<StopVisit>),
    Trip(Box<TripPerformed>),
    Segment(Box<SegmentSpeed>),
    Headway(Box<Headway>),
    Punctuality(Box<Punctuality>),
    Event(Box<VehicleEvent>),
    /// `None` when nothing is predicted of the trip any more.
    Update(Option<Box<TripUpdate>>),
}

/// `messages` are keyed by feed.
pub(super) fn add(
    messages: &KStream<String, Message>,
    rules: &FeedRules,
    topics: &TopicSettings,
    registry: &Registry,
    shelf: &Shelf,
) {
    let store = Store::persistent("operationsStore", Bytes, Bytes);
    let (rules, shelf) = (rules.clone(), shelf.clone());
    let outputs = messages
        .repartition("operations", Grouped::with(Utf8, Versioned::new()))
        .process(move |setup| Operations {
            rules: rules.clone(),
            shelf: shelf.clone(),
            ledger: Ledger::new(setup.store(&store)),
            histories: Histories::default(),
        })
        .named("operations")
        .split();

    macro_rules! write {
        ($kind:path, $topic:expr) => {
            take!(outputs, $kind)
                .map_values(|_, record| *record)
                .to(&topics.analytics_topic($topic), Produced::with(Utf8, Avro::new(registry)))
        };
    }
    take!(outputs, Output::Update)
        .map_values(|_, update| update.map(|update| *update))
        .to(&topics.analytics_topic(topics::TRIP_UPDATES), compacted(registry));
    write!(Output::Visit, topics::STOP_VISITS);
    write!(Output::Segment, topics::SEGMENT_SPEEDS);
    write!(Output::Headway, topics::HEADWAYS);
    write!(Output::Trip, topics::TRIPS_PERFORMED);
    write!(Output::Punctuality, topics::PUNCTUALITY);
    write!(Output::Event, topics::VEHICLE_EVENTS);
}

struct Operations {
    rules: FeedRules,
    shelf: Shelf,
    ledger: Ledger,
    histories: Histories,
}

impl Processor<String, Message, String, Output> for Operations {
    fn process(
        &mut self,
        context: &mut Context<'_, String, Output>,
        record: Record<String, Message>,
    ) -> Result<()> {
        self.ledger.feed = record.key;
        let mut queue = Queue::open(&mut self.ledger)?;
        // Behind a repartition there are as many tasks as before it.
        let Some(due) = queue.add(&mut self.ledger, record.value, context.task_count())? else {
            return Ok(());
        };
        let mut turn = Turn {
            settings: &self.rules.of(&self.ledger.feed).analytics,
            times: self.ledger.get::<Times>(&[])?.unwrap_or_default(),
            published: record.timestamp,
            shelf: &self.shelf,
            ledger: &mut self.ledger,
            histories: &mut self.histories,
            context,
        };
        for entry in due {
            let (key, due) = entry?;
            turn.ledger.delete::<Due>(&key)?;
            match due {
                Due::Opening(step) => turn.open(&step)?,
                Due::Sighting(sighting) => runs::observe(&mut turn, &sighting)?,
                Due::Closing { is_end } => turn.close(is_end)?,
            }
        }
        turn.ledger.put(&[], &turn.times)
    }
}
