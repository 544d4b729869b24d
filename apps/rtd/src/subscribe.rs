//! `rtd subscribe`: the records of a topic on demand as JSON lines.

use std::num::NonZeroU64;
use std::ops::ControlFlow;

use rtd_pubsub::SubscriberSettings;
use rtd_service::Shutdown;

use crate::json_lines::JsonLines;

#[derive(clap::Args)]
pub struct Settings {
    /// End after this many records
    #[arg(long, short = 'n', value_name = "N")]
    count: Option<NonZeroU64>,

    #[command(flatten)]
    subscriber: SubscriberSettings,
}

pub fn run(settings: Settings) -> anyhow::Result<()> {
    let (mut out, mut written) = (JsonLines::stdout(), Ok(()));
    let mut left = settings.count.map_or(u64::MAX, NonZeroU64::get);
    settings.subscriber.follow(&Shutdown::on_signals()?, |record| {
        written = out.write(record).and_then(|()| out.flush());
        left -= 1;
        let goes_on = left > 0 && written.is_ok() && !out.is_closed();
        if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    written
}
