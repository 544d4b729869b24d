//! The processor that applies the rules and builds the enriched record.

use kstreams::prelude::*;
use rtd_model::{BusPositionFeed, BusPositionSpeed, epoch_millis, miles_per_hour, valid_bearing};

use crate::cells::{CellFinder, hexadecimal};
use crate::last_position::LastPosition;
use crate::rules::{Leg, Limits, Outcome, Verdict};

pub(crate) struct Enrich {
    pub limits: Limits,
    pub last_positions: KeyValueStore<String, LastPosition>,
    pub cells: CellFinder,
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
                let h3 = self.cells.find(report.location).map(hexadecimal).unwrap_or_default();
                let (key, value) = (report.id.clone(), enriched(report, leg, h3));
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

fn enriched(report: BusPositionFeed, leg: Option<Leg>, h3: String) -> BusPositionSpeed {
    BusPositionSpeed {
        id: report.id,
        timestamp: report.timestamp,
        location: report.location,
        bearing: report.bearing.and_then(valid_bearing),
        miles_per_hour: leg.map(|leg| miles_per_hour(leg.meters, leg.seconds)),
        h3,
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
