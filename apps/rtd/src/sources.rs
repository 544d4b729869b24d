//! Reads the sources that a command line names as the snapshots of one feed, or those of
//! `FEEDS_FILE` as one feed after another.

mod archived;

use std::fmt::Display;
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};
use rtd_feed::{
    Address, FeedSettings, FetchSettings, FixedTimetable, Input, Recordings, Sequence, Snapshot,
    TimetableSettings,
};
use rtd_service::Shutdown;
use rtd_service::settings::{FeedEntry, FeedsSettings, defaults};
use rtd_shelf::Shelf;

use archived::{Archived, is_history};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct SourceSettings {
    /// Snapshots of one feed, in any order: files, folders, archives, URLs, or - for standard input.
    /// Or the positions in an ARCHIVE_DIR or an --out folder [default: each feed of FEEDS_FILE]
    #[arg(value_name = "SOURCE")]
    sources: Vec<PathBuf>,

    #[command(flatten)]
    fetch: FetchSettings,

    #[command(flatten)]
    timetable: TimetableSettings,
}

/// A feed whose turn has not come.
struct Plan {
    name: Option<String>,
    sources: Vec<PathBuf>,
    fetch: FetchSettings,
    timetable: TimetableSettings,
}

impl SourceSettings {
    fn plans(&self, feeds: &FeedsSettings) -> anyhow::Result<Vec<Plan>> {
        let (fetch, mut timetable) = (self.fetch.clone(), self.timetable.clone());
        if !self.sources.is_empty() {
            ensure!(
                feeds.feeds_file.is_none()
                    || feeds.feed_name.is_some()
                    || self.sources.iter().all(|it| is_history(it)),
                "FEEDS_FILE is set: say with FEED_NAME whose the sources are, or give none to read each feed's url"
            );
            let chosen =
                feeds.chosen_entries()?.into_iter().next().filter(|_| feeds.feed_name.is_some());
            if let (None, Some(entry)) = (&timetable.gtfs_url, chosen) {
                timetable = entry.over(&timetable)?;
            }
            let (name, sources) = (feeds.feed_name.clone(), self.sources.clone());
            return Ok(vec![Plan { name, sources, fetch, timetable }]);
        }
        ensure!(feeds.feeds_file.is_some(), "give a SOURCE, such as a folder, or set FEEDS_FILE");
        let each = FeedSettings { fetch, timetable, ..defaults() }.for_each(feeds)?;
        let plan = |(name, feed): (Option<String>, FeedSettings)| {
            ensure!(
                !feed.simulation.simulate,
                "FEEDS_FILE: the feed {} is simulated, which is for `rtd run`; choose another with FEED_NAME",
                name.unwrap_or_default()
            );
            let sources = vec![feed.feed_url.expose().into()];
            Ok(Plan { name, sources, fetch: feed.fetch, timetable: feed.timetable })
        };
        each.into_iter().map(plan).collect()
    }
}

fn urls(sources: &[PathBuf]) -> Vec<&str> {
    sources.iter().filter_map(|source| source.to_str()).collect()
}

/// The feed that is being read.
struct Reading {
    name: Option<String>,
    inputs: Box<dyn Iterator<Item = Input>>,
    count: usize,
    done: usize,
    has_snapshots: bool,
    sequence: Sequence,
    timetable: FixedTimetable,
}

/// Names each source that cannot be read on standard error, and goes on with the others.
pub struct Sources {
    waiting: std::vec::IntoIter<Plan>,
    reading: Option<Reading>,
    archived: Option<Archived>,
    entries: Vec<FeedEntry>,
    failures: usize,
    progress: Progress,
    shelf: Shelf,
}

