//! Reads the sources that a command line names as the snapshots of one feed.

use std::fmt::Display;
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::ensure;
use rtd_feed::{FetchSettings, Input, Sequence, Snapshot, Source};
use rtd_service::Shutdown;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct SourceSettings {
    /// Snapshots of one feed, oldest first: files, folders (read in name order), URLs, or - for
    /// standard input
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<PathBuf>,

    #[command(flatten)]
    fetch: FetchSettings,
}

/// Names each source that cannot be read on standard error, and goes on with the others.
pub struct Sources {
    inputs: std::vec::IntoIter<Input>,
    count: usize,
    failures: usize,
    sequence: Sequence,
    last_progress: Instant,
    shutdown: Shutdown,
}

impl Sources {
    pub fn open(settings: &SourceSettings, shutdown: &Shutdown) -> Self {
        let (mut inputs, mut failures) = (Vec::new(), 0);
        for source in &settings.sources {
            let opened = match source.to_str() {
                Some("-") => Source::local("/dev/stdin".into(), &settings.fetch),
                Some(text) => Source::open(text, &settings.fetch),
                None => Source::local(source.clone(), &settings.fetch),
            };
            match opened {
                Ok(source) => inputs.extend(source.into_inputs()),
                Err(error) => {
                    tell(format_args!("error: {error:#}"));
                    failures += 1;
                }
            }
        }
        Self {
            count: inputs.len(),
            inputs: inputs.into_iter(),
            failures,
            sequence: Sequence::default(),
            last_progress: Instant::now(),
            shutdown: shutdown.clone(),
        }
    }

    /// The next snapshot. `records` is the output so far, for the line that shows progress.
    pub fn read(&mut self, records: u64) -> anyhow::Result<Option<Snapshot>> {
        while let Some(mut input) = self.inputs.next() {
            let (done, count) = (self.count - self.inputs.len() - 1, self.count);
            ensure!(!self.shutdown.is_requested(), "stopped after {done} of {count} files");
            if self.last_progress.elapsed() >= PROGRESS_INTERVAL {
                tell(format_args!("{done} of {count} files, {records} records"));
                self.last_progress = Instant::now();
            }
            match input.read() {
                Ok(snapshot) => {
                    let mut snapshot = snapshot.unwrap_or_default();
                    self.sequence.admit(&mut snapshot);
                    snapshot.warnings().for_each(|it| tell(format_args!("warning: {input}: {it}")));
                    return Ok(Some(snapshot));
                }
                Err(error) => {
                    tell(format_args!("error: {input}: {error}"));
                    self.failures += 1;
                }
            }
        }
        Ok(None)
    }

    /// Fails if any could not be read.
    pub fn finish(self) -> anyhow::Result<()> {
        ensure!(self.failures == 0, "{} of the inputs could not be read", self.failures);
        Ok(())
    }
}

/// Unlike `eprintln!`, survives `2>&1 | head`.
pub fn tell(message: impl Display) {
    let _ = writeln!(std::io::stderr(), "{message}");
}
