//! Three agencies, the two `rtd-feed` processes that poll them, and the faults of both.
//!
//! Two fleets run at sixty times their speed, with the same ids and in different years. The third
//! lives in the present, and is so small that some partitions have none of its vehicles.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Result, bail};
use rand::seq::{IndexedMutRandom, IndexedRandom};
use rand::{Rng, RngExt};
use rtd_e2e::Agency;
use rtd_feed::{Simulator, Snapshot};
use rtd_model::{ProgressMark, keyed, topics};

use crate::plan::Kind;
use crate::stage::{DAY, MINUTE, Stage};
use crate::trial::Site;
use crate::wait_until;

const NAMES: [Option<&str>; 3] = [None, Some("past"), Some("present")];
/// In 2023 and 2021, so that a run of any length stays in the past.
const STARTS: [i64; 2] = [1_700_000_000_000, 1_620_000_000_000];
const STEP: Duration = Duration::from_secs(30);
const PRESENT_VEHICLES: usize = 4;
/// Each vehicle is away for one shift in this many, for longer than a layover, and so raises an
/// alarm and recovers.
const SHIFTS: usize = 10;
pub const POLLS_PER_SHIFT: usize = 65;
/// Enough for a shift to come back, however few the faults.
const FEWEST_POLLS: usize = 2 * POLLS_PER_SHIFT + 2;
/// A lead of between ten minutes and an hour is left out: Kafka takes such records, and the job
/// then stops until their time has come.
const JUMPS: [i64; 5] = [-2 * DAY, -50 * MINUTE, -3 * MINUTE, 3 * MINUTE, 2 * DAY];

/// By key and time.
pub type Reports = HashSet<(String, i64)>;

pub struct Agencies {
    all: Vec<Agency>,
    shown: Arc<Mutex<Reports>>,
    /// Held for a pause, so that the end of one does not end another.
    pause: Mutex<()>,
}

impl Agencies {
    pub fn start(vehicles: usize, seed: u64) -> Result<Self> {
        let shown = Arc::<Mutex<Reports>>::default();
        let start = |(number, name)| {
            let (start, seed, shown) =
                (STARTS.get(number), seed + 1000 * number as u64, shown.clone());
            let fleet = match start {
                Some(_) => Simulator::new(vehicles, seed, STEP),
                None => Simulator::new(PRESENT_VEHICLES, seed, Duration::from_secs(5)),
            };
            Agency::start(fleet, move |fleet, poll| {
                let time = start.map(|start| start + (STEP * poll as u32).as_millis() as i64);
                let mut snapshot = fleet.snapshot_at(time.unwrap_or_else(kstreams::now_millis));
                send_a_shift_home(&mut snapshot, poll / POLLS_PER_SHIFT % SHIFTS);
                let reports =
                    snapshot.positions.iter().map(|it| (keyed(name, &it.id), it.timestamp));
                shown.lock().unwrap_or_else(PoisonError::into_inner).extend(reports);
                snapshot
            })
        };
        let all = NAMES.into_iter().enumerate().map(start).collect::<Result<_>>()?;
        Ok(Self { all, shown, pause: Mutex::default() })
    }

    /// Waits until the feed without a name has been polled so many more times.
    pub fn await_polls(&self, count: usize) -> Result<()> {
        let goal = self.all[0].polls() + count;
        wait_until("the feed is polled", || Ok(self.all[0].polls() >= goal))
    }

    pub fn while_paused(&self, body: impl FnOnce() -> Result<()>) -> Result<()> {
        self.pause(&self.all, body)
    }

    fn pause(&self, agencies: &[Agency], body: impl FnOnce() -> Result<()>) -> Result<()> {
        let _pause = self.pause.lock();
        hold(agencies)?;
        let outcome = body();
        agencies.iter().for_each(|agency| agency.set_paused(false));
        outcome
    }
}

/// Pauses them, and returns when their last snapshots have been fetched.
fn hold(agencies: &[Agency]) -> Result<()> {
    agencies.iter().for_each(|agency| agency.set_paused(true));
    wait_until("the feed has the last snapshot", || Ok(agencies.iter().all(Agency::is_fetched)))
}

