//! What a running process has used, as the kernel counts it.

use anyhow::{Context, Result};
use rtd_e2e::Process;

pub struct Usage {
    /// User and system time of all its threads.
    pub cpu_seconds: f64,
    pub resident_mib: f64,
    /// The part of that which is no file's, and which the system therefore cannot take back.
    pub anonymous_mib: f64,
    /// The highest resident set size since its launch.
    pub peak_mib: f64,
}

impl Usage {
    pub fn of(process: &Process) -> Result<Self> {
        Self::of_id(process.id())
    }

    pub fn of_id(id: u32) -> Result<Self> {
        let process = procfs::process::Process::new(id.try_into()?)?;
        let (times, status) = (process.stat()?, process.status()?);
        let mib =
            |kib: Option<u64>| kib.map(|it| it as f64 / 1024.0).context("the process has ended");
        Ok(Self {
            cpu_seconds: (times.utime + times.stime) as f64 / procfs::ticks_per_second() as f64,
            resident_mib: mib(status.vmrss)?,
            anonymous_mib: mib(status.rssanon)?,
            peak_mib: mib(status.vmhwm)?,
        })
    }

    /// The part of a JVM's time that its compiler threads took. They must not come and go.
    pub fn compiler_seconds(process: &Process) -> Result<f64> {
        let threads = procfs::process::Process::new(process.id().try_into()?)?.tasks()?;
        // A thread may end while the list is read.
        let times = threads.filter_map(|thread| thread.ok()?.stat().ok());
        let compilers = times.filter(|times| times.comm.contains("CompilerThre"));
        let ticks: u64 = compilers.map(|times| times.utime + times.stime).sum();
        Ok(ticks as f64 / procfs::ticks_per_second() as f64)
    }

    /// The time of its present threads, to the nanosecond and not in ticks.
    pub fn exact_cpu_seconds(process: &Process) -> Result<f64> {
        let threads = procfs::process::Process::new(process.id().try_into()?)?.tasks()?;
        let times = threads.filter_map(|thread| thread.ok()?.schedstat().ok());
        Ok(times.map(|times| times.sum_exec_runtime).sum::<u64>() as f64 / 1e9)
    }

    pub fn peak_mb(&self) -> f64 {
        self.peak_mib * f64::from(1 << 20) / 1e6
    }
}
