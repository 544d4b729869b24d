//! The processor that follows each vehicle, and tells the windows how far each feed has come in
//! its partition.
//!
//! Whether a sample is late or ahead is decided here, before the repartition, where the order of
//! records is fixed. So the same input always gives the same speeds.

mod heard;
mod sending;

use std::collections::BTreeMap;
use std::time::Duration;

use kstreams::Result;
use kstreams::prelude::*;
use rtd_model::{BusPositionSpeed, Progress, VehicleEvent, VehicleState, keyed};
use rtd_timetable::Placement;

use self::heard::Heard;
pub(crate) use self::sending::SAMPLE_OUTCOMES;
use super::clock::{Activity, Clock, Step};
use super::operations;
use super::settings::millis;
use super::vehicle::{Route, Vehicle};
use super::windows::{Message, Notice};
use crate::StreamSettings;
use crate::enrich::Observed;
use crate::feeds::{FeedRules, as_key, from_key, is_same};
use crate::stored::Versioned;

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
    heard: Heard,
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
            heard: Heard::default(),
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
        if !is_same(feed, &self.feed) {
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
        let StreamSettings { analytics, limits, .. } = self.settings();
        let quiet_since = now - millis(analytics.silent_after.min(limits.forget_after));
        if let Some(quiet) = self.heard.before(&self.feed, quiet_since) {
            for id in quiet {
                if let Some(vehicle) = self.vehicles.get(&id)? {
                    self.review(context, &id, vehicle, now)?;
                }
            }
            return Ok(());
        }
        let feed = from_key(&self.feed).map(str::to_owned);
        self.heard.begin(&self.feed);
        for entry in self.vehicles.prefix(keyed(feed.as_deref(), "")) {
            let (id, vehicle) = entry?;
            if vehicle.last().feed == feed {
                self.heard.note(&self.feed, &id, vehicle.heard_at);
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
            self.save(context, id.clone(), vehicle.clone(), published)?;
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
        self.heard.forget(&self.feed, id);
        context.forward(Record::new(id.clone(), Finding::Latest(None), published))?;
        Ok(None)
    }

    fn save(
        &mut self,
        context: &mut Out<'_>,
        id: String,
        vehicle: Vehicle,
        published: i64,
    ) -> Result<()> {
        self.vehicles.put(&id, &vehicle)?;
        context.forward(Record::new(
            id,
            Finding::Latest(Some(vehicle.into_state().into())),
            published,
        ))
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
        self.heard.note(&self.feed, &id, heard_at);
        self.save(context, id, vehicle, published)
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
