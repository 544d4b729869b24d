//! Parsers for kinds of value that many settings share. Use them as a clap `value_parser`.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

use rtd_model::METERS_PER_MILE;

use crate::display::METERS_PER_FOOT;

/// Keeps every sum of a duration and a clock reading far from overflow.
const LONGEST_DURATION: Duration = Duration::from_secs(100 * 366 * 86_400);

/// Without the white space around it, or the byte order mark of a file that it was read from.
pub fn trimmed(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}

/// A duration such as `100ms`, `30s`, `5m` or `1h 30m`. A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let parsed = match text.trim().parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        // Lower case, since `5M` would otherwise be five months.
        Err(_) => humantime::parse_duration(&text.to_lowercase()).ok(),
    };
    match parsed {
        Some(duration) if duration <= LONGEST_DURATION => Ok(duration),
        Some(_) => Err("the limit is 100 years".into()),
        None => Err("expected a duration such as 30, 30s, 100ms, 5m or 24h".into()),
    }
}

/// A [`duration`] of at least a millisecond.
pub fn positive_duration(text: &str) -> Result<Duration, String> {
    let duration = duration(text)?;
    if duration.as_millis() == 0 { Err("it must be at least 1ms".into()) } else { Ok(duration) }
}

/// Metres, from a distance such as `50m`, `0.5 km`, `200ft` or `1mi`. A bare number is metres.
pub fn distance(text: &str) -> Result<f64, String> {
    let text = text.trim().to_lowercase();
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = match &text[number.len()..] {
        "" | "m" | "meter" | "meters" | "metre" | "metres" => Some(1.0),
        "km" | "kilometer" | "kilometers" | "kilometre" | "kilometres" => Some(1000.0),
        "ft" | "foot" | "feet" => Some(METERS_PER_FOOT),
        "mi" | "mile" | "miles" => Some(METERS_PER_MILE),
        _ => None,
    };
    let meters = unit.zip(number.trim().parse::<f64>().ok()).map(|(unit, count)| unit * count);
    (meters.filter(|meters| meters.is_finite() && meters.is_sign_positive()))
        .ok_or_else(|| "expected a distance such as 50, 50m, 0.5km, 200ft or 1mi".into())
}

/// A number of bytes such as `65536`, `500kB` or `64MiB`.
pub fn byte_size(text: &str) -> Result<usize, String> {
    let size = text.trim().parse::<bytesize::ByteSize>().ok();
    size.and_then(|size| usize::try_from(size.as_u64()).ok())
        .ok_or_else(|| "expected a size such as 65536, 500kB or 64MiB".into())
}

/// `HOST:PORT`, or a bare port, which is on loopback.
pub fn listen_address(text: &str) -> Result<SocketAddr, String> {
    if let Ok(port) = text.parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    // `localhost` has two addresses, and most clients try the IPv4 one.
    let address = text.to_socket_addrs().ok().and_then(|all| all.min_by_key(SocketAddr::is_ipv6));
    address.ok_or_else(|| "expected a port, or an address such as 0.0.0.0:9460".into())
}

/// The pairs of the variable `setting`, which has the form `NAME=VALUE;NAME=VALUE`.
pub fn properties<'a>(setting: &str, listed: &'a str) -> anyhow::Result<Vec<(&'a str, &'a str)>> {
    let pairs = listed.split([';', '\n']).filter(|text| !text.trim().is_empty()).map(|pair| {
        let (name, value) = pair.split_once('=').unwrap_or_default();
        anyhow::ensure!(!name.is_empty(), "{setting}: expected NAME=VALUE;NAME=VALUE");
        Ok((name.trim(), value.trim()))
    });
    pairs.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_take_a_unit_or_mean_seconds() {
        for (text, millis) in [
            ("0", 0),
            ("30", 30_000),
            ("0.5", 500),
            ("30 s", 30_000),
            ("100ms", 100),
            ("5M", 300_000),
        ] {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "-1", "NaN", "inf", "1e18", "1,5", "soon"] {
            assert!(duration(text).is_err(), "{text}");
        }
        assert!(positive_duration("0s").is_err());
    }

    #[test]
    fn distances_take_a_unit_or_mean_metres() {
        for (text, meters) in
            [("0", 0.0), ("50", 50.0), ("50M", 50.0), (" 0.5 km", 500.0), ("1 mile", 1609.344)]
        {
            assert_eq!(distance(text), Ok(meters), "{text}");
        }
        assert!((distance("200ft").unwrap() - 60.96).abs() < 1e-9);
        for text in ["", "m", "-1m", "NaN", "inf m", "1e308km", "1,5km", "5 mph", "5s"] {
            assert!(distance(text).is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_take_decimal_and_binary_units() {
        assert_eq!(byte_size("1000"), Ok(1000));
        assert_eq!(byte_size("2 kb"), Ok(2000));
        assert_eq!(byte_size("64MiB"), Ok(64 << 20));
        assert!(byte_size("-1").is_err() && byte_size("lots").is_err());
    }

    #[test]
    fn a_bare_port_listens_on_loopback() {
        assert_eq!(listen_address("80").unwrap().to_string(), "127.0.0.1:80");
        assert_eq!(listen_address("0.0.0.0:80").unwrap().to_string(), "0.0.0.0:80");
        assert!(listen_address("70000").is_err());
    }
}
