//! The processor that applies the rules and builds the enriched record.

use h3o::{CellIndex, LatLng, Resolution};
use kstreams::prelude::*;
use rtd_model::{
    BusPositionFeed, BusPositionSpeed, Location, epoch_millis, miles_per_hour, valid_bearing,
};

use crate::last_position::LastPosition;
use crate::rules::{Leg, Limits, Outcome, Verdict};

pub(crate) struct Enrich {
    pub limits: Limits,
    pub last_positions: KeyValueStore<String, LastPosition>,
}

impl Processor<(), BusPositionFeed, String, BusPositionSpeed> for Enrich {
    fn process(
        &mut self,
        context: &mut Context<'_, String, BusPositionSpeed>,
        record: Record<(), BusPositionFeed>,
    ) -> kstreams::Result<()> {
        let Record { value: mut report, timestamp: published, headers, .. } = record;
        report.timestamp = epoch_millis(report.timestamp);
        if let Some((outcome, cause)) = self.limits.fault(&report, published) {
            return context.dead_letter(outcome.name(), cause);
        }
        let last = self.last_positions.get(&report.id)?;
        let verdict = self.limits.judge(&report, last);
        let remembered = match (&verdict, last) {
            // Written again as it is, which renews its time to live: the feed still mentions it.
            (Verdict::Repeat | Verdict::Reject(..), Some(last)) => last,
            _ => LastPosition { timestamp: report.timestamp, location: report.location },
        };
        self.last_positions.put(&report.id, &remembered)?;
        match verdict {
            Verdict::Accept(outcome, leg) => {
                context.count(outcome.name());
                let (key, value) = (report.id.clone(), enriched(report, leg));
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

fn enriched(report: BusPositionFeed, leg: Option<Leg>) -> BusPositionSpeed {
    BusPositionSpeed {
        id: report.id,
        timestamp: report.timestamp,
        location: report.location,
        bearing: report.bearing.and_then(valid_bearing),
        miles_per_hour: leg.map(|leg| miles_per_hour(leg.meters, leg.seconds)),
        h3: h3_cell(report.location, Resolution::Twelve).map(hexadecimal).unwrap_or_default(),
        label: report.label,
        route_id: report.route_id,
        trip_id: report.trip_id,
        direction_id: report.direction_id,
        stop_id: report.stop_id,
        reported_speed: report.reported_speed.filter(|speed| speed.is_finite()),
        meters: leg.map(|leg| leg.meters),
        seconds: leg.map(|leg| leg.seconds),
    }
}

/// As `to_string`, without the formatting machinery. A cell always has 15 digits.
fn hexadecimal(cell: CellIndex) -> String {
    let digit = |place: u32| {
        char::from(b"0123456789abcdef"[(u64::from(cell) >> (4 * place) & 15) as usize])
    };
    (0..15).rev().map(digit).collect()
}

/// A location that has passed the rules always has one.
pub(crate) fn h3_cell(location: Location, resolution: Resolution) -> Option<CellIndex> {
    Some(LatLng::new(location.lat, location.lon).ok()?.to_cell(resolution))
}
