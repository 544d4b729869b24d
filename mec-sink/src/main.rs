//! The `mec-sink` program.

use mec_sink::{Settings, Variables};
use rtd_service::Shutdown;

fn main() -> std::process::ExitCode {
    rtd_service::main(|settings: Settings| {
        mec_sink::run(&settings, &Variables::from_environment(), &Shutdown::on_signals()?)
    })
}
