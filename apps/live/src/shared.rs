//! What the gateway's threads and connections share, and the work that is done on it by the clock.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::SyncSender;

use kstreams::now_millis;
use parking_lot::Mutex;
use rtd_service::{Health, Monitor};
use serde::Serialize;

use crate::fleet::{Feed, FeedStatus, Fleet, Summary};
use crate::hub::{Change, Hub};
use crate::metrics::Metrics;
use crate::predictions::Predictions;
use crate::publisher::{Publisher, names};
use crate::server::Policy;
use crate::store::Store;
use crate::wire::{Envelope, Operation, Payload};
use crate::{LiveSettings, Sources};

pub type FeedCheck = Box<dyn Fn() -> Health + Send>;

/// Failing health checks, with their details.
type Problems = BTreeMap<String, String>;

/// No two of `fleet`, `hub` and `predictions` are locked together.
pub(crate) struct Shared {
    pub fleet: Mutex<Fleet>,
    pub hub: Mutex<Hub>,
    pub predictions: Mutex<Predictions>,
    /// Until they are restored from Kafka, an answer would lack trips that are running.
    pub awaits_predictions: AtomicBool,
    pub publisher: Publisher,
    pub news: SyncSender<()>,
    /// Of the feeds that this process polls.
    pub feed_checks: Mutex<BTreeMap<String, FeedCheck>>,
    pub store: Store,
    pub policy: Policy,
    pub settings: LiveSettings,
    pub sources: Sources,
    pub tiles: Option<String>,
    pub metrics: Metrics,
    pub monitor: Monitor,
}

/// The one object of `rtd/status`. It is also the heartbeat by which a page notices a dead link.
#[derive(Serialize)]
struct Status {
    now: i64,
    #[serde(flatten)]
    fleet: Summary,
    problems: Problems,
}

/// An object of `rtd/feeds`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FeedListing {
    #[serde(flatten)]
    status: FeedStatus,
    time_zone: Option<String>,
    early_seconds: f64,
    late_seconds: f64,
    problems: Problems,
}

impl Shared {
    /// Has [`Self::send_news`] called soon.
    pub fn wake(&self) {
        // A full queue means that it will be.
        let _ = self.news.try_send(());
    }

    /// Sends what clients wait for. Returns the pipeline's channels that they follow.
    pub fn send_news(&self) -> Vec<Arc<str>> {
        let followed = {
            let mut hub = self.hub.lock();
            hub.announce_members();
            hub.followed()
        };
        self.publisher.send_reports(&followed, &self.fleet, &self.hub, now_millis());
        followed
    }

    pub fn tick(&self) {
        let now = now_millis();
        let mut fleet = self.fleet.lock();
        fleet.tick(now);
        self.metrics.count_vehicles(&fleet);
        drop(fleet);
        for name in self.send_news().iter().filter(|name| !names::is_of_vehicles(name)) {
            self.update(name);
        }

        let mut hub = self.hub.lock();
        hub.drop_idle_channels();
        hub.end_abandoned_channels(now);
        let outboxes = hub.outboxes();
        drop(hub);
        self.metrics.connections.set(outboxes.len() as i64);
        let longest = outboxes.iter().map(|(_, outbox)| outbox.len()).max();
        self.metrics.longest_queue.set(longest.unwrap_or(0) as i64);
    }

    /// The pipeline's channels that `request` looks at. They must be brought up to date first,
    /// unless they are followed, and so are anyway.
    pub fn looked_at<'a>(&self, request: &'a Envelope) -> Vec<&'a str> {
        use Operation::*;
        let name = match request.kind() {
            Some(ChannelOpen(it)) => &it.name,
            Some(ChannelCache(it)) => &it.name,
            Some(ChannelHistory(it)) => &it.name,
            Some(GroupAddChannel(it)) => &it.channel,
            Some(FindChannels(_)) => return names::UPDATED.into(),
            _ => return Vec::new(),
        };
        let is_stale = names::is_updated(name) && !self.hub.lock().is_followed(name);
        if is_stale { vec![name] } else { Vec::new() }
    }

    /// Brings the pipeline's channel `name` up to date. One of vehicles stands for all of them.
    pub fn update(&self, name: &str) {
        let (Self { publisher, fleet, hub, .. }, now) = (self, now_millis());
        match name {
            names::CELLS => publisher.update_cells(fleet, hub, now),
            names::FEEDS => {
                let payload = |it: &FeedListing| {
                    Payload::json(it.status.name.as_deref().unwrap_or_default(), it)
                };
                publisher.update_feeds(
                    || self.list_feeds().iter().map(payload).collect(),
                    hub,
                    now,
                );
            }
            names::STATUS => {
                let problems = self.problems(self.health());
                let status = Status { now, problems, fleet: fleet.lock().summary() };
                hub.lock().publish(name, [Change::Put(Payload::json("status", &status))], now);
            }
            _ if names::is_of_vehicles(name) => publisher.update_vehicles(fleet, hub, now),
            _ => {}
        }
    }

    pub fn list_feeds(&self) -> Vec<FeedListing> {
        let (now, of_process) = (now_millis(), self.health());
        let statuses: Vec<_> = self.fleet.lock().listed().map(|feed| feed.status(now)).collect();
        let listing = |status: FeedStatus| {
            let mut checks = of_process.clone();
            let own =
                status.name.as_ref().and_then(|name| Some(self.feed_checks.lock().get(name)?()));
            checks.extend(own.map(|health| ("feed".into(), health)));
            let time_zone = status.timetable.as_deref().and_then(|it| self.sources.time_zone(it));
            let on_time = self.sources.on_time.of(status.name.as_deref());
            FeedListing {
                status,
                time_zone,
                early_seconds: on_time.on_time_early.as_secs_f64(),
                late_seconds: on_time.on_time_late.as_secs_f64(),
                problems: self.problems(checks),
            }
        };
        statuses.into_iter().map(listing).collect()
    }

    /// The process's checks. After its replays have ended, a job that has stopped is no problem.
    fn health(&self) -> BTreeMap<String, Health> {
        let is_over = |feed: &Feed| feed.is_expected && feed.clock.is_over();
        let all_are_over = self.fleet.lock().listed().map(is_over).reduce(|a, b| a && b);
        if all_are_over == Some(true) { BTreeMap::new() } else { self.monitor.health() }
    }

    fn problems(&self, checks: BTreeMap<String, Health>) -> Problems {
        let failing = checks.into_iter().filter(|(_, health)| !health.healthy);
        // Details name hosts and paths, which are the operator's business.
        let detail = |it: Health| if self.policy.is_local() { it.detail } else { "".into() };
        failing.map(|(name, health)| (name, detail(health))).collect()
    }

    pub fn save(&self) -> std::io::Result<()> {
        let saved = self.store.save(&self.hub).and(self.store.save_alarms(&self.fleet));
        let health = match &saved {
            Ok(()) => Health::ok("saved"),
            Err(error) => Health::failing(format!("cannot save: {error}")),
        };
        self.monitor.add_check("live-channels", move || health.clone());
        saved
    }
}
