//! The cases for foreign keys, cogroups, versions and suppression. The peer's `TableTopologies`
//! class has the same in Java.

use std::time::Duration;

use anyhow::{Result, bail};
use kstreams::prelude::*;
use kstreams::state::{Version, Written};

use crate::cases::Case;
use crate::topologies::{
    TEXT, Text, flatten, is_even, key_in, merge_sessions, pair, raw, store, stream, table,
};

type Table = KTable<Text, String>;

/// Shows each row that enters or leaves a group, and so the old values that a table passes on.
fn regrouped(table: &Table) -> Table {
    table.group_by(|_, value| (Some("all".to_owned()), value), Grouped::with(TEXT, Utf8)).aggregate(
        || "0".to_owned(),
        |_, value, so_far| format!("{so_far}+{value}"),
        |_, value, so_far| format!("{so_far}-{value}"),
        &store("regrouped", Utf8),
    )
}

fn some(stream: KStream<Text, String>) -> KStream<Text, Text> {
    stream.map_values(|_, value| Some(value))
}

pub fn foreign(builder: &StreamsBuilder, case: &Case, kind: &str) -> Result<Table> {
    let (select, results) = (|_: &Text, value: &String| key_in(value), store("results", Utf8));
    let a =
        if kind == "versioned" { versioned_table(builder, case, "a") } else { table(builder, "a") };
    let b = match kind {
        "self" => a.clone(),
        "versioned" => versioned_table(builder, case, "b"),
        "filtered" => table(builder, "b").filter(|_, value| is_even(value)),
        _ => table(builder, "b"),
    };
    Ok(match kind {
        "inner" | "self" | "filtered" => a.join_by_foreign_key(&b, select, pair, &results),
        "left" | "versioned" => a.left_join_by_foreign_key(&b, select, pair, &results),
        "regrouped" => regrouped(&a.join_by_foreign_key(&b, select, pair, &results)),
        _ => bail!("no foreign-key join {kind}"),
    })
}

pub fn cogroup(builder: &StreamsBuilder, case: &Case, kind: &str) -> Result<KStream<Text, Text>> {
    let [size, advance, grace] = [case.size, case.advance, case.grace].map(Duration::from_millis);
    let (a, b, serdes) = (stream(builder, "a"), stream(builder, "b"), Grouped::with(TEXT, Utf8));
    let b = if kind == "rekeyed" { b.select_key(|_, value| key_in(value)) } else { b };
    let both = (a.group_by_key(serdes.clone()))
        .cogroup(|_, value, so_far| format!("{so_far}+{value}"))
        .cogroup(&b.group_by_key(serdes), |_, value, so_far| format!("{so_far}*{value}"));
    let (start, texts) = (|| "0".to_owned(), store("texts", Utf8));
    let windows = match kind {
        "plain" | "rekeyed" => return Ok(both.aggregate(start, &texts).to_stream()),
        "tumbling" => Windows::tumbling(size),
        "hopping" => Windows::hopping(size, advance),
        "sliding" => Windows::sliding(size),
        "session" => {
            let sessions = both.sessions(SessionWindows::with_gap(size).grace(grace));
            return Ok(flatten(&sessions.aggregate(start, merge_sessions, &texts.windowed())));
        }
        _ => bail!("no cogroup {kind}"),
    };
    Ok(flatten(&both.windowed_by(windows.grace(grace)).aggregate(start, &texts.windowed())))
}

fn history(case: &Case, name: &str) -> VersionedStore<Text, String> {
    store(name, Utf8).versioned(Duration::from_millis(case.history))
}

fn versioned_table(builder: &StreamsBuilder, case: &Case, topic: &str) -> Table {
    builder.versioned_table(topic, Consumed::with(TEXT, Utf8), &history(case, topic))
}

