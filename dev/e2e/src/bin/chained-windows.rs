//! Runs [`rtd_e2e::chained`] on two threads, with every other setting at its default.

use rtd_e2e::{chained, run_job, setting};

fn main() -> anyhow::Result<()> {
    run_job(&chained::topology(&setting("APPLICATION_ID")?)?, |config| config.threads = 2)
}
