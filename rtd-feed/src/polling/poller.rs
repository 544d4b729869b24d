//! One feed's own thread: it polls on the feed's schedule, into the feed's backlog.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rtd_service::Shutdown;

use super::Feed;
use super::backlog::{Backlog, Backlogs, WhenBehind};
use super::schedule::Schedule;
use super::standstill::Standstill;
use super::status::Status;
use crate::timetable::{Supplier, Supply};
use crate::{FeedSettings, Sequence, Snapshot};

const CONGESTION_CHECK: Duration = Duration::from_millis(100);

pub(super) struct Poller {
    pub feed: Feed,
    pub status: Arc<Status>,
    schedule: Schedule,
    sequence: Sequence,
    backlog: Backlog,
    /// `None` for a replay.
    standstill: Option<Standstill>,
    supply: Option<Arc<Supply>>,
}

impl Poller {
    /// Nothing is polled yet. `feeds` is how many the process has.
    pub fn open(
        name: Option<String>,
        settings: &FeedSettings,
        status: &Arc<Status>,
        backlogs: &Arc<Backlogs>,
        feeds: usize,
    ) -> anyhow::Result<Self> {
        let schedule = Schedule::new(settings)?;
        let (when_behind, frozen_after) = match schedule.is_replay() {
            true => (WhenBehind::Wait, None),
            false => {
                (WhenBehind::DropOldest(settings.backlog(feeds)), Some(settings.feed_frozen_after))
            }
        };
        status.opened(frozen_after);
        Ok(Self {
            sequence: Sequence::of_feed(name.as_deref()),
            feed: Feed {
                name,
                description: schedule.description.clone(),
                is_replay: schedule.is_replay(),
                length: Arc::default(),
                interval: schedule.interval,
                is_simulated: settings.simulation.simulate,
                timetable: None,
                lead_in: 0,
            },
            status: status.clone(),
            schedule,
            supply: None,
            standstill: frozen_after.map(|after| Standstill::new(after, Instant::now())),
            // Last, so that a feed that cannot be opened takes no number.
            backlog: backlogs.add(when_behind),
        })
    }

    pub fn supplied_by(mut self, supplier: Option<&Supplier>) -> Self {
        self.feed.timetable = supplier.map(|supplier| supplier.origin.description());
        self.supply = supplier.map(|supplier| supplier.supply.clone());
        self
    }

    pub fn start_simulation_early(&mut self) {
        self.feed.lead_in = self.schedule.lead_in(self.supply.is_some());
    }

    /// Waits for the timetable, and then makes a simulation's past.
    fn begin(&mut self, stop: &Shutdown) {
        if let Some(supply) = &self.supply {
            supply.await_start(self.feed.is_replay || self.feed.lead_in > 0, stop);
        }
        let now = kstreams::now_millis();
        for polls_ago in (1..=self.feed.lead_in).rev().take_while(|_| !stop.is_requested()) {
            self.accept(self.schedule.simulated_before(now, polls_ago));
        }
    }

    /// Polls from `delay` on. Returns the number of failed polls.
    pub fn run(mut self, delay: Duration, is_congested: &dyn Fn() -> bool, stop: &Shutdown) -> u64 {
        self.begin(stop);
        let (mut pause, mut failures) = (delay, 0);
        if let Some(length) = self.schedule.polls_left() {
            self.feed.length.get_or_init(|| length);
        }
        while stop.sleep(pause) {
            if self.feed.is_replay && is_congested() {
                pause = CONGESTION_CHECK;
                continue;
            }
            let started = Instant::now();
            let Some(poll) = self.schedule.poll() else { break };
            let time = poll.as_ref().ok().and_then(|snapshot| snapshot.as_ref()?.time);
            let failure = poll.map(|snapshot| self.accept(snapshot)).err();
            if let Some(error) = &failure {
                self.status.poll_failed(format!("{}: {error}", self.schedule.polled()));
                failures += 1;
            }
            let is_over = self.schedule.polls_left() == Some(0);
            if is_over || self.standstill.as_mut().is_some_and(|it| it.begins(time, Instant::now()))
            {
                self.push(Snapshot::end().of_feed(self.feed.name.as_deref()));
            }
            if is_over {
                break;
            }
            pause = self.schedule.pause(failure.as_ref(), started.elapsed());
        }
        failures
    }

    /// `None` is "not modified".
    fn accept(&mut self, mut snapshot: Option<Snapshot>) {
        if let Some(snapshot) = &mut snapshot {
            self.sequence.admit(snapshot);
            self.supply.iter().for_each(|supply| supply.stamp(snapshot));
        }
        self.status.polled(snapshot.as_ref(), &self.schedule.polled());
        snapshot.into_iter().for_each(|snapshot| self.push(snapshot));
    }

    fn push(&self, snapshot: Snapshot) {
        self.status.dropped(self.backlog.push(snapshot));
        self.status.backlog.set(self.backlog.positions() as i64);
    }
}

impl Drop for Poller {
    /// The other feeds go on after a panic, so this one must not keep its last health.
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.status.give_up("the polling thread panicked".into());
        }
    }
}
