//! The `mec-sink` program.

use mec_sink::{Settings, Variables};
use rtd_service::{Extras, Shutdown};

fn main() -> std::process::ExitCode {
    let extras = Extras { variables: Settings::variables_in_use, ..Extras::default() };
    rtd_service::main_with(extras, |settings| {
        mec_sink::run(&settings, &Variables::from_environment(), &Shutdown::on_signals()?)
    })
}
