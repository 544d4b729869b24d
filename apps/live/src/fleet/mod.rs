//! What the map knows, feed by feed: vehicles, alarms and the timetable's recent results. It is
//! pure, and given the time.
//!
//! Taking a record only stores it. Messages, cells and answers are made when somebody asks.

mod alarms;
mod cells;
mod clock;
mod feed;
pub mod results;
#[cfg(test)]
pub mod tests;
mod vehicle;

use std::collections::BTreeMap;

use h3o::Resolution;
use rtd_model::{BusPositionSpeed, MAX_TEXT_BYTES, VehicleEvent, is_feed_name};
use serde::Serialize;

use crate::limits;
pub use cells::{Cell, CellFinder};
pub use clock::State;
pub use feed::{Feed, FeedStatus};
use results::Results;
pub use vehicle::{Leg, Vehicle};

/// Results are not dropped for room while they are younger than this.
const SHORTEST_HORIZON_MILLIS: i64 = 300_000;

/// What became of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Shown,
    Repeated,
    Expired,
    Invalid,
    Full,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Shown => "shown",
            Self::Repeated => "repeated",
            Self::Expired => "expired",
            Self::Invalid => "invalid",
            Self::Full => "fleet_full",
        }
    }

    fn of_news(is_news: bool) -> Self {
        if is_news { Self::Shown } else { Self::Repeated }
    }
}

/// The part of the `rtd/status` object that describes all feeds together.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub vehicles: usize,
    simulated: usize,
    last_published: Option<i64>,
    newest_report: Option<i64>,
    window_seconds: i64,
}

/// How much all feeds hold together.
#[derive(Clone, Copy, Default)]
struct Load {
    vehicles: usize,
    alarms: usize,
    results: usize,
}

pub struct Fleet {
    /// By name, which is empty for the feed without one.
    feeds: BTreeMap<String, Feed>,
    load: Load,
    window: i64,
    cell_resolution: Resolution,
}

impl Fleet {
    pub fn new(window_millis: i64, cell_resolution: Resolution) -> Self {
        Self {
            feeds: BTreeMap::new(),
            load: Load::default(),
            window: window_millis,
            cell_resolution,
        }
    }

    pub fn feeds(&self) -> impl Iterator<Item = &Feed> {
        self.feeds.values()
    }

    /// Old events or results alone do not put a feed on the map.
    pub fn listed(&self) -> impl Iterator<Item = &Feed> {
        self.feeds().filter(|feed| feed.is_expected || feed.clock.time().is_some())
    }

    pub fn feeds_mut(&mut self) -> impl Iterator<Item = &mut Feed> {
        self.feeds.values_mut()
    }

    pub fn feed(&mut self, name: Option<&str>) -> Option<&mut Feed> {
        self.feeds.get_mut(name.unwrap_or_default())
    }

    /// The feed `name`, which is added if it is new.
    pub fn expect_feed(&mut self, name: Option<&str>) -> Result<&mut Feed, Outcome> {
        if !name.is_none_or(is_feed_name) {
            return Err(Outcome::Invalid);
        }
        let key = name.unwrap_or_default();
        if self.feeds.len() < limits::FEEDS && !self.feeds.contains_key(key) {
            self.feeds.insert(key.into(), Feed::new(name, self.window, self.cell_resolution));
        }
        self.feeds.get_mut(key).ok_or(Outcome::Full)
    }

    pub fn report(&mut self, report: &BusPositionSpeed, published: i64, now: i64) -> Outcome {
        self.show(report, published, now, |feed| feed.observe(report.timestamp, published, now))
    }

    /// Shows a report from before a restart.
    pub fn restore(&mut self, report: &BusPositionSpeed, now: i64) -> Outcome {
        self.show(report, now, now, |feed| feed.clock.restore(report.timestamp, now))
    }

    fn show(
        &mut self,
        report: &BusPositionSpeed,
        published: i64,
        now: i64,
        set_clock: impl FnOnce(&mut Feed),
    ) -> Outcome {
        if !is_valid(report) {
            return Outcome::Invalid;
        }
        self.change(report.feed.as_deref(), |feed, load| {
            set_clock(feed);
            feed.show(report, published, now, load.vehicles)
        })
    }

