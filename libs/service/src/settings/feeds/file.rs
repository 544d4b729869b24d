//! The TOML of `FEEDS_FILE`. What it does not understand is an error with a line.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use rtd_model::{FEED_NAME_RULE, is_feed_name};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::keys::{KEYS, Key, Kind, NAME, SIMULATE, URL};
use super::{FeedEntry, Setting};
use crate::settings::trimmed;

pub(super) fn parse(text: &str, file: &Arc<Path>) -> anyhow::Result<Vec<FeedEntry>> {
    let lines = Lines(text.match_indices('\n').map(|(offset, _)| offset).collect());
    // The parser's own display quotes the line.
    let document = DeTable::parse(text).map_err(|error| match error.span() {
        Some(span) => {
            let line = lines.at(span.start);
            let hint = text.lines().nth(line - 1).map_or("", pasted_characters);
            anyhow!("line {line}: {}{hint}", error.message())
        }
        None => anyhow!("{}", error.message()),
    })?;

    let (mut entries, mut lines_by_name) = (Vec::new(), HashMap::new());
    for (key, value) in document.get_ref() {
        let feeds = value.get_ref().as_array();
        let feeds = feeds.filter(|_| key.get_ref().eq_ignore_ascii_case("feed"));
        let feeds = feeds.with_context(|| {
            let (line, key) = (lines.of(key), key.get_ref());
            format!("line {line}: expected [[feed]], with two pairs of brackets, before {key:?}")
        })?;
        for feed in feeds.iter() {
            let (entry, line) = (entry(feed, &lines, file)?, lines.of(feed));
            // Some file systems and index names ignore letter case.
            if let Some(first) = lines_by_name.insert(entry.name.to_ascii_lowercase(), line) {
                bail!("line {line}: the name {} is taken by the feed at line {first}", entry.name);
            }
            entries.push(entry);
        }
    }
    ensure!(!entries.is_empty(), "it has no [[feed]]");
    Ok(entries)
}

/// Web pages and word processors put these in, and they are hard to see.
fn pasted_characters(line: &str) -> &'static str {
    let is_pasted = |it: char| "‘’“”".contains(it) || (it.is_whitespace() && !it.is_ascii());
    if line.contains(is_pasted) { "; the line has a curly quote or a no-break space" } else { "" }
}

fn entry(feed: &Spanned<DeValue>, lines: &Lines, file: &Arc<Path>) -> anyhow::Result<FeedEntry> {
    let start = lines.of(feed);
    let table = feed.get_ref().as_table();
    let mut settings = Vec::<Setting>::new();
    for (written, value) in table.with_context(|| format!("line {start}: expected [[feed]]"))? {
        let line = lines.of(written);
        let key = Key::named(written.get_ref()).with_context(|| {
            let known: Vec<_> = KEYS.iter().map(Key::to_string).collect();
            let (written, known) = (written.get_ref(), known.join(", "));
            format!("line {line}: {written:?} is not a setting of a feed, which may have {known}")
        })?;
        ensure!(settings.iter().all(|it| it.key != key), "line {line}: {key} is given twice");
        let value = match key.kind {
            Kind::Headers => headers(value.get_ref()),
            _ => scalar(value.get_ref()),
        };
        let value = value.with_context(|| format!("line {line}: {key}"))?;
        settings.push(Setting { key, value, line });
    }
    // As with a variable.
    settings.retain(|setting| !setting.value.is_empty());

    let find = |key| settings.iter().find(|setting| setting.key == key);
    let name = find(NAME).with_context(|| format!("line {start}: the feed has no name"))?;
    ensure!(is_feed_name(&name.value), "line {}: {FEED_NAME_RULE}", name.line);
    let name = name.value.clone();
    let is_simulated = find(SIMULATE).is_some_and(|it| it.value.eq_ignore_ascii_case("true"));
    ensure!(find(URL).is_some() || is_simulated, "line {start}: feed {name} has no url");
    Ok(FeedEntry { name, file: file.clone(), settings })
}

fn scalar(value: &DeValue) -> anyhow::Result<String> {
    Ok(match value {
        DeValue::String(text) => trimmed(text).to_owned(),
        DeValue::Integer(number) if number.radix() == 10 => number.as_str().to_owned(),
        DeValue::Float(number) => number.as_str().to_owned(),
        DeValue::Boolean(truth) => truth.to_string(),
        _ => bail!("expected text in quotes, a decimal number, true or false"),
    })
}

/// One `Name: value` a line.
fn headers(value: &DeValue) -> anyhow::Result<String> {
    let lines: anyhow::Result<Vec<_>> = match value {
        DeValue::Array(lines) => lines.iter().map(|line| scalar(line.get_ref())).collect(),
        DeValue::Table(table) => (table.iter())
            .map(|(name, value)| Ok(format!("{}: {}", name.get_ref(), scalar(value.get_ref())?)))
            .collect(),
        line => return scalar(line),
    };
    Ok(lines?.join("\n"))
}

/// The offsets of the line ends.
struct Lines(Vec<usize>);

impl Lines {
    fn at(&self, offset: usize) -> usize {
        self.0.partition_point(|end| *end < offset) + 1
    }

    fn of<T>(&self, item: &Spanned<T>) -> usize {
        self.at(item.span().start)
    }
}
