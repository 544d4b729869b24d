//! The settings of one feed's requests and files.

use std::path::PathBuf;
use std::time::Duration;

use rtd_service::Secret;
use rtd_service::http::Method;
use rtd_service::settings::{byte_size, positive_duration};

/// How one snapshot is read.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Feed")]
pub struct FetchSettings {
    /// Deadline for a whole request, redirects and body included
    #[arg(long, env, value_name = "DURATION", default_value = "20s", value_parser = positive_duration)]
    pub feed_timeout: Duration,

    /// Largest snapshot, both before and after decompression
    #[arg(long, env, value_name = "SIZE", default_value = "32MiB", value_parser = byte_size)]
    pub feed_max_size: usize,

    /// User name for basic authentication [default: the one in the URL]
    #[arg(long, env, value_name = "NAME")]
    pub feed_username: Option<Secret>,

    /// Password for basic authentication [default: the one in the URL]
    #[arg(long, env, value_name = "PASSWORD")]
    pub feed_password: Option<Secret>,

    /// A request header, such as an API key. Repeat the flag, or give one a line
    #[arg(long, env, alias = "feed-header", value_name = "NAME: VALUE", value_delimiter = '\n')]
    pub feed_headers: Vec<Secret>,

    /// GET or POST [default: POST with FEED_BODY, and otherwise GET]
    #[arg(long, env, value_name = "METHOD", value_parser = method)]
    pub feed_method: Option<Method>,

    /// The request's body, for a feed that needs POST
    #[arg(long, env, value_name = "TEXT")]
    pub feed_body: Option<Secret>,

    /// PEM file of the only authorities to trust for https [default: the system's]
    #[arg(long, env, value_name = "FILE")]
    pub feed_ca_file: Option<PathBuf>,
}

fn method(text: &str) -> Result<Method, &'static str> {
    let is_named = |method: &Method| text.trim().eq_ignore_ascii_case(method.as_str());
    [Method::GET, Method::POST].into_iter().find(is_named).ok_or("expected GET or POST")
}
