//! One run, from starting the servers to the tally.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::ScopedJoinHandle;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rtd_e2e::{Depositor, Pipeline, PrivateServers};

use crate::feeds::{Agencies, Feeds, POLLS_PER_SHIFT};
use crate::jobs::Jobs;
use crate::plan::{Fault, Kind, plan};
use crate::poison::Poisoner;
use crate::sinks::Sinks;
use crate::tally::Tally;
use crate::verdict::Input;
use crate::{Options, cluster, messages, reference, verdict};

/// How many faults a lane may have waiting before the later ones of all lanes wait too.
const LANE_LENGTH: usize = 3;

/// Where the stages run.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub pipeline: &'a Pipeline,
    pub servers: &'a PrivateServers,
    pub logs: &'a Path,
    old_binaries: Option<&'a Path>,
}

impl Site<'_> {
    /// The program that a stage begins as, in a run with an upgrade.
    pub fn old(&self, name: &str) -> Option<PathBuf> {
        self.old_binaries.map(|folder| folder.join(name))
    }
}

pub fn run(options: &Options, logs: &Path) -> Result<Tally> {
    let faults = plan(options.seed, options.faults, |kind| options.allows(kind))?;
    let servers = PrivateServers::new()?;
    eprintln!("starting three brokers, the registry and OpenSearch");
    servers.up(&[&cluster::BROKERS[..], &["registry", "opensearch"]].concat())?;
    let mut pipeline = Pipeline::on(servers.addresses()?, "chaos")?;
    pipeline.partitions = 6;
    pipeline.create_topics()?;
    let old_binaries = options.old_binaries.as_deref();
    let site = Site { pipeline: &pipeline, servers: &servers, logs, old_binaries };
    let mut depositor =
        Depositor::on(Pipeline::on(servers.addresses()?, "v2x")?, &messages::INPUTS)?;
    let mut sinks = Sinks::start(site, &mut depositor)?;

    let is_over = AtomicBool::new(false);
    let input = std::thread::scope(|scope| {
        let writer = scope.spawn(|| messages::publish(&depositor, &is_over));
        let input = disturb(site, options, faults, &mut sinks);
        is_over.store(true, Ordering::Relaxed);
        anyhow::Ok(Input { messages: join(writer)?, ..input? })
    })?;
    sinks.finish(&depositor)?;
    eprintln!("running the job undisturbed on the same input");
    let undisturbed = reference::run(site, input.upgraded_at.as_deref())?;
    verdict::compare(&pipeline, &undisturbed, &input, &mut sinks)
}

/// Runs the feeds and the job through the faults, and on to their last output.
fn disturb(
    site: Site<'_>,
    options: &Options,
    faults: Vec<Fault>,
    sinks: &mut Sinks<'_>,
) -> Result<Input> {
    let Site { pipeline, servers, .. } = site;
    let agencies = Agencies::start(options.vehicles.into(), options.seed)?;
    let mut feeds = Feeds::start(site, &agencies)?;
    let guarantee = if options.at_least_once { "at_least_once" } else { "exactly_once_v2" };
    let mut jobs = Jobs::start(site, &agencies, guarantee)?;
    let mut upgraded_at = None;
    if site.old_binaries.is_some() {
        // Until windows have closed and alarms are open. The order is the changelog's.
        agencies.await_polls(POLLS_PER_SHIFT + 20)?;
        eprintln!("upgrading the sinks, then the job, then the feed");
        sinks.upgrade()?;
        upgraded_at = Some(jobs.upgrade()?);
        feeds.upgrade()?;
    }
    feeds.add_named()?;
    let poisoner = Poisoner::new(pipeline)?;
    inject(
        faults,
        [
            &mut |kind, random| jobs.strike(kind, random),
            &mut |kind, random| cluster::strike(kind, pipeline, servers, random),
            &mut |kind, random| match kind {
                Kind::Poison => poisoner.strike(random),
                _ => feeds.strike(kind, random),
            },
            &mut |kind, random| sinks.strike(kind, random),
        ],
    )?;
    jobs.await_all_working()?;
    eprintln!("waiting for the last output");
    let reports = feeds.finish()?;
    reference::await_output(pipeline, || jobs.ensure_running())?;
    Ok(Input { reports, messages: 0, upgraded_at })
}

type Strike<'a> = &'a mut (dyn FnMut(Kind, &mut ChaCha8Rng) -> Result<String> + Send);

/// Hands out the faults in order. The `strikes` are in the order of the lanes.
fn inject(faults: Vec<Fault>, strikes: [Strike<'_>; 4]) -> Result<()> {
    let started = Instant::now();
    std::thread::scope(|scope| {
        let open = |strike| {
            let (sender, faults) = sync_channel(LANE_LENGTH);
            (sender, scope.spawn(move || work_lane(&faults, strike, started)))
        };
        let (senders, lanes): (Vec<_>, Vec<_>) = strikes.into_iter().map(open).unzip();
        // Only a lane that has failed refuses.
        let _ = faults.into_iter().try_for_each(|it| senders[it.kind.lane() as usize].send(it));
        drop(senders);
        lanes.into_iter().try_for_each(join)
    })
}

fn work_lane(faults: &Receiver<Fault>, strike: Strike<'_>, started: Instant) -> Result<()> {
    for Fault { number, kind, seed } in faults {
        let report = strike(kind, &mut ChaCha8Rng::seed_from_u64(seed));
        let line = format!("{:>4} s  {number:>3}  {kind:?}", started.elapsed().as_secs());
        match &report {
            Ok(report) => println!("{line}  {report:.200}"),
            Err(error) => println!("{line}  FAILED: {error:#}"),
        }
        report.with_context(|| format!("fault {number}, {kind:?}"))?;
    }
    Ok(())
}

fn join<T>(thread: ScopedJoinHandle<'_, Result<T>>) -> Result<T> {
    thread.join().unwrap_or_else(|_| bail!("a thread panicked"))
}
