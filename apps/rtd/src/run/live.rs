//! The live map as a stage of `rtd run`.

use std::io::{IsTerminal, Write, stdin, stdout};

use kstreams::RawRecord;
use kstreams::kafka::Connection;
use rtd_feed::{Feeds, Snapshot};
use rtd_live::{Gateway, Sources};
use rtd_service::{Monitor, Shutdown};
use rtd_stream::VehicleQueries;

use super::Settings;
use super::stages::Stages;

pub(super) struct Map {
    gateway: Gateway,
    feeds: Vec<Option<String>>,
    is_embedded: bool,
    has_analytics: bool,
}

/// Starts the map, unless it is turned off. On Kafka it reads for itself, to restore the fleet.
pub(super) fn start(
    settings: &Settings,
    feeds: &Feeds,
    kafka: Option<&Connection>,
    sources: Sources,
    monitor: &Monitor,
    shutdown: &Shutdown,
    stages: &mut Stages,
) -> anyhow::Result<Option<Map>> {
    if settings.no_live {
        return Ok(None);
    }
    let mut gateway = Gateway::start(&settings.live, &settings.application, sources, monitor)?;
    for (feed, check) in feeds.iter().zip(feeds.health().checks()) {
        gateway.expect_feed(feed.name.as_deref(), feed.is_replay, check);
    }
    match kafka {
        Some(connection) => gateway.follow(&settings.topics, connection, shutdown)?,
        None => {
            let mut intake = gateway.intake(&settings.topics);
            stages.add("live", move |batch: &[RawRecord]| Ok(intake.accept(batch)?))?;
        }
    }
    let feeds = feeds.iter().map(|feed| feed.name.clone()).collect();
    let has_analytics = settings.stream.analytics.is_enabled;
    Ok(Some(Map { gateway, feeds, is_embedded: kafka.is_none(), has_analytics }))
}

impl Map {
    pub fn url(&self) -> String {
        self.gateway.url()
    }

    /// Shows the vehicles that the embedded job remembers, since it will not repeat their reports.
    pub fn resume(&self, job: &VehicleQueries) -> anyhow::Result<()> {
        if !(self.is_embedded && self.has_analytics) {
            return Ok(());
        }
        let vehicles = job.last_reports().unwrap_or_else(|error| {
            tracing::warn!("the map starts without the vehicles from before: {error}");
            Vec::new()
        });
        self.gateway.resume(&vehicles)
    }

    pub fn published(&self, snapshot: &Snapshot) {
        let feed = snapshot.feed.as_deref();
        if let Some(version) = snapshot.timetables.first() {
            self.gateway.offer_timetable(feed, version);
        }
        // The others may go on for months. A lone replay ends when the job has finished with it.
        if snapshot.is_end && self.feeds.len() > 1 {
            self.gateway.end_replay(feed);
        }
    }

    /// After a replay that ran to its end, a person at a terminal can go on using the map.
    pub fn close(self, has_run_through: bool, shutdown: &Shutdown) -> anyhow::Result<()> {
        if has_run_through && !shutdown.is_requested() {
            self.feeds.iter().for_each(|feed| self.gateway.end_replay(feed.as_deref()));
            if stdin().is_terminal() && stdout().is_terminal() {
                let url = self.url();
                writeln!(
                    stdout(),
                    "\nThe replay has ended. The map stays at {url} until you press Ctrl-C."
                )?;
                shutdown.wait();
            }
        }
        self.gateway.close()
    }
}
