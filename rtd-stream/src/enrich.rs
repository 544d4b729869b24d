//! The processor that applies the rules and builds the enriched record.

use h3o::Resolution;
use kstreams::prelude::*;
use kstreams::{Headers, Result};
use rtd_model::{
    BusPositionFeed, BusPositionSpeed, CLOSING_HEADER, FEED_NAME_RULE, OPENING_HEADER, Progress,
    ProgressMark, TIMETABLES_HEADER, epoch_millis, is_feed_name, valid_bearing,
};
use rtd_timetable::{Followed, Placement};

use crate::counts::{count, credit};
use crate::feeds::{FeedRules, as_key};
use crate::matching::{Matching, Opened, counter_of};
use crate::rules::{Outcome, Verdict, text_fault};
use crate::track::{Fix, Leg, Movement, Track};

/// Far more than the three versions that a feed names.
const MAX_VERSIONS_BYTES: usize = 256;

pub(crate) struct Enrich {
    pub rules: FeedRules,
    pub tracks: KeyValueStore<String, Track>,
    pub matching: Matching,
}

/// What the analytics go by, in the order of the input. Its key is a report's own, and otherwise
/// the feed's name.
#[derive(Clone)]
#[expect(
    clippy::large_enum_variant,
    reason = "nearly all are reports, which a box would slow down"
)]
pub(crate) enum Observed {
    Report(BusPositionSpeed, Option<Placement>),
    /// A snapshot's positions follow.
    Opening(Progress),
    /// They have all been read, by these timetables.
    Closing(Progress, String),
    Mark(ProgressMark),
}

impl Observed {
    pub fn into_report(self) -> Option<BusPositionSpeed> {
        match self {
            Self::Report(report, _) => Some(report),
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
    ) -> Result<()> {
        if record.value.feed.as_deref().is_some_and(|name| !is_feed_name(name)) {
            return context.dead_letter(Outcome::Invalid.name(), FEED_NAME_RULE);
        }
        if record.headers.is_empty() {
            self.matching.turn_to(as_key(record.value.feed.as_deref()), None)?;
            return self.enrich(context, record);
        }
        let (feed, published) = (as_key(record.value.feed.as_deref()).to_owned(), record.timestamp);
        let [opening, closing] =
            [OPENING_HEADER, CLOSING_HEADER].map(|name| take_progress(&mut record.headers, name));
        let opened = opening.map(|Progress { time, .. }| Opened {
            versions: take_versions(&mut record.headers),
            time,
            published,
        });
        self.matching.turn_to(&feed, opened)?;
        if let Some(progress) = opening {
            context.forward(Record::new(feed.clone(), Observed::Opening(progress), published))?;
        }
        self.enrich(context, record)?;
        closing.map_or(Ok(()), |progress| {
            let closing = Observed::Closing(progress, self.matching.listed().to_owned());
            context.forward(Record::new(feed, closing, published))
        })
    }
}

/// A header that cannot be read leaves the report as any other producer's.
fn take_progress(headers: &mut Headers, name: &str) -> Option<Progress> {
    let progress = serde_json::from_slice::<Progress>(headers.last(name)?).ok();
    headers.remove(name);
    progress.filter(|progress| progress.format == Progress::FORMAT)
}

fn take_versions(headers: &mut Headers) -> String {
    let listed =
        headers.last(TIMETABLES_HEADER).filter(|listed| listed.len() <= MAX_VERSIONS_BYTES);
    let versions = String::from_utf8_lossy(listed.unwrap_or_default()).into_owned();
    headers.remove(TIMETABLES_HEADER);
    versions
}

impl Enrich {
    fn enrich(&mut self, context: &mut Out<'_>, record: Record<(), BusPositionFeed>) -> Result<()> {
        let Record { value: mut report, timestamp: published, mut headers, .. } = record;
        report.timestamp = epoch_millis(report.timestamp);
        let (key, feed) = (report.key(), as_key(report.feed.as_deref()));
        if let Some(cause) = text_fault(&report) {
            return reject(context, Outcome::Invalid, cause, feed);
        }
        let (limits, route_type) = (&self.rules.of(feed).limits, self.matching.route_type(&report));
        let mut track = self.tracks.get(&key)?.unwrap_or_default();
        if headers.last(rtd_model::RESTART_HEADER).is_some() {
            headers.remove(rtd_model::RESTART_HEADER);
            track = Default::default();
        }
        let verdict = limits.judge(&report, published, route_type, &mut track);
        let Verdict::Accept(outcome, leg) = verdict else {
            // Even unchanged, which renews its time to live: the feed still mentions the vehicle.
            self.tracks.put(&key, &track)?;
            if let Verdict::Reject(outcome, cause) = verdict {
                return reject(context, outcome, cause, feed);
            }
            count(context, Outcome::Repeat.name(), feed);
            return Ok(());
        };
        let followed = self.matching.follow(&key, &report)?;
        let movement = leg.map_or_else(Movement::default, |straight| {
            // A match that leaps ahead, as when it has corrected itself, is no way that was driven.
            let along =
                followed.as_ref().and_then(|it| it.meters).map(|meters| straight.of(meters));
            let is_possible =
                |leg: &Leg| leg.miles_per_hour() < limits.max_speed_mph(route_type, leg.millis);
            let fix = Fix { timestamp: report.timestamp, location: report.location };
            track.move_to(fix, along.filter(is_possible).unwrap_or(straight))
        });
        self.tracks.put(&key, &track)?;
        count(context, outcome.name(), feed);
        followed.iter().for_each(|followed| count(context, counter_of(followed), feed));

        let mut record = enriched(report, movement);
        record.snapshot_timestamp = self.matching.snapshot_time(published);
        let placement = followed.and_then(|followed| add_timetable(&mut record, followed));
        context.forward(Record {
            key,
            value: Observed::Report(record, placement),
            timestamp: published,
            headers,
        })
    }
}

fn reject(context: &mut Out<'_>, outcome: Outcome, cause: String, feed: &str) -> Result<()> {
    credit(context, outcome.name(), feed);
    context.dead_letter(outcome.name(), cause)
}

fn add_timetable(record: &mut BusPositionSpeed, followed: Followed) -> Option<Placement> {
    record.route_id = record.route_id.take().or(followed.route_id);
    record.direction_id = record.direction_id.or(followed.direction_id);
    record.matching = Some(followed.matching);
    record.along_meters = followed.along_meters;
    record.delay_seconds = followed.delay_seconds;
    record.next_stop_id = followed.next_stop_id;
    record.route_name = followed.route_name;
    record.headsign = followed.headsign;
    record.service_date = followed.service_date;
    record.layover = followed.layover;
    record.timetable = followed.timetable;
    followed.placement
}

fn enriched(report: BusPositionFeed, movement: Movement) -> BusPositionSpeed {
    let h3 = report.location.cell(Resolution::Twelve).map(|it| it.to_string()).unwrap_or_default();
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
