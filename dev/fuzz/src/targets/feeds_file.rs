//! `FEEDS_FILE`: any text, and the same text as a password.

use std::path::Path;

use rtd_feed::FeedSettings;
use rtd_model::is_feed_name;
use rtd_service::settings::{FeedEntry, defaults, trimmed};
use rtd_stream::StreamSettings;

use super::as_on_windows;

fn read(text: &str) -> Option<Vec<(String, FeedSettings, StreamSettings)>> {
    let entries = FeedEntry::parse_all(text, Path::new("/feeds.toml")).ok()?;
    let settings = |entry: FeedEntry| {
        assert!(is_feed_name(&entry.name));
        let (feed, rules) = (entry.over(&defaults()).ok()?, entry.over(&defaults()).ok()?);
        Some((entry.name, feed, rules))
    };
    entries.into_iter().map(settings).collect()
}

pub fn run(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let feeds = read(text);
    if !text.contains(['\r', '\u{feff}']) {
        assert_eq!(format!("{:?}", read(&as_on_windows(text))), format!("{feeds:?}"));
    }

    let escaped = text.replace("${", "$${");
    let quoted: String = escaped.chars().map(|it| format!("\\U{:08x}", u32::from(it))).collect();
    let feeds = read(&format!("[[feed]]\nname = 'a'\nurl = 'x'\npassword = \"{quoted}\""));
    let password = feeds.unwrap().remove(0).1.fetch.feed_password;
    assert_eq!(password.as_ref().map_or("", |secret| secret.expose()), trimmed(text));
}

pub fn seeds() -> Vec<Vec<u8>> {
    let two = "[[feed]]\nname = 'a'\nurl = 'http://a/$${X}'\nPOLL_INTERVAL = 1_0\n\
               headers = { A = 'b' }\nmax_speed_mph = 9e1\n\n\
               [[Feed]] # b\nname = 2\nsimulate = true\nheaders = ['A: b']\nca_file = 'ca.pem'";
    vec![two.into(), "feed = [{ name = 'a', url = '${HOME}', speed_window = '1m' }]".into()]
}
