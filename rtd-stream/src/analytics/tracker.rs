//! The processor that follows each vehicle, and tells the windows how far each feed has come in
//! its partition.
//!
//! Whether a sample is late or ahead is decided here, before the repartition, where the order of
//! records is fixed. So the same input always gives the same speeds.

use std::collections::BTreeMap;
use std::time::Duration;

use kstreams::Result;
use kstreams::prelude::*;
use rtd_model::{BusPositionSpeed, Progress, VehicleEvent, VehicleState, keyed};
use rtd_timetable::{Placement, Sighting};

use super::clock::{Activity, Clock, Step};
use super::operations;
use super::settings::millis;
use super::speeds::Totals;
use super::vehicle::{Route, Vehicle};
use super::windows::{Content, Message, Notice};
use crate::StreamSettings;
use crate::counts::{count, count_dropped};
use crate::enrich::Observed;
use crate::feeds::{FeedRules, as_key, from_key};
use crate::stored::Versioned;

const COUNTED: &str = "sample-counted";
const LATE: &str = "sample-late";
const AHEAD: &str = "sample-ahead";
const LAYOVER: &str = "sample-layover";
/// Every record with a leg ends in one of these counters, each with its label in the metrics.
pub(crate) const SAMPLE_OUTCOMES: [(&str, &str); 4] =
    [(COUNTED, "counted"), (LATE, "late"), (AHEAD, "ahead"), (LAYOVER, "layover")];

/// How often silent vehicles are looked for, on the partition's clock.
const SWEEP_PERIOD: i64 = 30_000;
const IDLE_CHECK: Duration = Duration::from_secs(1);
/// The key of a clock, followed by `:` and its feed's name if that has one.
const CLOCK: &str = "clock";

#[derive(Clone)]
pub(super) enum Finding {
    Event(VehicleEvent),
    /// `None` when the vehicle is forgotten.
    Latest(Option<Box<VehicleState>>),
    /// A notice has no cell or route.
    ForCells((Option<i64>, Message)),
    ForRoutes((Option<Route>, Message)),
    ForOperations(operations::Message),
}

pub(super) fn vehicle_store() -> Store<String, Vehicle> {
    Store::persistent("vehicleStore", Utf8, Versioned::new())
}

pub(super) struct Tracker {
    rules: FeedRules,
    vehicles: KeyValueStore<String, Vehicle>,
    clocks: KeyValueStore<String, Clock>,
    /// The feed in hand, and a copy of its clock.
    feed: String,
    clock: Clock,
    is_loaded: bool,
    /// The feeds that have neither ended nor gone idle.
    running: BTreeMap<String, Running>,
}

struct Running {
    /// On the wall clock.
    idle_at: i64,
    /// What this processor last told the windows.
    notice: Option<Notice>,
}

type Out<'a> = Context<'a, String, Finding>;

impl Tracker {
    pub fn new(
        setup: &mut Setup<'_>,
        rules: &FeedRules,
        vehicles: &Store<String, Vehicle>,
        clock: &Store<String, Clock>,
    ) -> Self {
        setup.schedule(IDLE_CHECK, PunctuationType::WallClock);
        Self {
            rules: rules.clone(),
            vehicles: setup.store(vehicles),
            clocks: setup.store(clock),
            feed: String::new(),
            clock: Clock::default(),
            is_loaded: false,
            running: BTreeMap::new(),
        }
    }

    fn settings(&self) -> &StreamSettings {
        self.rules.of(&self.feed)
    }

    fn load(&mut self, context: &Out<'_>) -> Result<()> {
        if std::mem::replace(&mut self.is_loaded, true) {
            return Ok(());
        }
        for entry in self.clocks.prefix(format!("{CLOCK}:")) {
            let (key, clock) = entry?;
            (self.feed, self.clock) = (key[CLOCK.len() + 1..].to_owned(), clock);
            self.expect_more(context, None);
        }
        (self.feed, self.clock) =
            (String::new(), self.clocks.get(&clock_key(""))?.unwrap_or_default());
        self.expect_more(context, None);
        Ok(())
    }

    fn turn_to(&mut self, feed: &str) -> Result<()> {
        if feed != self.feed {
            self.clock = self.clocks.get(&clock_key(feed))?.unwrap_or_default();
            feed.clone_into(&mut self.feed);
        }
        Ok(())
    }

    /// Starts the wait after which the feed in hand is idle. Gives what the windows were told before.
    fn expect_more(&mut self, context: &Out<'_>, notice: Option<Notice>) -> Option<Notice> {
        if self.clock.activity != Activity::Running {
            return self.running.remove(&self.feed)?.notice;
        }
        let settings = &self.settings().analytics;
        // A live producer's windows are not due before this.
        let due = millis(settings.speed_window) + millis(settings.speed_grace);
        let patience =
            millis(settings.idle_timeout).max(if self.clock.is_live() { due } else { 0 });
        let running = Running { idle_at: context.wall_clock() + patience, notice };
        self.running.insert(self.feed.clone(), running)?.notice
    }

