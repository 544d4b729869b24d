//! The settings that a feed may have of its own. No stage knows them all, so they are listed here.

use std::fmt;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Key {
    pub flag: &'static str,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Plain,
    /// Relative to the file's folder.
    Path,
    /// A URL or a [`Kind::Path`].
    Source,
    /// Text, a list or a table.
    Headers,
}

pub(super) const NAME: Key = plain("feed-name");
pub(super) const URL: Key = Key { flag: "feed-url", kind: Kind::Source };
pub(super) const SIMULATE: Key = plain("simulate");

pub(super) const KEYS: &[Key] = &[
    NAME,
    URL,
    Key { flag: "gtfs-url", kind: Kind::Source },
    plain("gtfs-refresh"),
    plain("gtfs-timeout"),
    plain("gtfs-max-size"),
    // Polling
    plain("poll-interval"),
    plain("feed-frozen-after"),
    plain("feed-backlog"),
    plain("feed-timeout"),
    plain("feed-max-size"),
    plain("feed-method"),
    plain("feed-body"),
    SIMULATE,
    plain("simulate-vehicles"),
    plain("simulate-seed"),
    plain("simulate-snapshots"),
    plain("simulate-until"),
    // Login
    plain("feed-username"),
    plain("feed-password"),
    Key { flag: "feed-headers", kind: Kind::Headers },
    Key { flag: "feed-ca-file", kind: Kind::Path },
    // Rules
    plain("max-speed-mph"),
    plain("max-gap"),
    plain("max-ahead"),
    plain("forget-after"),
    plain("cell-resolution"),
    plain("speed-window"),
    plain("speed-grace"),
    plain("idle-timeout"),
    plain("silent-after"),
    plain("stuck-after"),
    plain("max-layover"),
    plain("stuck-radius"),
    plain("on-time-early"),
    plain("on-time-late"),
    plain("bunched-below"),
    plain("gapped-above"),
    plain("off-route-after"),
];

const fn plain(flag: &'static str) -> Key {
    Key { flag, kind: Kind::Plain }
}

impl Key {
    /// In any letter case and style, with or without `feed_`.
    pub fn named(written: &str) -> Option<Self> {
        let stem = |name: &str| {
            let letters = name.replace(['_', '-'], "").to_ascii_lowercase();
            letters.strip_prefix("feed").unwrap_or(&letters).to_owned()
        };
        let wanted = stem(written);
        KEYS.iter().copied().find(|key| stem(key.flag) == wanted)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.flag.trim_start_matches("feed-").replace('-', "_"))
    }
}
