//! A stage of the pipeline that is killed, upgraded and started again, whose clock can be set, and
//! whose logs are kept.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use rand::{Rng, RngExt};
use rtd_e2e::Process;

const CLOCK_LIBRARY: &str = "librtd_chaos_clock.so";
pub const MINUTE: i64 = 60;
pub const DAY: i64 = 24 * 60 * MINUTE;

pub struct Stage {
    pub process: Process,
    pub command: Command,
    log: PathBuf,
}

impl Stage {
    /// With an `old` program, that one runs in its place until it is started again.
    pub fn start(mut command: Command, old: Option<PathBuf>, log: PathBuf) -> Result<Self> {
        let library = Path::new(command.get_program()).with_file_name(CLOCK_LIBRARY);
        command.env("LD_PRELOAD", library).env("CHAOS_CLOCK", log.with_extension("clock"));
        let process = match old {
            Some(old) => Process::spawn(&mut with_settings_of(&command, &old))?,
            None => Process::spawn(&mut command)?,
        };
        Ok(Self { process, command, log })
    }

    /// Starts it again after it has ended.
    pub fn start_again(&mut self) -> Result<()> {
        let next = Process::spawn(&mut self.command)?;
        std::mem::replace(&mut self.process, next).file_log(&self.log)
    }

    pub fn stop_and_start(&mut self) -> Result<()> {
        self.process.stop()?;
        self.start_again()
    }

    /// Runs `body` while its wall clock is off by so many seconds.
    pub fn with_clock_off_by(
        &mut self,
        seconds: i64,
        body: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<String> {
        // From here on it has read the true clock.
        self.process.get("/health")?;
        let link = self.log.with_extension("clock");
        std::os::unix::fs::symlink(seconds.to_string(), &link)?;
        self.ensure_clock_is_off_by(seconds)?;
        body(self)?;
        std::fs::remove_file(link)?;
        Ok(format!("{:+} minutes", seconds / MINUTE))
    }

    /// Sets its clock off by so many seconds for a moment, which it must live through.
    pub fn jump(&mut self, seconds: i64, random: &mut impl Rng) -> Result<String> {
        self.with_clock_off_by(seconds, |stage| {
            std::thread::sleep(Duration::from_millis(random.random_range(1000..5000)));
            stage.process.ensure_running()
        })
    }

    /// The stages do not show their clocks, so it asks a program with the same environment.
    fn ensure_clock_is_off_by(&self, seconds: i64) -> Result<()> {
        let mut date = with_settings_of(&self.command, Path::new("/bin/date"));
        let shown: i64 = Process::run(date.arg("+%s"))?.trim().parse()?;
        let found = shown - kstreams::now_millis() / 1000;
        ensure!((found - seconds).abs() < MINUTE, "the clock is off by {found} s");
        Ok(())
    }

    pub fn crash_and_start(&mut self) -> Result<()> {
        self.process.kill()?;
        self.start_again()
    }

    /// Whether health is red with `cause` in its reasons.
    pub fn is_unhealthy_for(&mut self, cause: &str) -> Result<bool> {
        let (status, reasons) = self.process.get("/health")?;
        Ok(status == 503 && reasons.contains(cause))
    }

    pub fn is_healthy(&mut self) -> Result<bool> {
        Ok(self.process.get("/health")?.0 == 200)
    }

    /// How often this run of it has logged `text`.
    pub fn times_logged(&mut self, text: &str) -> Result<usize> {
        self.process.ensure_running()?;
        Ok(self.process.log()?.matches(text).count())
    }
}

fn with_settings_of(command: &Command, program: &Path) -> Command {
    let mut other = Command::new(program);
    other.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    other
}

impl Drop for Stage {
    fn drop(&mut self) {
        if let Err(error) = self.process.file_log(&self.log) {
            eprintln!("cannot write {}: {error}", self.log.display());
        }
    }
}
