//! The running gateway: its threads, their start and end, and what its process tells it.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use kstreams::kafka::Connection;
use kstreams::now_millis;
use parking_lot::Mutex;
use rtd_model::BusPositionSpeed;
use rtd_service::{ApplicationSettings, Health, Monitor, Shutdown, TopicSettings};

use crate::fleet::{Feed, Fleet, State};
use crate::hub::Hub;
use crate::intake::Input;
use crate::metrics::Metrics;
use crate::predictions::Predictions;
use crate::publisher::{Publisher, names};
use crate::server::{self, Policy};
use crate::shared::Shared;
use crate::store::Store;
use crate::{Intake, LiveSettings, Sources};

/// How often vehicles expire, cells and status are published, and persistent channels are saved.
const TICK: Duration = Duration::from_secs(1);

/// After the first record of a poll, the others have this long to join it in one message.
const GATHER: Duration = Duration::from_millis(25);

/// How long a replay's end may take to reach the clients, and the time that one write may take.
const LAST_WORD: Duration = Duration::from_secs(5);
const LAST_WRITE: Duration = Duration::from_millis(200);

/// For answers, for saving and for bringing channels up to date, when many clients ask at once.
const BLOCKING_THREADS: usize = 16;

pub struct Gateway {
    shared: Arc<Shared>,
    address: SocketAddr,
    runtime: tokio::runtime::Runtime,
    stop: Shutdown,
    threads: Vec<JoinHandle<anyhow::Result<()>>>,
}

impl Gateway {
    /// Restores the persistent channels and starts to serve, with no vehicles yet.
    pub fn start(
        settings: &LiveSettings,
        application: &ApplicationSettings,
        sources: Sources,
        monitor: &Monitor,
    ) -> anyhow::Result<Self> {
        let (policy, tiles) = (Policy::new(settings)?, settings.tiles()?);
        let areas = settings.live_area_resolution;
        let mut hub = Hub::new(settings.live_max_channels.into(), move |name| {
            names::is_possible(name, areas)
        });
        let folder = application.state_dir()?.join(format!("{}.live", application.application_id));
        let store = Store::open(&folder, &mut hub)
            .with_context(|| format!("cannot keep channels in {}", folder.display()))?;
        let (news, wakes) = sync_channel(1);
        let shared = Arc::new(Shared {
            fleet: Mutex::new(Fleet::new(settings.window_millis(), settings.live_cell_resolution)),
            hub: Mutex::new(hub),
            predictions: Mutex::new(Predictions::new(&sources.registry)),
            awaits_predictions: false.into(),
            publisher: Publisher::new(areas),
            news,
            feed_checks: Mutex::default(),
            sources,
            store,
            policy,
            settings: settings.clone(),
            tiles,
            metrics: Metrics::register(monitor)?,
            monitor: monitor.clone(),
        });

        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(std::thread::available_parallelism().map_or(1, |n| n.get().min(4)))
            .max_blocking_threads(BLOCKING_THREADS)
            .thread_name("live")
            .enable_all()
            .build()?;
        let address = runtime.block_on(async { server::start(shared.clone()) })?;
        let mut gateway =
            Self { shared, address, runtime, stop: Shutdown::new(), threads: Vec::new() };
        gateway.spawn("live-tick", move |shared, stop| publish(shared, &wakes, stop))?;
        // Apart from the tick, so that a slow disk does not hold up the map.
        gateway.spawn("live-store", keep_saving)?;
        tracing::info!("the map is at {}", gateway.url());
        Ok(gateway)
    }

    /// The map's address, for a browser on this machine.
    pub fn url(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        format!("http://{address}/")
    }

    /// A way in for the records of the job that has these topics.
    pub fn intake(&self, topics: &TopicSettings) -> Intake {
        Intake::new(self.shared.clone(), topics)
    }

    /// Reads that job's records from Kafka, starting with those that have not expired. An error
    /// that waiting cannot cure requests `shutdown`, and is returned by [`Gateway::close`].
    pub fn follow(
        &mut self,
        topics: &TopicSettings,
        connection: &Connection,
        shutdown: &Shutdown,
    ) -> anyhow::Result<()> {
        self.shared.awaits_predictions.store(true, Ordering::Relaxed);
        // A process that polls the feeds knows better when a replay is through the job.
        let is_told = self.shared.fleet.lock().feeds().any(|feed| feed.is_expected);
        for input in Input::ALL.into_iter().filter(|it| *it != Input::Progress || !is_told) {
            let (mut intake, connection, shutdown) =
                (self.intake(topics), connection.clone(), shutdown.clone());
            self.spawn("live-kafka", move |_, stop| {
                intake.follow(input, &connection, stop).inspect_err(|_| shutdown.request())
            })?;
        }
        Ok(())
    }

