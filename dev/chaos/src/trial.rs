//! One run, from starting the servers to the tally.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::ScopedJoinHandle;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rtd_e2e::{Pipeline, PrivateServers};

use crate::jobs::Jobs;
use crate::load::{self, Poisoner};
use crate::plan::{Fault, Kind, plan};
use crate::sinks::Sinks;
use crate::tally::Tally;
use crate::{Options, cluster, verdict};

pub fn run(options: &Options, logs: &Path) -> Result<Tally> {
    let faults = plan(options.seed, options.faults, |kind| options.allows(kind))?;
    let servers = PrivateServers::new()?;
    eprintln!("starting three brokers, the registry and OpenSearch");
    servers.up(&cluster::BROKERS)?;
    servers.up(&["registry", "opensearch"])?;
    let mut pipeline = Pipeline::on(servers.addresses()?, "chaos")?;
    pipeline.partitions = 6;
    pipeline.create_topics()?;
    let (poisoner, mut sinks) =
        (Poisoner::new(&pipeline)?, Sinks::start(&pipeline, &servers, logs)?);

    let is_over = AtomicBool::new(false);
    let guarantee = if options.at_least_once { "at_least_once" } else { "exactly_once_v2" };
    let (mut jobs, published) = std::thread::scope(|scope| {
        let load = scope
            .spawn(|| load::publish(&pipeline, options.vehicles.into(), options.seed, &is_over));
        let jobs = Jobs::start(&pipeline, &servers, guarantee, logs).and_then(|mut jobs| {
            inject(
                faults,
                |kind, random| jobs.strike(kind, random),
                |_, random| cluster::lose_broker(&pipeline, &servers, random),
                |kind, random| match kind {
                    Kind::Poison => poisoner.strike(random),
                    _ => sinks.strike(kind, random).map(|()| String::new()),
                },
            )?;
            jobs.await_all_working().map(|()| jobs)
        });
        is_over.store(true, Ordering::Relaxed);
        let published = join(load)?;
        anyhow::Ok((jobs?, published))
    })?;

    eprintln!("waiting for the last output");
    verdict::await_output(&pipeline, || jobs.ensure_running())?;
    drop(jobs);
    sinks.await_caught_up()?;
    eprintln!("running the job undisturbed on the same input");
    let undisturbed = verdict::run_undisturbed(&pipeline, &published, logs)?;
    let tally = verdict::compare(&pipeline, &undisturbed, &published, &sinks)?;
    sinks.stop().map(|()| tally)
}

trait Strike: FnMut(Kind, &mut ChaCha8Rng) -> Result<String> + Send {}

impl<F: FnMut(Kind, &mut ChaCha8Rng) -> Result<String> + Send> Strike for F {}

/// Starts the faults in order, each as soon as its lane is free.
fn inject(
    faults: Vec<Fault>,
    job: impl Strike,
    cluster: impl Strike,
    edges: impl Strike,
) -> Result<()> {
    let started = Instant::now();
    std::thread::scope(|scope| {
        let [a, b, c] = [(); 3].map(|()| sync_channel(0));
        let senders = [a.0, b.0, c.0];
        let lanes = [
            scope.spawn(move || work_lane(&a.1, job, started)),
            scope.spawn(move || work_lane(&b.1, cluster, started)),
            scope.spawn(move || work_lane(&c.1, edges, started)),
        ];
        // Only a lane that has failed refuses.
        let _ = faults.into_iter().try_for_each(|it| senders[it.kind.lane() as usize].send(it));
        drop(senders);
        lanes.into_iter().try_for_each(join)
    })
}

fn work_lane(faults: &Receiver<Fault>, mut strike: impl Strike, started: Instant) -> Result<()> {
    for Fault { number, kind, seed } in faults {
        let report = strike(kind, &mut ChaCha8Rng::seed_from_u64(seed))
            .with_context(|| format!("fault {number}, {kind:?}"))?;
        println!("{:>4} s  {number:>3}  {kind:?}  {report}", started.elapsed().as_secs());
    }
    Ok(())
}

fn join<T>(thread: ScopedJoinHandle<'_, Result<T>>) -> Result<T> {
    thread.join().unwrap_or_else(|_| bail!("a thread panicked"))
}
