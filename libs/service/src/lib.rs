//! What every stage of the pipeline shares: reading settings, logging, the metrics and health
//! endpoint, shutdown, backoff, the [`server`] and the [`http`] client.
//!
//! ```no_run
//! use rtd_service::{Health, KafkaSettings, Monitor, MonitorSettings, Shutdown};
//!
//! #[derive(clap::Parser)]
//! struct Settings {
//!     #[command(flatten)]
//!     kafka: KafkaSettings,
//!     #[command(flatten)]
//!     monitor: MonitorSettings,
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     rtd_service::main(|settings: Settings| {
//!         let shutdown = Shutdown::on_signals()?;
//!         let connection = settings.kafka.connection()?;
//!         let monitor = Monitor::new();
//!         monitor.add_check("stage", || Health::ok("running"));
//!         monitor.serve(&settings.monitor, rtd_service::ports::RTD)?;
//!         shutdown.wait();
//!         Ok(())
//!     })
//! }
//! ```

mod backoff;
mod display;
pub mod files;
pub mod input;
mod logging;
mod memory;
mod monitor;
mod process;
mod secret;
pub mod server;
pub mod settings;
mod shutdown;
mod startup;
mod writer;

pub use backoff::Backoff;
pub use display::{UnitSettings, Units, local_time};
pub use kstreams_http as http;
pub use memory::give_back_freed_memory;
pub use monitor::{Health, Monitor, MonitorSettings, ports};
pub use process::{Extras, main, main_with};
pub use secret::{Secret, redact_url};
pub use settings::{ApplicationSettings, KafkaSettings, TopicSettings};
pub use shutdown::Shutdown;
pub use startup::{Waiting, wait_for_kafka};
pub use writer::OccasionalWriter;