    fn advance(&mut self, context: &mut Out<'_>, step: Step) -> Result<()> {
        if step.break_until.is_some() {
            self.sweep(context, self.clock.now)?;
        }
        self.clock.advance(step);
        let period_start = self.clock.now - self.clock.now % SWEEP_PERIOD;
        if period_start > self.clock.swept {
            self.sweep(context, period_start)?;
        }
        Ok(())
    }

    fn sweep(&mut self, context: &mut Out<'_>, now: i64) -> Result<()> {
        self.clock.swept = now;
        let feed = from_key(&self.feed).map(str::to_owned);
        for entry in self.vehicles.prefix(keyed(feed.as_deref(), "")) {
            let (id, vehicle) = entry?;
            if vehicle.last().feed == feed {
                self.review(context, &id, vehicle, now)?;
            }
        }
        Ok(())
    }

    /// Notices a silence, and forgets a vehicle that is long gone.
    fn review(
        &mut self,
        context: &mut Out<'_>,
        id: &String,
        mut vehicle: Vehicle,
        now: i64,
    ) -> Result<Option<Vehicle>> {
        let (settings, published) = (&self.settings().analytics, self.clock.published);
        if vehicle.falls_silent(now, settings) {
            self.save(context, id.clone(), &vehicle, published)?;
        }
        if vehicle.heard_at >= self.clock.watched_since
            && let Some(event) = vehicle.silence_alarm(now, &self.settings().analytics)
        {
            self.vehicles.put(id, &vehicle)?;
            context.forward(Record::new(id.clone(), Finding::Event(event), published))?;
        }
        if now - vehicle.heard_at <= millis(self.settings().limits.forget_after) {
            return Ok(Some(vehicle));
        }
        self.vehicles.delete(id)?;
        context.forward(Record::new(id.clone(), Finding::Latest(None), published))?;
        Ok(None)
    }

    fn save(
        &mut self,
        context: &mut Out<'_>,
        id: String,
        vehicle: &Vehicle,
        published: i64,
    ) -> Result<()> {
        self.vehicles.put(&id, vehicle)?;
        context.forward(Record::new(id, Finding::Latest(Some(vehicle.state().into())), published))
    }

    fn follow(
        &mut self,
        context: &mut Out<'_>,
        record: Record<String, BusPositionSpeed>,
        placement: Option<Placement>,
        is_believed: bool,
    ) -> Result<()> {
        let Record { key: id, value: report, timestamp: published, .. } = record;
        let phase = placement.as_ref().map(|placement| placement.phase);
        self.sight(context, &report, placement, published)?;
        let now = self.clock.now;
        let heard_at = match self.clock.follows_feed {
            true => now,
            false => now.max(report.timestamp.min(published)),
        };
        // Reviewed first, so that its events do not depend on when the last sweep was.
        let known = self.vehicles.get(&id)?.map(|vehicle| self.review(context, &id, vehicle, now));
        let mut vehicle = match known.transpose()?.flatten() {
            None => Vehicle::new(report, phase, heard_at),
            Some(mut vehicle) => {
                if let Some(event) =
                    vehicle.report(report, phase, heard_at, &self.settings().analytics)
                {
                    context.forward(Record::new(id.clone(), Finding::Event(event), published))?;
                }
                vehicle
            }
        };
        self.sample(context, &mut vehicle, published, is_believed)?;
        self.save(context, id, &vehicle, published)
    }

    fn sight(
        &self,
        context: &mut Out<'_>,
        report: &BusPositionSpeed,
        placement: Option<Placement>,
        published: i64,
    ) -> Result<()> {
        if report.matching.is_none() {
            return Ok(());
        }
        let (vehicle_id, label) = (report.id.clone(), report.label.clone());
        let sighting = Sighting {
            vehicle_id,
            label,
            time: report.timestamp,
            location: report.location,
            placement,
        };
        let message = operations::Message::Sighting(self.clock.serial, sighting);
        context.forward(Record::new(self.feed.clone(), Finding::ForOperations(message), published))
    }

    /// Says that all of this partition's sightings of a step have been sent.
    fn pass(
        &self,
        context: &mut Out<'_>,
        progress: Progress,
        versions: Option<String>,
        published: i64,
    ) -> Result<()> {
        let Progress { serial, is_end, unbroken_since, has_seen_break, .. } = progress;
        let time = self.clock.time_of(progress, published);
        let break_until = if has_seen_break { unbroken_since.min(time) } else { 0 };
        let step = operations::Step { serial, time, break_until, is_end, versions };
        let message = operations::Message::Passed(context.task_id().partition, step);
        context.forward(Record::new(self.feed.clone(), Finding::ForOperations(message), published))
    }

