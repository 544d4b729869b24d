//! Child processes with captured output, which never outlive their owner.

use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

use crate::wait_until;

/// One of the workspace's binaries, from the same profile as this program, with an empty
/// environment so that the user's own settings cannot reach it.
pub fn binary(name: &str) -> Result<Command> {
    let this = std::env::current_exe()?;
    let folder = this.ancestors().skip(1).find(|folder| !folder.ends_with("deps"));
    let path = folder.context("this program is in no folder")?.join(name);
    ensure!(path.is_file(), "{} is not built: use ./x test", path.display());
    let mut command = Command::new(path);
    command.env_clear().env("METRICS_LISTEN", "127.0.0.1:0").env("LIVE_LISTEN", "127.0.0.1:0");
    Ok(command)
}

/// A running program. Dropping it kills it and, unless it succeeded, prints its log, which the
/// test harness shows for a failed test.
pub struct Process {
    name: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    is_log_wanted: bool,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let name = Path::new(command.get_program()).file_name().unwrap_or_default();
        let name = name.to_string_lossy().into_owned();
        let (stdout, stderr) = (NamedTempFile::new()?, NamedTempFile::new()?);
        command.stdin(Stdio::null()).stdout(stdout.reopen()?).stderr(stderr.reopen()?);
        let child = command.spawn().with_context(|| format!("cannot start {name}"))?;
        Ok(Self { name, child, stdout, stderr, is_log_wanted: true })
    }

    /// Runs a program to its successful end, and returns its standard output.
    pub fn run(command: &mut Command) -> Result<String> {
        let mut process = Self::spawn(command)?;
        process.succeed()?;
        process.output()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Its standard output so far.
    pub fn output(&self) -> Result<String> {
        read(&self.stdout)
    }

    /// Its standard error so far.
    pub fn log(&self) -> Result<String> {
        read(&self.stderr)
    }

    /// Copies its log to the end of a file, and no longer prints it when dropped.
    pub fn file_log(&mut self, path: &Path) -> Result<()> {
        let mut file = std::fs::File::options().create(true).append(true).open(path)?;
        std::io::copy(&mut self.stderr.reopen()?, &mut file)?;
        self.is_log_wanted = false;
        Ok(())
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!("{} ended early, with {status}", self.name),
            None => Ok(()),
        }
    }

    /// Waits until its log holds `text`, and returns the log.
    pub fn wait_for_log(&mut self, text: &str) -> Result<String> {
        wait_until(&format!("{} logs {text:?}", self.name), || {
            // In this order, so that its last words count.
            let running = self.ensure_running();
            if self.log()?.contains(text) { Ok(true) } else { running.map(|()| false) }
        })?;
        self.log()
    }

    /// The host and port that its log gives after `words`.
    pub fn address_after(&mut self, words: &str) -> Result<String> {
        let log = self.wait_for_log(words)?;
        let rest = log.split_once(words).context("it was there")?.1;
        Ok(rest.split(['/', '\n']).next().unwrap_or_default().to_owned())
    }

    /// The status and body of a page on its metrics endpoint, such as `/health`.
    pub fn get(&mut self, path: &str) -> Result<(u16, String)> {
        let log = self.wait_for_log("/metrics")?;
        let url = log.split_whitespace().find_map(|word| word.strip_suffix("/metrics"));
        let url = format!("{}{path}", url.context("the log names no metrics address")?);
        let response = crate::http_client()?.get(url).send()?;
        Ok((response.status().as_u16(), response.text()?))
    }

    /// The sum of the Prometheus series that start with `prefix`, such as `polls_total{`.
    pub fn metric(&mut self, prefix: &str) -> Result<f64> {
        let (_, page) = self.get("/metrics")?;
        let series = page.lines().filter(|line| line.starts_with(prefix));
        series.filter_map(|line| line.rsplit(' ').next()).map(|n| Ok(n.parse::<f64>()?)).sum()
    }

    /// The most memory that it has had resident.
    pub fn peak_mib(&self) -> Result<u64> {
        Ok(status_field(Path::new(&format!("/proc/{}", self.id())), "VmHWM:")? / 1024)
    }

    /// How often its present threads have gone to sleep.
    pub fn wake_ups(&self) -> Result<u64> {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.id()))?.flatten();
        Ok(threads.flat_map(|it| status_field(&it.path(), "voluntary_ctxt_switches:")).sum())
    }

    /// Stops it in its tracks with SIGSTOP.
    pub fn freeze(&mut self) -> Result<()> {
        self.signal(Signal::SIGSTOP)
    }

    pub fn thaw(&mut self) -> Result<()> {
        self.signal(Signal::SIGCONT)
    }

    /// Ends it with SIGKILL.
    pub fn kill(&mut self) -> Result<()> {
        self.signal(Signal::SIGKILL)?;
        self.wait().map(drop)
    }

    /// Asks it to end with SIGTERM, and expects success.
    pub fn stop(&mut self) -> Result<()> {
        self.signal(Signal::SIGTERM)?;
        self.succeed()
    }

    /// Ends it as Ctrl-C does, and expects success.
    pub fn interrupt(&mut self) -> Result<()> {
        self.signal(Signal::SIGINT)?;
        self.succeed()
    }

    /// Waits for its end, and expects success.
    pub fn succeed(&mut self) -> Result<()> {
        let status = self.wait()?;
        self.is_log_wanted = !status.success();
        ensure!(status.success(), "{} ended with {status}", self.name);
        Ok(())
    }

    /// Waits for its end.
    pub fn wait(&mut self) -> Result<ExitStatus> {
        wait_until(&format!("{} ends", self.name), || Ok(self.child.try_wait()?.is_some()))?;
        Ok(self.child.wait()?)
    }

    fn signal(&mut self, signal: Signal) -> Result<()> {
        // Once it has been waited for, its id may be another process's.
        self.ensure_running()?;
        Ok(kill(Pid::from_raw(self.id().try_into()?), signal)?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if it has already gone.
        let _ = self.child.kill();
        let _ = self.child.wait();
        if self.is_log_wanted {
            eprintln!("--- log of {} ---\n{}", self.name, self.log().unwrap_or_default());
        }
    }
}

fn status_field(folder: &Path, name: &str) -> Result<u64> {
    let status = std::fs::read_to_string(folder.join("status"))?;
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
    Ok(value.with_context(|| format!("no {name}"))?.parse()?)
}

fn read(file: &NamedTempFile) -> Result<String> {
    Ok(String::from_utf8_lossy(&std::fs::read(file.path())?).into_owned())
}
