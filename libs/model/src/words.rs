//! Fields that hold one of a few words. They are strings in Avro, whose symbols cannot have a hyphen.

use kstreams_registry::Datum;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $word:literal),+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $($variant),+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $word),+
                }
            }

            pub fn named(word: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|it| it.name() == word)
            }
        }

        impl Datum for $name {
            fn write(&self, out: &mut Vec<u8>) {
                (self.name().len() as i64).write(out);
                out.extend_from_slice(self.name().as_bytes());
            }

            fn read(bytes: &mut &[u8]) -> Option<Self> {
                Self::named(&String::read(bytes)?)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.name())
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let word = String::deserialize(deserializer)?;
                Self::named(&word).ok_or_else(|| serde::de::Error::unknown_variant(&word, &[$($word),+]))
            }
        }
    };
}

words! {
    /// What the timetable made of a report.
    Match { Matched = "matched", NoTrip = "no-trip", UnknownTrip = "unknown-trip", OffRoute = "off-route" }
}

words! {
    /// A visit's time against the timetable's.
    Adherence { Early = "early", OnTime = "on-time", Late = "late" }
}

words! {
    /// A headway against the scheduled one.
    Spacing { Bunched = "bunched", Regular = "regular", Gapped = "gapped" }
}
