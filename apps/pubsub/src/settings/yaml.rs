//! Reads a YAML file of settings, whose keys may be in any letter case.

use std::fmt;
use std::io::ErrorKind;
use std::marker::PhantomData;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeOwned, DeserializeSeed, IntoDeserializer, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

const MAX_FILE_BYTES: u64 = 64 << 10;

/// A file that is missing or empty gives the default.
pub(super) fn read<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    match path.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(T::default()),
        found => ensure!(found?.len() <= MAX_FILE_BYTES, "it is over {MAX_FILE_BYTES} bytes"),
    }
    let text = std::fs::read_to_string(path)?;
    // The parser refuses a tab on an otherwise blank line.
    let lines: Vec<_> = text.trim_start_matches('\u{feff}').lines().map(str::trim_end).collect();
    match serde_norway::from_str::<Option<AnyCase<T>>>(&lines.join("\n")) {
        Ok(settings) => Ok(settings.map(|it| it.0).unwrap_or_default()),
        // The parser's own message can quote the file, which may hold a password.
        Err(error) => {
            let line = error.location().map_or(1, |at| at.line());
            Err(anyhow!("line {line}: expected `key: value`, with a value of the key's type"))
        }
    }
}

/// Values are not buffered on the way, which would turn the version `1.10` into `1.1`.
struct AnyCase<T>(T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for AnyCase<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Settings(PhantomData)).map(Self)
    }
}

struct Settings<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for Settings<T> {
    type Value = T;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("keys and values")
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<T, A::Error> {
        T::deserialize(MapAccessDeserializer::new(LowerCaseKeys(entries)))
    }
}

struct LowerCaseKeys<A>(A);

impl<'de, A: MapAccess<'de>> MapAccess<'de> for LowerCaseKeys<A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, A::Error> {
        let key = self.0.next_key::<String>()?;
        key.map(|key| seed.deserialize(key.to_lowercase().into_deserializer())).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.0.next_value_seed(seed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Default, PartialEq, Deserialize)]
    struct Example {
        version: Option<String>,
        message: Option<String>,
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() -> Result<()> {
        let clean = "# Ours\nversion: 1.10\n\nmessage: ' Topic Deleted '\n";
        let expected =
            Example { version: Some("1.10".into()), message: Some(" Topic Deleted ".into()) };
        let file = tempfile::NamedTempFile::new()?;
        for saved in [
            clean.to_owned(),
            format!("\u{feff}{}", clean.replace('\n', "\r\n")),
            clean.replace('\n', "\t \n"),
            clean.replace('\n', "\n  "),
            clean.trim_end().to_owned(),
            clean.replace("version", "Version").replace("message", "MESSAGE"),
        ] {
            std::fs::write(&file, &saved)?;
            assert_eq!(read::<Example>(file.path())?, expected, "{saved:?}");
        }
        Ok(())
    }
}
