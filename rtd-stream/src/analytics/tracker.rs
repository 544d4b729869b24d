//! The processor that follows each vehicle.
//!
//! Whether a sample is late or ahead is decided here, before the repartition, where the order of
//! records is fixed. So the same input always gives the same speeds.

use std::time::Duration;

use kstreams::Result;
use kstreams::prelude::*;
use rtd_model::{BusPositionSpeed, VehicleEvent, VehicleState};

use super::fleet_clock::FleetClock;
use super::settings::millis;
use super::speeds::Totals;
use super::stored::Versioned;
use super::vehicle::{Route, Vehicle};
use crate::StreamSettings;
use crate::cells::h3_cell;

const COUNTED: &str = "sample-counted";
const LATE: &str = "sample-late";
const AHEAD: &str = "sample-ahead";
/// Every record with a speed ends in one of these counters, each with its label in the metrics.
pub(crate) const SAMPLE_OUTCOMES: [(&str, &str); 3] =
    [(COUNTED, "counted"), (LATE, "late"), (AHEAD, "ahead")];

/// How often silent vehicles are looked for: in fleet time, and on the wall clock without reports.
const SWEEP_PERIOD: i64 = 30_000;
const QUIET_CHECK: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(super) enum Finding {
    Event(VehicleEvent),
    /// `None` when the vehicle is forgotten.
    Latest(Option<VehicleState>),
    CellSample((i64, Totals)),
    RouteSample((Route, Totals)),
}

pub(super) fn vehicle_store() -> Store<String, Vehicle> {
    Store::persistent("vehicleStore", Utf8, Versioned::new())
}

pub(super) struct Tracker {
    settings: StreamSettings,
    vehicles: KeyValueStore<String, Vehicle>,
    /// Holds one entry.
    clock: KeyValueStore<String, FleetClock>,
    clock_key: String,
}

type Out<'a> = Context<'a, String, Finding>;

impl Tracker {
    pub fn new(
        setup: &mut Setup<'_>,
        settings: &StreamSettings,
        vehicles: &Store<String, Vehicle>,
        clock: &Store<String, FleetClock>,
    ) -> Self {
        setup.schedule(QUIET_CHECK, PunctuationType::WallClock);
        Self {
            settings: settings.clone(),
            vehicles: setup.store(vehicles),
            clock: setup.store(clock),
            clock_key: "clock".into(),
        }
    }

    /// Marks silent vehicles and forgets those that are long gone, once in each period of `now`.
    fn sweep(
        &mut self,
        context: &mut Out<'_>,
        clock: &mut FleetClock,
        now: i64,
        published: i64,
    ) -> Result<()> {
        if std::mem::replace(&mut clock.swept, now / SWEEP_PERIOD) == now / SWEEP_PERIOD {
            return Ok(());
        }
        for entry in self.vehicles.all() {
            let (id, mut vehicle) = entry?;
            let mut has_changed = vehicle.falls_silent(now, &self.settings.analytics);
            if let Some(event) = vehicle.silence_alarm(now, &self.settings.analytics) {
                context.forward(Record::new(id.clone(), Finding::Event(event), published))?;
                has_changed = true;
            }
            if has_changed {
                self.save(context, id.clone(), &vehicle, published)?;
            }
            if now - vehicle.heard_at > millis(self.settings.limits.forget_after) {
                self.vehicles.delete(&id)?;
                context.forward(Record::new(id, Finding::Latest(None), published))?;
            }
        }
        Ok(())
    }

    fn save(
        &mut self,
        context: &mut Out<'_>,
        id: String,
        vehicle: &Vehicle,
        published: i64,
    ) -> Result<()> {
        self.vehicles.put(&id, vehicle)?;
        context.forward(Record::new(id, Finding::Latest(Some(vehicle.state())), published))
    }

    fn sample(
        &self,
        context: &mut Out<'_>,
        clock: &mut FleetClock,
        vehicle: &mut Vehicle,
        is_believed: bool,
    ) -> Result<()> {
        let (settings, report) = (&self.settings.analytics, vehicle.last());
        let (Some(meters), Some(seconds), Some(cell)) =
            (report.meters, report.seconds, h3_cell(report.location, settings.cell_resolution))
        else {
            return Ok(());
        };
        let (time, size) = (report.timestamp, millis(settings.speed_window));
        let window_start = time - time % size;
        let has_closed = window_start + size + settings.speed_grace.as_millis() as i64
            <= clock.now.max(clock.last_sampled);
        if !is_believed || has_closed {
            context.count_dropped(if has_closed { LATE } else { AHEAD });
            return Ok(());
        }
        context.count(COUNTED);
        clock.last_sampled = clock.last_sampled.max(time);

        let (cell, route) =
            (u64::from(cell) as i64, report.route_id.clone().map(|id| (id, report.direction_id)));
        let (is_new_in_cell, is_new_on_route) =
            vehicle.visits.enter(window_start, cell, route.as_ref());
        let totals = |is_new| Totals::sample(meters, seconds, is_new, clock.published);
        let by_route = route.map(|route| Finding::RouteSample((route, totals(is_new_on_route))));
        let mut samples =
            by_route.into_iter().chain([Finding::CellSample((cell, totals(is_new_in_cell)))]);
        samples.try_for_each(|sample| context.forward(Record::new(String::new(), sample, time)))
    }
}

impl Processor<String, BusPositionSpeed, String, Finding> for Tracker {
    fn process(
        &mut self,
        context: &mut Out<'_>,
        record: Record<String, BusPositionSpeed>,
    ) -> Result<()> {
        let Record { key: id, value: report, timestamp: published, .. } = record;
        let mut clock = self.clock.get(&self.clock_key)?.unwrap_or_default();
        let is_believed = clock.observe(&id, report.timestamp, published);
        let now = clock.now;
        self.sweep(context, &mut clock, now, published)?;

        let heard_at = now.max(report.timestamp.min(published));
        let mut vehicle = match self.vehicles.get(&id)? {
            None => Vehicle::new(report, heard_at),
            Some(mut vehicle) => {
                if let Some(event) = vehicle.report(report, heard_at, &self.settings.analytics) {
                    context.forward(Record::new(id.clone(), Finding::Event(event), published))?;
                }
                vehicle
            }
        };
        self.sample(context, &mut clock, &mut vehicle, is_believed)?;
        self.save(context, id, &vehicle, published)?;
        self.clock.put(&self.clock_key, &clock)
    }

    /// Without new reports, the fleet's time goes on as publishing time does. A backlog is no
    /// silence, so the wall clock counts only once the task has caught up.
    fn punctuate(&mut self, context: &mut Out<'_>, tick: Punctuation) -> Result<()> {
        let Some(mut clock) = self.clock.get(&self.clock_key)? else { return Ok(()) };
        let published =
            if context.is_caught_up() { Some(tick.timestamp) } else { context.stream_time() };
        let quiet_for = published.map_or(0, |published| published - clock.published);
        if quiet_for < SWEEP_PERIOD {
            return Ok(());
        }
        let (now, published) = (clock.now + quiet_for, clock.published + quiet_for);
        self.sweep(context, &mut clock, now, published)?;
        self.clock.put(&self.clock_key, &clock)
    }
}
