//! Logging to standard error, filtered by `RUST_LOG`.

use std::io::IsTerminal;

use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;

pub(crate) fn init() {
    let directives = std::env::var("RUST_LOG").unwrap_or_default();
    let filter = EnvFilter::builder()
        .with_default_directive(LevelFilter::INFO.into())
        .parse_lossy(directives.trim())
        // Below this level the HTTP client logs whole requests, credentials included.
        .add_directive("ureq=warn".parse().expect("the directive is well formed"));
    let colour_refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal() && !colour_refused)
        // Otherwise a closed standard error makes every log call panic.
        .log_internal_errors(false)
        .init();
}
