//! The gateway's settings.

use std::net::SocketAddr;
use std::time::Duration;

use h3o::Resolution;
use rtd_service::Secret;
use rtd_service::settings::{byte_size, listen_address, positive_duration};

const OPENSTREETMAP_TILES: &str = "https://tile.openstreetmap.org/{z}/{x}/{y}.png";

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Live map")]
pub struct LiveSettings {
    /// Where to serve the map and the channels: HOST:PORT, or a port on loopback [default: 8080,
    /// or a free port if that is taken]
    #[arg(long, env, value_name = "ADDRESS", value_parser = listen_address)]
    pub live_listen: Option<SocketAddr>,

    /// Clients need this token to write. Required beyond loopback, unless LIVE_READ_ONLY is set
    #[arg(long, env, value_name = "TOKEN")]
    pub live_token: Option<Secret>,

    /// Clients with this token count as the owner of every client's channel
    #[arg(long, env, value_name = "TOKEN")]
    pub live_admin_token: Option<Secret>,

    /// Let no client write
    #[arg(long, env)]
    pub live_read_only: bool,

    /// Sites whose pages may connect, beside our own: https://a.example,https://b.example, or *
    #[arg(long, env, value_name = "ORIGINS", value_delimiter = ',', value_parser = origin)]
    pub live_allowed_origins: Vec<String>,

    /// Raster tiles for the base map, as a URL with {z}, {x} and {y}, or none. Visitors see it
    #[arg(long, env, value_name = "URL", default_value = OPENSTREETMAP_TILES)]
    pub live_basemap: Secret,

    /// The base map's credit line
    #[arg(long, env, value_name = "TEXT", default_value = "© OpenStreetMap contributors")]
    pub live_basemap_credit: String,

    /// How long a vehicle stays without a new report, by its feed's clock, and the window of the
    /// cells' speeds
    #[arg(long, env, value_name = "DURATION", default_value = "10m", value_parser = positive_duration)]
    pub live_expire_after: Duration,

    /// H3 resolution of the rtd/area/ channels
    #[arg(long, env, value_name = "0-15", default_value = "6")]
    pub live_area_resolution: Resolution,

    /// H3 resolution of the map's speed cells
    #[arg(long, env, value_name = "0-15", default_value = "8")]
    pub live_cell_resolution: Resolution,

    /// The most WebSocket connections
    #[arg(long, env, value_name = "N", default_value = "2000")]
    pub live_max_connections: u16,

    /// The most channels that clients may create, and the most groups
    #[arg(long, env, value_name = "N", default_value = "1000")]
    pub live_max_channels: u16,

    /// The largest message that a client may send
    #[arg(long, env, value_name = "SIZE", default_value = "1MiB", value_parser = byte_size)]
    pub live_max_frame: usize,
}

impl LiveSettings {
    pub(crate) fn window_millis(&self) -> i64 {
        self.live_expire_after.as_millis().try_into().unwrap_or(i64::MAX)
    }

    /// The tile address, or `None` for no base map.
    pub(crate) fn tiles(&self) -> anyhow::Result<Option<String>> {
        let template = self.live_basemap.expose();
        if template.eq_ignore_ascii_case("none") {
            return Ok(None);
        }
        anyhow::ensure!(
            template.starts_with("http")
                && ["{z}", "{x}", "y}"].iter().all(|p| template.contains(p)),
            "LIVE_BASEMAP must be none, or an http(s) URL with {{z}}, {{x}} and {{y}}"
        );
        Ok(Some(template.to_owned()))
    }
}

/// An origin as browsers write it.
fn origin(text: &str) -> Result<String, String> {
    match (text.trim(), url::Url::parse(text).map(|url| url.origin())) {
        ("*", _) => Ok("*".into()),
        (_, Ok(origin)) if origin.is_tuple() => Ok(origin.ascii_serialization()),
        _ => Err("expected an origin such as https://maps.example, or *".into()),
    }
}

#[cfg(test)]
pub(crate) fn for_test(variables: &[(&str, &str)]) -> LiveSettings {
    #[derive(clap::Parser)]
    struct Settings {
        #[command(flatten)]
        live: LiveSettings,
    }
    rtd_service::settings::parse_from::<Settings>(&[], variables).unwrap().live
}
