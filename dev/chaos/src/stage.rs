//! A stage of the pipeline that is killed and started again, and whose logs are kept.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use rtd_e2e::Process;

pub struct Stage {
    pub process: Process,
    command: Command,
    log: PathBuf,
}

impl Stage {
    pub fn start(mut command: Command, log: PathBuf) -> Result<Self> {
        Ok(Self { process: Process::spawn(&mut command)?, command, log })
    }

    /// Starts it again after it has ended.
    pub fn start_again(&mut self) -> Result<()> {
        let next = Process::spawn(&mut self.command)?;
        std::mem::replace(&mut self.process, next).file_log(&self.log)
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

impl Drop for Stage {
    fn drop(&mut self) {
        if let Err(error) = self.process.file_log(&self.log) {
            eprintln!("cannot write {}: {error}", self.log.display());
        }
    }
}
