//! The processor that applies the rules and builds the enriched record.

use h3o::Resolution;
use kstreams::Headers;
use kstreams::prelude::*;
use rtd_model::{
    BusPositionFeed, BusPositionSpeed, CLOSING_HEADER, OPENING_HEADER, Progress, ProgressMark,
    epoch_millis, valid_bearing,
};

use crate::rules::{Limits, Outcome, Verdict, text_fault};
use crate::track::{Leg, Movement, Track};

pub(crate) struct Enrich {
    pub limits: Limits,
    pub tracks: KeyValueStore<String, Track>,
}

/// What the analytics go by, in the order of the input.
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
        if let Some(progress) = opening {
            context.forward(Record::new(String::new(), Observed::Opening(progress), published))?;
        }
        self.enrich(context, record)?;
        closing.map_or(Ok(()), |progress| {
            context.forward(Record::new(String::new(), Observed::Closing(progress), published))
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
        if let Some(cause) = text_fault(&report) {
            return context.dead_letter(Outcome::Invalid.name(), cause);
        }
        let mut track = self.tracks.get(&report.id)?.unwrap_or_default();
        let verdict = self.limits.judge(&report, published, &mut track);
        // Even unchanged, which renews its time to live: the feed still mentions the vehicle.
        self.tracks.put(&report.id, &track)?;
        match verdict {
            Verdict::Accept(outcome, movement) => {
                context.count(outcome.name());
                let h3 = report
                    .location
                    .cell(Resolution::Twelve)
                    .map(|it| it.to_string())
                    .unwrap_or_default();
                let (key, value) =
                    (report.id.clone(), Observed::Report(enriched(report, movement, h3)));
                context.forward(Record { key, value, timestamp: published, headers })
            }
            Verdict::Repeat => {
                context.count(Outcome::Repeat.name());
                Ok(())
            }
            Verdict::Reject(outcome, cause) => context.dead_letter(outcome.name(), cause),
        }
    }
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