    fn sample(
        &self,
        context: &mut Out<'_>,
        vehicle: &mut Vehicle,
        published: i64,
        is_believed: bool,
    ) -> Result<()> {
        let (settings, report) = (&self.settings().analytics, vehicle.last());
        let (Some(meters), Some(seconds), Some(cell)) =
            (report.meters, report.seconds, report.location.cell(settings.cell_resolution))
        else {
            return Ok(());
        };
        if report.layover == Some(true) {
            count(context, LAYOVER, &self.feed);
            return Ok(());
        }
        let (time, window) = (report.timestamp, settings.window_of(report.timestamp));
        let has_closed = window.end <= settings.closed_until(self.clock.now);
        if !is_believed || has_closed {
            count_dropped(context, if has_closed { LATE } else { AHEAD }, &self.feed);
            return Ok(());
        }
        count(context, COUNTED, &self.feed);

        let (cell, route) =
            (u64::from(cell) as i64, report.route_id.clone().map(|id| (id, report.direction_id)));
        let (is_new_in_cell, is_new_on_route) =
            vehicle.visits.enter(window.start, cell, route.as_ref());
        let sample = |is_new| {
            self.message(Content::Sample(Totals::sample(meters, seconds, is_new, published)))
        };
        let by_route =
            route.map(|route| Finding::ForRoutes((Some(route), sample(is_new_on_route))));
        let by_cell = Finding::ForCells((Some(cell), sample(is_new_in_cell)));
        let mut samples = by_route.into_iter().chain([by_cell]);
        samples.try_for_each(|sample| context.forward(Record::new(String::new(), sample, time)))
    }

    fn message(&self, content: Content) -> Message {
        Message { feed: self.feed.clone(), content }
    }

    /// Stores the clock, and tells the windows if that is news to them.
    fn announce(&mut self, context: &mut Out<'_>) -> Result<()> {
        self.clocks.put(&clock_key(&self.feed), &self.clock)?;
        let Clock { now, published, activity, follows_feed, .. } = self.clock;
        let notice = Notice {
            partition: context.task_id().partition,
            closed_until: self.settings().analytics.closed_until(now),
            activity,
            follows_feed,
            published,
        };
        let last = self.expect_more(context, Some(notice));
        if last.is_some_and(|last| Notice { published, ..last } == notice) {
            return Ok(());
        }
        let message = || self.message(Content::Notice(notice));
        [Finding::ForCells((None, message())), Finding::ForRoutes((None, message()))]
            .into_iter()
            .try_for_each(|finding| context.forward(Record::new(String::new(), finding, published)))
    }
}

fn clock_key(feed: &str) -> String {
    from_key(feed).map_or(CLOCK.to_owned(), |feed| format!("{CLOCK}:{feed}"))
}

impl Processor<String, Observed, String, Finding> for Tracker {
    fn process(&mut self, context: &mut Out<'_>, record: Record<String, Observed>) -> Result<()> {
        self.load(context)?;
        let Record { key, value, timestamp: published, .. } = record;
        self.turn_to(match &value {
            Observed::Report(report, _) => as_key(report.feed.as_deref()),
            _ => &key,
        })?;
        match value {
            Observed::Report(report, placement) if self.clock.covers(published) => {
                return self.follow(context, Record::new(key, report, published), placement, true);
            }
            Observed::Report(report, placement) => {
                let (step, is_believed) = self.clock.observe(&key, report.timestamp, published);
                self.advance(context, step)?;
                // Before the sample, so that no window takes this partition for idle any more.
                self.announce(context)?;
                return self.follow(
                    context,
                    Record::new(key, report, published),
                    placement,
                    is_believed,
                );
            }
            Observed::Opening(progress) => {
                let step = self.clock.hear(progress, published);
                self.advance(context, step)?;
                self.clock.open_snapshot(progress.serial);
            }
            Observed::Closing(progress, versions) => {
                self.clock.close_snapshot(progress.serial);
                self.pass(context, progress, Some(versions), published)?;
            }
            Observed::Mark(mark) if mark.progress.format != Progress::FORMAT => {
                return context.dead_letter("undecodable", "the progress is of a later release");
            }
            Observed::Mark(mark) => self.clock.hold(&mark, context.task_id().partition as usize),
        }
        while let Some(progress) = self.clock.release() {
            let step = self.clock.hear(progress, published);
            self.advance(context, step)?;
            self.pass(context, progress, None, published)?;
        }
        self.announce(context)
    }

    /// Another producer does not say when it has ended, or that a partition gets no reports.
    fn punctuate(&mut self, context: &mut Out<'_>, tick: Punctuation) -> Result<()> {
        self.load(context)?;
        let quiet = self
            .running
            .iter()
            .filter(|(_, it)| it.idle_at <= tick.timestamp && context.is_caught_up());
        for feed in Vec::from_iter(quiet.map(|(feed, _)| feed.clone())) {
            self.turn_to(&feed)?;
            self.clock.activity = Activity::Idle;
            self.announce(context)?;
        }
        Ok(())
    }
}