fn send_a_shift_home(snapshot: &mut Snapshot, shift: usize) {
    let shift_of = |id: &str| id.bytes().map(usize::from).sum::<usize>() % SHIFTS;
    snapshot.positions.retain(|position| shift_of(&position.id) != shift);
}

pub struct Feeds<'a> {
    site: Site<'a>,
    agencies: &'a Agencies,
    /// That of the feed without a name comes first.
    stages: Vec<Stage>,
}

impl<'a> Feeds<'a> {
    /// Polls the feed without a name, which is all that the first release could.
    pub fn start(site: Site<'a>, agencies: &'a Agencies) -> Result<Self> {
        let (mut feeds, agency) = (Self { site, agencies, stages: Vec::new() }, &agencies.all[0]);
        let source = [("FEED_URL", agency.feed_url()), ("GTFS_URL", agency.gtfs_url())];
        feeds.add(&source, site.old("rtd-feed")).map(|()| feeds)
    }

    pub fn add_named(&mut self) -> Result<()> {
        let named = NAMES.iter().zip(&self.agencies.all);
        let entries = named.filter_map(|(name, agency)| Some(agency.entry((*name)?)));
        let file = self.site.pipeline.path("feeds.toml");
        std::fs::write(&file, String::from_iter(entries))?;
        self.add(&[("FEEDS_FILE", file.display().to_string())], None)
    }

    fn add(&mut self, source: &[(&str, String)], old: Option<std::path::PathBuf>) -> Result<()> {
        let mut command = self.site.pipeline.command("rtd-feed")?;
        command.env_remove("FEED_URL").envs(source.iter().cloned());
        command.env("POLL_INTERVAL", "500ms").env("GTFS_REFRESH", "10s");
        let log = self.site.logs.join(format!("feed-{}.log", self.stages.len()));
        self.stages.push(Stage::start(command, old, log)?);
        Ok(())
    }

    pub fn upgrade(&mut self) -> Result<()> {
        self.stages[0].stop_and_start()
    }

    pub fn strike(&mut self, kind: Kind, random: &mut impl Rng) -> Result<String> {
        self.stages.iter_mut().try_for_each(|stage| stage.process.ensure_running())?;
        match (kind, self.stages.choose_mut(random)) {
            (Kind::JumpFeedClock, Some(stage)) => {
                stage.jump(*JUMPS.choose(random).unwrap_or(&0), random)
            }
            (Kind::PauseOneFeed, _) => {
                let (number, seconds) =
                    (random.random_range(0..NAMES.len()), random.random_range(1..10));
                self.agencies.pause(&self.agencies.all[number..=number], || {
                    std::thread::sleep(Duration::from_secs(seconds));
                    Ok(())
                })?;
                Ok(format!("{} for {seconds} s", NAMES[number].unwrap_or("the one without a name")))
            }
            _ => bail!("{kind:?} does not strike a feed"),
        }
    }

    /// Lets the feeds stand still until each says so, which makes the job write all that is open.
    /// Returns what the agencies have shown.
    pub fn finish(mut self) -> Result<Reports> {
        let (agencies, pipeline) = (&self.agencies.all, self.site.pipeline);
        wait_until("the run is long enough", || {
            Ok(agencies.iter().all(|agency| agency.polls() >= FEWEST_POLLS))
        })?;
        hold(agencies)?;
        for stage in &mut self.stages {
            wait_until("the feed has published everything", || {
                Ok(stage.process.metric("rtd_feed_backlog")? == 0.0)
            })?;
            stage.command.env("FEED_FROZEN_AFTER", "1s");
            stage.stop_and_start()?;
        }
        wait_until("every feed has ended", || {
            let mut ended = BTreeSet::new();
            for record in pipeline.read(&topics::progress(&pipeline.positions))? {
                let mark: ProgressMark =
                    serde_json::from_slice(&record?.value.unwrap_or_default())?;
                ended.extend(mark.progress.is_end.then_some(mark.feed));
            }
            Ok(ended.len() == NAMES.len())
        })?;
        self.stages.iter_mut().try_for_each(|stage| stage.process.stop())?;
        Ok(std::mem::take(&mut self.agencies.shown.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}