pub fn versioned(builder: &StreamsBuilder, case: &Case, kind: &str) -> Result<KStream<Text, Text>> {
    let (a, b) = (|| versioned_table(builder, case, "a"), || versioned_table(builder, case, "b"));
    let (grace, waiting) = (JoinGrace::of(Duration::from_millis(case.grace)), store("wait", Utf8));
    let records = || stream(builder, "a");
    Ok(match kind {
        "table" => a().to_stream(),
        "from_stream" => raw(builder, "a").to_versioned_table(&history(case, "t")).to_stream(),
        "filter" => a().filter(|_, value| is_even(value)).to_stream(),
        "regrouped" => regrouped(&a()).to_stream(),
        "join" => a().outer_join(&b(), pair).to_stream(),
        "lookup" => some(records().join_table(&b(), pair)),
        "left_lookup" => {
            let mapped = b().map_values(|key, value| pair(key.clone(), value));
            some(records().left_join_table(&mapped, pair))
        }
        "grace" => some(records().join_table_with_grace(&b(), pair, grace, &waiting)),
        "left_grace" => some(records().left_join_table_with_grace(&b(), pair, grace, &waiting)),
        "store" => {
            let (store, back) = (history(case, "t"), case.size as i64);
            let keyed = raw(builder, "a").filter(|key, _| key.is_some());
            keyed.process(move |setup| Exercise { store: setup.version_store(&store), back })
        }
        _ => bail!("no versioned operator {kind}"),
    })
}

/// Writes each record, and tells what the write and two reads give.
struct Exercise {
    store: VersionStore<Text, String>,
    back: i64,
}

impl Processor<Text, Text, Text, Text> for Exercise {
    fn process(
        &mut self,
        context: &mut Context<'_, Text, Text>,
        record: Record<Text, Text>,
    ) -> kstreams::Result<()> {
        let show = |version: Option<Version<String>>| {
            version.map_or("null".to_owned(), |it| format!("{}@{}", it.value, it.timestamp))
        };
        let (key, time) = (&record.key, record.timestamp);
        let written = match &record.value {
            None => show(self.store.delete(key, time)?),
            Some(value) => match self.store.put(key, value, time)? {
                Written::Latest => "latest".into(),
                Written::Refused => "refused".into(),
                Written::SupersededAt(time) => time.to_string(),
            },
        };
        let earlier = self.store.get_as_of(key, i64::max(time - self.back, 0))?;
        let told = format!("{written} {} {}", show(self.store.get(key)?), show(earlier));
        context.forward(record.map_value(|_| Some(told)))
    }
}

pub fn suppress(builder: &StreamsBuilder, case: &Case, kind: &str) -> Result<KStream<Text, Text>> {
    let [size, limit] = [case.size, case.grace].map(Duration::from_millis);
    let rule = Suppressed::until_time_limit(limit);
    let calm = |table: Table, rule| table.suppress(rule, &store("waiting", Utf8));
    let (a, b) = (|| table(builder, "a"), || table(builder, "b"));
    let (grouped, join) = (|| stream(builder, "a").grouped(), |a, b| format!("{a}+{b}"));
    Ok(match kind {
        "table" => calm(a(), rule).to_stream(),
        "bounded" => calm(a(), rule.max_records(1 + case.size % 2)).to_stream(),
        "aggregate" => calm(grouped().reduce(join, &store("texts", Utf8)), rule).to_stream(),
        "lookup" => some(stream(builder, "a").left_join_table(&calm(b(), rule), pair)),
        // An outer join would show that Kafka Streams passes on the wrong old value.
        "join" => a().left_join(&calm(b(), rule), pair).to_stream(),
        "tumbling" => {
            let windowed = grouped().windowed_by(Windows::tumbling(size).grace(size));
            let waiting = Store::in_memory("waiting", WindowedKey::time(TEXT, size), Utf8);
            flatten(
                &windowed.reduce(join, &store("texts", Utf8).windowed()).suppress(rule, &waiting),
            )
        }
        _ => bail!("no suppression {kind}"),
    })
}
