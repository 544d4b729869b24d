//! `rtd doctor`: tries all that the settings name, and says what to mend. It only reads.

mod feeds;
mod kafka;
mod sinks;

use std::fmt::Display;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use rustix::fs::{Access, access, statvfs};

use super::Settings;

/// A folder with less room than this is about to fill up.
const LEAST_ROOM: ByteSize = ByteSize::mib(256);

/// What one check found.
struct Finding {
    subject: String,
    text: String,
    /// `None` if all is well.
    remedy: Option<String>,
}

impl Finding {
    fn ok(subject: impl Display, text: impl Display) -> Self {
        Self { subject: subject.to_string(), text: text.to_string(), remedy: None }
    }

    fn fault(subject: impl Display, text: impl Display, remedy: impl Display) -> Self {
        Self { remedy: Some(remedy.to_string()), ..Self::ok(subject, text) }
    }

    fn of(subject: impl Display, outcome: Result<impl Display>, remedy: impl Display) -> Self {
        match outcome {
            Ok(text) => Self::ok(subject, text),
            Err(error) => Self::fault(subject, format_args!("{error:#}"), remedy),
        }
    }
}

/// Prints each finding as it comes, since a check may have to wait for a timeout.
#[derive(Default)]
struct Findings {
    faults: usize,
}

impl Findings {
    fn add(&mut self, Finding { subject, text, remedy }: Finding) {
        self.faults += usize::from(remedy.is_some());
        let (mark, remedy) = match remedy {
            None => ("ok  ", String::new()),
            Some(remedy) => ("FAIL", format!("\n      {:<10} To mend it: {remedy}", "")),
        };
        // With nobody reading, the exit code still tells.
        let _ = writeln!(std::io::stdout(), "{mark}  {subject:<10} {text}{remedy}");
    }
}

pub fn run(settings: &Settings) -> Result<()> {
    let mut findings = Findings::default();
    feeds::check(settings, &mut findings);
    kafka::check(settings, &mut findings);
    let state = settings.application.state_dir().and_then(|folder| check_folder(&folder));
    findings.add(Finding::of(
        "state",
        state,
        "set STATE_DIR to a folder with room that this user may write",
    ));
    sinks::check(settings, &mut findings);
    ensure!(findings.faults == 0, "{} of the checks failed", findings.faults);
    Ok(())
}

/// A folder that is not there yet is judged by the one that it would be made in.
fn check_folder(folder: &Path) -> Result<String> {
    let path = std::path::absolute(folder)?;
    let nearest = path.ancestors().find(|it| it.exists()).context("no part of the path exists")?;
    ensure!(nearest.is_dir(), "{} is not a folder", nearest.display());
    access(nearest, Access::WRITE_OK | Access::EXEC_OK)
        .with_context(|| format!("cannot write to {}", nearest.display()))?;
    let room =
        statvfs(nearest).map(|disk| ByteSize(disk.f_bavail.saturating_mul(disk.f_frsize)))?;
    ensure!(room >= LEAST_ROOM, "{} has only {room} free", nearest.display());
    Ok(format!("{} can be written, and has {room} free", folder.display()))
}
