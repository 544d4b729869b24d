//! The processor that applies the rules and builds the enriched record.

use h3o::Resolution;
use kstreams::Headers;
use kstreams::prelude::*;
use rtd_model::{
    BusPositionFeed, BusPositionSpeed, CLOSING_HEADER, FEED_NAME_RULE, OPENING_HEADER, Progress,
    ProgressMark, epoch_millis, is_feed_name, valid_bearing,
};

use crate::counts::{count, credit};
use crate::feeds::{FeedRules, as_key};
use crate::rules::{Outcome, Verdict, text_fault};
use crate::track::{Leg, Movement, Track};

pub(crate) struct Enrich {
    pub rules: FeedRules,
    pub tracks: KeyValueStore<String, Track>,
}

/// What the analytics go by, in the order of the input. Its key is a report's own, and otherwise
/// the feed's name.
#[derive(Clone)]
#[expect(
    clippy::large_enum_variant,
    reason = "nearly all are reports, which a box would slow down"
)]
pub(crate) enum Observed {
    Report(BusPositionSpeed),
    /// A snapshot's positions follow.
    Opening(Progress),
    /// They have all been read.
    Closing(Progress),
    Mark(ProgressMark),
}

impl Observed {
    pub fn into_report(self) -> Option<BusPositionSpeed> {
        match self {
            Self::Report(report) => Some(report),
            _ => None,
        }
    }
}

type Out<'a> = Context<'a, String, Observed>;

impl Processor<(), BusPositionFeed, String, Observed> for Enrich {
    fn process(
        &mut self,
        context: &mut Out<'_>,
        mut record: Record<(), BusPositionFeed>,
    ) -> kstreams::Result<()> {
        if record.headers.is_empty() {
            return self.enrich(context, record);
        }
        let published = record.timestamp;
        let [opening, closing] =
            [OPENING_HEADER, CLOSING_HEADER].map(|name| take_progress(&mut record.headers, name));
        let feed =
            as_key(record.value.feed.as_deref().filter(|name| is_feed_name(name))).to_owned();
        if let Some(progress) = opening {
            context.forward(Record::new(feed.clone(), Observed::Opening(progress), published))?;
        }
        self.enrich(context, record)?;
        closing.map_or(Ok(()), |progress| {
            context.forward(Record::new(feed, Observed::Closing(progress), published))
        })
    }
}

/// A header that cannot be read leaves the report as any other producer's.
fn take_progress(headers: &mut Headers, name: &str) -> Option<Progress> {
    let progress = serde_json::from_slice::<Progress>(headers.last(name)?).ok();
    headers.remove(name);
    progress.filter(|progress| progress.format == Progress::FORMAT)
}

impl Enrich {
    fn enrich(
        &mut self,
        context: &mut Out<'_>,
        record: Record<(), BusPositionFeed>,
    ) -> kstreams::Result<()> {
        let Record { value: mut report, timestamp: published, headers, .. } = record;
        report.timestamp = epoch_millis(report.timestamp);
        if report.feed.as_deref().is_some_and(|name| !is_feed_name(name)) {
            return context.dead_letter(Outcome::Invalid.name(), FEED_NAME_RULE);
        }
        let (key, feed) = (report.key(), as_key(report.feed.as_deref()));
        if let Some(cause) = text_fault(&report) {
            return reject(context, Outcome::Invalid, cause, feed);
        }
        let mut track = self.tracks.get(&key)?.unwrap_or_default();
        let verdict = self.rules.of(feed).limits.judge(&report, published, &mut track);
        // Even unchanged, which renews its time to live: the feed still mentions the vehicle.
        self.tracks.put(&key, &track)?;
        match verdict {
            Verdict::Accept(outcome, movement) => {
                count(context, outcome.name(), feed);
                let h3 = report
                    .location
                    .cell(Resolution::Twelve)
                    .map(|it| it.to_string())
                    .unwrap_or_default();
                let value = Observed::Report(enriched(report, movement, h3));
                context.forward(Record { key, value, timestamp: published, headers })
            }
            Verdict::Repeat => {
                count(context, Outcome::Repeat.name(), feed);
                Ok(())
            }
            Verdict::Reject(outcome, cause) => reject(context, outcome, cause, feed),
        }
    }
}

fn reject(
    context: &mut Out<'_>,
    outcome: Outcome,
    cause: String,
    feed: &str,
) -> kstreams::Result<()> {
    credit(context, outcome.name(), feed);
    context.dead_letter(outcome.name(), cause)
}

fn enriched(report: BusPositionFeed, movement: Movement, h3: String) -> BusPositionSpeed {
    BusPositionSpeed {
        id: report.id,
        timestamp: report.timestamp,
        location: report.location,
        bearing: report.bearing.and_then(valid_bearing),
        miles_per_hour: movement.miles_per_hour,
        h3,
        label: report.label,
        route_id: report.route_id,
        trip_id: report.trip_id,
        direction_id: report.direction_id,
        stop_id: report.stop_id,
        reported_speed: report.reported_speed.filter(|speed| speed.is_finite()),
        meters: movement.leg.map(|leg| leg.meters),
        seconds: movement.leg.map(Leg::seconds),
        time_source: report.time_source,
        feed: report.feed,
        current_status: report.current_status,
        current_stop_sequence: report.current_stop_sequence,
        start_date: report.start_date,
        start_time: report.start_time,
        schedule_relationship: report.schedule_relationship,
        occupancy_status: report.occupancy_status,
        occupancy_percentage: report.occupancy_percentage,
        odometer: report.odometer.filter(|odometer| odometer.is_finite()),
        ..BusPositionSpeed::default()
    }
}