    /// Lists a feed that this process polls, also while it brings nothing.
    pub fn expect_feed(
        &self,
        name: Option<&str>,
        is_replay: bool,
        check: impl Fn() -> Health + Send + 'static,
    ) {
        if let Ok(feed) = self.shared.fleet.lock().expect_feed(name) {
            (feed.is_expected, feed.clock.is_known_replay) = (true, is_replay);
        }
        if let Some(name) = name {
            self.shared.feed_checks.lock().insert(name.into(), Box::new(check));
        }
    }

    /// Names the timetable of an expected feed, for as long as no vehicle does.
    pub fn offer_timetable(&self, feed: Option<&str>, version: &str) {
        self.with_feed(feed, |feed| feed.offer_timetable(version));
    }

    /// Stops the clock of an expected feed, if it is a replay.
    pub fn end_replay(&self, feed: Option<&str>) {
        let now = now_millis();
        self.with_feed(feed, |feed| {
            if feed.clock.is_known_replay {
                feed.clock.end(now, now);
            }
        });
    }

    /// Without Kafka: shows the expected feeds' `vehicles` that the job remembers and the alarms
    /// that were open, and keeps the alarms on disk from now on.
    pub fn resume(&self, vehicles: &[BusPositionSpeed]) -> anyhow::Result<()> {
        let alarms = self.shared.store.saved_alarms().context("cannot read the saved alarms")?;
        let (mut fleet, now) = (self.shared.fleet.lock(), now_millis());
        for report in vehicles {
            if fleet.feed(report.feed.as_deref()).is_some() {
                fleet.restore(report, now);
            }
        }
        for alarm in &alarms {
            if fleet.feed(alarm.feed.as_deref()).is_some() {
                fleet.add_event(alarm.clone());
            }
        }
        fleet.tick(now);
        drop(fleet);
        self.shared.store.keep_alarms(alarms);
        self.shared.wake();
        Ok(())
    }

    /// Drops the connections and saves the persistent channels.
    pub fn close(self) -> anyhow::Result<()> {
        self.tell_of_ends();
        self.stop.request();
        self.shared.wake();
        drop(self.runtime);
        let saved = self.shared.save();
        for thread in self.threads {
            thread.join().map_err(|_| anyhow!("a thread of the live map panicked"))??;
        }
        saved.context("cannot save the persistent channels")
    }

    /// A page that has heard of a replay's end does not wait for the gateway to come back.
    fn tell_of_ends(&self) {
        let Shared { fleet, hub, .. } = &*self.shared;
        if !hub.lock().is_followed(names::FEEDS)
            || !fleet.lock().feeds().any(|it| it.clock.is_over())
        {
            return;
        }
        let deadline = Instant::now() + LAST_WORD;
        let wait_while = |is_unfinished: &dyn Fn() -> bool| {
            while is_unfinished() && Instant::now() < deadline {
                std::thread::sleep(GATHER);
            }
        };
        let is_ending =
            |it: &Feed| it.clock.is_over() && it.clock.state(now_millis()) != State::Ended;
        wait_while(&|| fleet.lock().feeds().any(is_ending));
        self.shared.tick();
        wait_while(&|| hub.lock().outboxes().iter().any(|(_, outbox)| outbox.len() > 0));
        std::thread::sleep(LAST_WRITE);
    }

    fn with_feed(&self, name: Option<&str>, change: impl FnOnce(&mut Feed)) {
        self.shared.fleet.lock().feed(name).map(change);
    }

    fn spawn(
        &mut self,
        name: &str,
        body: impl FnOnce(&Shared, &Shutdown) -> anyhow::Result<()> + Send + 'static,
    ) -> anyhow::Result<()> {
        let (shared, stop) = (self.shared.clone(), self.stop.clone());
        let thread = std::thread::Builder::new().name(name.into());
        self.threads.push(thread.spawn(move || body(&shared, &stop))?);
        Ok(())
    }
}

fn publish(shared: &Shared, wakes: &Receiver<()>, stop: &Shutdown) -> anyhow::Result<()> {
    while !stop.is_requested() {
        let next_tick = Instant::now() + TICK;
        shared.tick();
        while let Some(rest) = next_tick.checked_duration_since(Instant::now())
            && wakes.recv_timeout(rest).is_ok()
            && stop.sleep(GATHER)
        {
            shared.send_news();
        }
    }
    Ok(())
}

fn keep_saving(shared: &Shared, stop: &Shutdown) -> anyhow::Result<()> {
    loop {
        if let Err(error) = shared.save() {
            tracing::warn!("cannot save the persistent channels yet: {error}");
        }
        if !stop.sleep(TICK) {
            return Ok(());
        }
    }
}
