//! `rtd report`: stored tables as one page.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use rtd_report::{Choice, Report};
use rtd_service::UnitSettings;

use crate::sources::tell;

#[derive(clap::Args)]
pub struct Settings {
    /// An ARCHIVE_DIR, or a folder that `rtd enrich --out` wrote
    #[arg(value_name = "DIR")]
    folder: PathBuf,

    /// The page to write
    #[arg(long, value_name = "FILE", default_value = "report.html")]
    out: PathBuf,

    #[command(flatten)]
    choice: Choice,

    #[command(flatten)]
    display: UnitSettings,
}

pub fn run(Settings { folder, out, choice, display }: Settings) -> anyhow::Result<()> {
    let cannot_write = format!("cannot write {}", out.display());
    // Reading may take a minute, so a mistake here is told first.
    ensure!(!out.is_dir(), "{cannot_write}: it is a folder, and --out names a file");
    let parent = out.parent().filter(|parent| !parent.as_os_str().is_empty());
    ensure!(parent.is_none_or(|it| it.is_dir()), "{cannot_write}: its folder does not exist");

    let Report { html, summary } = Report::of(&folder, &choice, display.units)?;
    std::fs::write(&out, &html).context(cannot_write)?;
    tell(format_args!("wrote {} ({:.1} MB): {summary}", out.display(), html.len() as f64 / 1e6));
    Ok(())
}