impl Sources {
    pub fn open(
        settings: &SourceSettings,
        feeds: &FeedsSettings,
        shelf: &Shelf,
        shutdown: &Shutdown,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            waiting: settings.plans(feeds)?.into_iter(),
            reading: None,
            archived: None,
            entries: feeds.entries()?,
            failures: 0,
            shelf: shelf.clone(),
            progress: Progress { last_shown: Instant::now(), shutdown: shutdown.clone() },
        })
    }

    /// Whether a feed that is still to be read has a timetable.
    pub fn has_timetable(&self) -> bool {
        self.waiting.as_slice().iter().any(|plan| plan.timetable.applies_to(&urls(&plan.sources)))
    }

    /// The next snapshot, with [`Snapshot::end`] after each feed's last. `records` is the output so
    /// far, for the line that shows progress.
    pub fn read(&mut self, records: u64) -> anyhow::Result<Option<Snapshot>> {
        loop {
            if let Some(archived) = &mut self.archived {
                self.progress
                    .step(format_args!("{} snapshots, {records} records", archived.count))?;
                match archived.read()? {
                    None => self.archived = None,
                    snapshot => return Ok(snapshot),
                }
            }
            let Some(feed) = &mut self.reading else {
                let Some(plan) = self.waiting.next() else { return Ok(None) };
                match plan.sources.iter().any(|source| is_history(source)) {
                    true => self.archived = Some(Archived::open(plan, &self.entries, &self.shelf)?),
                    false => self.reading = Some(self.start(plan)?),
                }
                continue;
            };
            let Some(mut input) = feed.inputs.next() else {
                match self.reading.take().filter(|feed| feed.has_snapshots) {
                    Some(feed) => return Ok(Some(Snapshot::end().of_feed(feed.name.as_deref()))),
                    None => continue,
                }
            };
            let (label, done, count) = (Label(&feed.name), feed.done, feed.count);
            self.progress
                .step(format_args!("{label}{done} of {count} snapshots, {records} records"))?;
            feed.done += 1;
            match input.read() {
                Ok(snapshot) => {
                    let mut snapshot = snapshot.unwrap_or_default();
                    feed.sequence.admit(&mut snapshot);
                    feed.timetable.stamp(&mut snapshot);
                    feed.has_snapshots = true;
                    for warning in snapshot.warnings() {
                        tell(format_args!("warning: {label}{input}: {warning}"));
                    }
                    return Ok(Some(snapshot));
                }
                Err(error) => {
                    tell(format_args!("error: {label}{input}: {error}"));
                    self.failures += 1;
                }
            }
        }
    }

    /// Puts all that is on disk in one order of time. URLs show the present, so they come last.
    fn start(&mut self, Plan { name, sources, fetch, timetable }: Plan) -> anyhow::Result<Reading> {
        let (label, mut remote) = (Label(&name), Vec::new());
        let timetable =
            FixedTimetable::load(name.as_deref(), &timetable, &urls(&sources), &fetch, &self.shelf)
                .map_err(|error| anyhow!("{label}{error:#}"))?;
        let mut recordings = Recordings::new(&fetch, |found| {
            self.progress.step(format_args!("{label}{found} snapshots found"))
        });
        for source in sources {
            let address = match source.to_str() {
                Some("-") => Ok(Address::Path("/dev/stdin".into())),
                Some(text) => Address::parse(text),
                None => Ok(Address::Path(source)),
            };
            let added = address.and_then(|address| match address {
                Address::Path(path) => recordings.add(&path),
                Address::Url(url) => Input::remote(url, &fetch).map(|input| remote.push(input)),
            });
            if let Err(error) = added {
                tell(format_args!("error: {label}{error:#}"));
                self.failures += 1;
            }
        }
        if let Some(warning) = recordings.warning() {
            tell(format_args!("warning: {label}{warning}"));
        }
        let replay = recordings.into_replay()?;
        Ok(Reading {
            count: replay.len() + remote.len(),
            inputs: Box::new(replay.chain(remote)),
            done: 0,
            has_snapshots: false,
            sequence: Sequence::of_feed(name.as_deref()),
            timetable,
            name,
        })
    }

    /// Whether other feeds may begin before the one that is being read has ended.
    pub fn mixes_feeds(&self) -> bool {
        self.archived.as_ref().is_some_and(Archived::has_several_feeds)
    }

    /// Fails if any could not be read.
    pub fn finish(self) -> anyhow::Result<()> {
        ensure!(self.failures == 0, "{} of the inputs could not be read", self.failures);
        Ok(())
    }
}

struct Progress {
    last_shown: Instant,
    shutdown: Shutdown,
}

impl Progress {
    /// Shows `state` now and then, and fails once a stop is requested.
    fn step(&mut self, state: impl Display) -> anyhow::Result<()> {
        ensure!(!self.shutdown.is_requested(), "stopped after {state}");
        if self.last_shown.elapsed() >= PROGRESS_INTERVAL {
            tell(state);
            self.last_shown = Instant::now();
        }
        Ok(())
    }
}

/// Starts a line about a feed with its name, if it has one.
struct Label<'a>(&'a Option<String>);

impl Display for Label<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.iter().try_for_each(|name| write!(formatter, "feed {name}: "))
    }
}

/// Unlike `eprintln!`, survives `2>&1 | head`.
pub fn tell(message: impl Display) {
    let _ = writeln!(std::io::stderr(), "{message}");
}
