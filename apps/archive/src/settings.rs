//! Where history is kept, and what of it.

use std::path::PathBuf;
use std::time::Duration;

use rtd_model::Table;
use rtd_service::settings::positive_duration;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "History")]
pub struct ArchiveSettings {
    /// Keep every table as Parquet in this folder
    #[arg(long, env, value_name = "FOLDER")]
    pub archive_dir: Option<PathBuf>,

    /// How often new records become files that can be read
    #[arg(long, env, value_name = "DURATION", default_value = "60s", value_parser = positive_duration)]
    pub archive_interval: Duration,

    /// Keep the predictions too, which have many rows for each position
    #[arg(long, env)]
    pub archive_predictions: bool,
}

impl ArchiveSettings {
    pub(crate) fn tables(&self) -> Vec<Table> {
        let is_kept = |table: &Table| self.archive_predictions || *table != Table::PREDICTIONS;
        Table::ALL.into_iter().filter(is_kept).collect()
    }
}