    pub fn add_event(&mut self, event: VehicleEvent) -> Outcome {
        let texts = [&event.label, &event.route_id, &event.trip_id, &event.stop_id];
        if !(event.location.is_valid() && are_short(texts.into_iter().flatten().chain([&event.id])))
        {
            return Outcome::Invalid;
        }
        self.change(event.feed.clone().as_deref(), |feed, load| {
            match load.alarms < 2 * limits::VEHICLES {
                true => Outcome::of_news(feed.alarms.add(event)),
                false => Outcome::Full,
            }
        })
    }

    /// `add` says whether its row was new. Room is made by the next tick.
    pub fn add_result(
        &mut self,
        feed: Option<&str>,
        add: impl FnOnce(&mut Results) -> bool,
    ) -> Outcome {
        self.change(feed, |feed, load| {
            if load.results >= 2 * limits::RESULTS {
                return Outcome::Full;
            }
            feed.revision += 1;
            Outcome::of_news(add(&mut feed.results))
        })
    }

    fn change(
        &mut self,
        feed: Option<&str>,
        change: impl FnOnce(&mut Feed, Load) -> Outcome,
    ) -> Outcome {
        let load = self.load;
        let feed = match self.expect_feed(feed) {
            Ok(feed) => feed,
            Err(outcome) => return outcome,
        };
        let before = Load::of(feed);
        let outcome = change(feed, load);
        self.load = load.exchange(before, Load::of(feed));
        outcome
    }

    /// Drops what has expired. With too many results, every feed keeps a shorter past.
    pub fn tick(&mut self, now: i64) {
        let mut horizon = limits::HORIZON_MILLIS;
        loop {
            for feed in self.feeds.values_mut() {
                let before = Load::of(feed);
                feed.expire(now, horizon);
                self.load = self.load.exchange(before, Load::of(feed));
            }
            horizon = horizon * 7 / 8;
            if self.load.results <= limits::RESULTS || horizon < SHORTEST_HORIZON_MILLIS {
                return;
            }
        }
    }

    pub fn summary(&self) -> Summary {
        let clocks = || self.feeds().map(|feed| &feed.clock);
        Summary {
            vehicles: self.load.vehicles,
            simulated: self.feeds().map(Feed::simulated).sum(),
            last_published: clocks().filter_map(|clock| clock.published()).max(),
            newest_report: clocks().filter_map(|clock| clock.time()).max(),
            window_seconds: self.window / 1000,
        }
    }
}

impl Load {
    fn of(feed: &Feed) -> Self {
        Self {
            vehicles: feed.vehicles.len(),
            alarms: feed.alarms.len(),
            results: feed.results.len(),
        }
    }

    fn exchange(self, old: Self, new: Self) -> Self {
        Self {
            vehicles: self.vehicles - old.vehicles + new.vehicles,
            alarms: self.alarms - old.alarms + new.alarms,
            results: self.results - old.results + new.results,
        }
    }
}

/// Other producers than ours may write the topic.
fn is_valid(it: &BusPositionSpeed) -> bool {
    let ids = [&it.label, &it.route_id, &it.trip_id, &it.stop_id, &it.next_stop_id, &it.timetable];
    let names = [&it.route_name, &it.headsign, &it.start_date, &it.start_time, &it.service_date];
    let words = [&it.current_status, &it.schedule_relationship, &it.occupancy_status];
    let texts = ids.into_iter().chain(names).chain(words).flatten().chain([&it.id, &it.h3]);
    it.location.is_valid() && are_short(texts)
}

pub fn are_short<'a>(texts: impl IntoIterator<Item = &'a String>) -> bool {
    texts.into_iter().all(|text| text.len() <= MAX_TEXT_BYTES)
}

pub fn round(number: f64, decimals: i32) -> f64 {
    let scale = 10_f64.powi(decimals);
    (number * scale).round() / scale
}
