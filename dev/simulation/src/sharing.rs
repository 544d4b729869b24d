//! Checks how the instances of a job that has come to rest share its tasks.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use kstreams_core::Config;
use kstreams_core::runtime::{Holders, Host};

/// What one instance believes.
pub struct View {
    pub config: Config,
    /// By partition.
    pub holders: Vec<Holders>,
}

pub fn check(views: &[View]) -> Result<()> {
    let addresses = |view: &View| {
        let of = |it: &Holders| {
            let standbys: BTreeSet<_> = it.standbys.iter().map(|it| it.address.clone()).collect();
            (it.active.as_ref().map(|host| host.address.clone()), standbys)
        };
        Vec::from_iter(view.holders.iter().map(of))
    };
    let first = &views[0];
    ensure!(!first.holders.is_empty(), "an instance does not know who has the tasks");
    ensure!(views.iter().all(|it| addresses(it) == addresses(first)), "the instances disagree");

    // The partitions without a changelog come last, and have no standby.
    let wanted = first.config.standbys.min(views.len() - 1);
    let mut counts =
        first.holders.iter().map(|it| it.standbys.len()).skip_while(|it| *it == wanted);
    ensure!(
        counts.all(|it| it == 0),
        "a partition lacks its {wanted} standbys: {:?}",
        first.holders
    );
    first
        .holders
        .iter()
        .try_for_each(|it| it.active.as_ref().map(drop))
        .context("a task is idle")?;

    let is_own = |host: &&Host| host.is_this_instance;
    let loads = views.iter().map(|view| {
        let held = view.holders.iter().filter_map(|it| it.active.as_ref()).filter(is_own);
        (held.count(), view.config.threads)
    });
    let loads: Vec<_> = loads.collect();
    for (&(many, own), &(few, other)) in
        loads.iter().flat_map(|a| loads.iter().map(move |b| (a, b)))
    {
        ensure!(many * other <= (few + 1) * own, "partitions and threads are uneven: {loads:?}");
    }
    Ok(())
}
