//! Each case as a kstreams topology from topics `a` and `b` to `out`. The peer's `Topologies` class
//! has the same in Java. Aggregates are concatenations, so that they show order as well as content.

use std::sync::mpsc::Sender;
use std::time::Duration;

use anyhow::{Result, bail};
use kstreams::prelude::*;
use kstreams::processor::Data;
use kstreams::serdes::Serde;

use crate::cases::Case;
use crate::{edges, tables};

/// Keys and values may be null.
pub type Text = Option<String>;
pub const TEXT: Nullable<Utf8> = Nullable(Utf8);

pub fn build(case: &Case, effects: Sender<(Text, Text)>) -> Result<Topology> {
    let builder = StreamsBuilder::new();
    let parts: Vec<&str> = case.operator.split('.').collect();
    let output = match parts[..] {
        ["table", ..] => table_operator(&builder, parts.get(1).copied())?.to_stream(),
        [name] => stateless(&builder, name)?,
        ["streams", kind] => stream_join(&builder, case, kind)?.map_values(|_, value| Some(value)),
        [target @ ("lookup" | "global"), kind] => {
            lookup(&builder, target, kind)?.map_values(|_, value| Some(value))
        }
        ["tables", kind] => table_join(&builder, kind)?.to_stream(),
        ["edge", kind] => edges::build(&builder, kind, effects)?,
        ["foreign", kind] => tables::foreign(&builder, case, kind)?.to_stream(),
        ["cogroup", kind] => tables::cogroup(&builder, case, kind)?,
        ["versioned", kind] => tables::versioned(&builder, case, kind)?,
        ["suppress", kind] => tables::suppress(&builder, case, kind)?,
        [grouping, function, ref emit @ ..] => {
            aggregation(&builder, case, grouping, function, !emit.is_empty())?
        }
        [] => bail!("an operator needs a name"),
    };
    output.to("out", Produced::with(TEXT, TEXT));
    Ok(builder.build()?)
}

pub fn raw(builder: &StreamsBuilder, topic: &str) -> KStream<Text, Text> {
    builder.stream(topic, Consumed::with(TEXT, TEXT))
}

/// Most of Kafka Streams' stateful operators skip null values. Here the type says whether there are any.
pub fn stream(builder: &StreamsBuilder, topic: &str) -> KStream<Text, String> {
    raw(builder, topic).flat_map_values(|_, value| value)
}

pub fn store<V: Data>(name: &str, value: impl Serde<Item = V>) -> Store<Text, V> {
    Store::in_memory(name, TEXT, value)
}

pub fn table(builder: &StreamsBuilder, topic: &str) -> KTable<Text, String> {
    builder.table(topic, Consumed::with(TEXT, Utf8), &store(topic, Utf8))
}

pub fn show(text: &Text) -> &str {
    text.as_deref().unwrap_or("null")
}

/// A value's first two characters are another key, and `k3` stands for a null one.
pub fn key_in(value: &str) -> Text {
    Some(value[..2].to_owned()).filter(|key| key != "k3")
}

pub fn is_even(value: &str) -> bool {
    value.ends_with(['0', '2', '4', '6', '8'])
}

pub fn pair(left: impl Into<Text>, right: impl Into<Text>) -> String {
    format!("({},{})", show(&left.into()), show(&right.into()))
}

fn stateless(builder: &StreamsBuilder, name: &str) -> Result<KStream<Text, Text>> {
    let a = raw(builder, "a");
    let rekeyed = || a.select_key(|_, value| value.as_deref().and_then(key_in));
    Ok(match name {
        "filter" => a.filter(|_, value| is_even(show(value))),
        "map" => a.map(|key, value| (value, key)),
        "map_values" => a.map_values(|key, value| Some(pair(key.clone(), value))),
        "select_key" => rekeyed(),
        "flat_map" => a.flat_map(|key, value| [(key.clone(), value.clone()), (value, key)]),
        "flat_map_values" => a.flat_map_values(|_, value| {
            value
                .iter()
                .flat_map(|v| v.split('.'))
                .map(|part| Some(part.to_owned()))
                .collect::<Vec<_>>()
        }),
        "peek" => a.peek(|_, _| {}),
        "merge" => a.merge(&raw(builder, "b")),
        "repartition" => {
            // Kafka Streams drops null keys here; kstreams leaves that to the next operator.
            rekeyed().repartition("moved", Grouped::with(TEXT, TEXT)).filter(|key, _| key.is_some())
        }
        "branch" => {
            let split = a.split();
            let tagged = |branch: KStream<Text, Text>, tag: &'static str| {
                branch.map_values(move |_, value| Some(pair(tag.to_owned(), value)))
            };
            let even = tagged(split.branch(|_, value| is_even(show(value))), "even");
            let first = tagged(split.branch(|key, _| show(key) == "k0"), "first");
            even.merge(&first).merge(&tagged(split.default_branch(), "rest"))
        }
        _ => bail!("no operator {name}"),
    })
}

fn table_operator(builder: &StreamsBuilder, name: Option<&str>) -> Result<KTable<Text, String>> {
    Ok(match name {
        None => table(builder, "a"),
        Some("filter") => table(builder, "a").filter(|_, value| is_even(value)),
        Some("map_values") => table(builder, "a").map_values(|key, value| pair(key.clone(), value)),
        Some("from_stream") => raw(builder, "a").to_table(&store("t", Utf8)),
        Some("from_values") => stream(builder, "a").to_table(&store("t", Utf8)),
        Some("from_rekeyed") => raw(builder, "a")
            .select_key(|key, _| key.map(|key| key.replace('2', "1")))
            .to_table(&store("t", Utf8)),
        Some(name) => bail!("no table operator {name}"),
    })
}

fn aggregation(
    builder: &StreamsBuilder,
    case: &Case,
    grouping: &str,
    function: &str,
    is_final: bool,
) -> Result<KStream<Text, Text>> {
    let [size, advance, grace] = [case.size, case.advance, case.grace].map(Duration::from_millis);
    let (counts, texts, serdes) =
        (store("counts", Long), store("texts", Utf8), Grouped::with(TEXT, Utf8));
    let join = |so_far: String, value: String| format!("{so_far}+{value}");
    let (start, add) = (|| "0".to_owned(), move |_: &Text, value, so_far| join(so_far, value));
    let text = |_: &_, count: i64| count.to_string();

    let windows = match grouping {
        "table_group" => {
            let grouped = table(builder, "a").group_by(|_, value| (key_in(&value), value), serdes);
            let take = |so_far: String, value: String| format!("{so_far}-{value}");
            let result = match function {
                "count" => grouped.count(&counts).map_values(text),
                "reduce" => grouped.reduce(join, take, &texts),
                _ => grouped.aggregate(
                    start,
                    add,
                    move |_, value, so_far| take(so_far, value),
                    &texts,
                ),
            };
            return Ok(result.to_stream());
        }
        "by_key" | "by_value" => {
            let a = stream(builder, "a");
            let grouped = if grouping == "by_key" {
                a.group_by_key(serdes)
            } else {
                a.group_by(|_, value| key_in(value), serdes)
            };
            let result = match function {
                "count" => grouped.count(&counts).map_values(text),
                "reduce" => grouped.reduce(join, &texts),
                _ => grouped.aggregate(start, add, &texts),
            };
            return Ok(result.to_stream());
        }
        "tumbling" => Some(Windows::tumbling(size)),
        "hopping" => Some(Windows::hopping(size, advance)),
        "sliding" => Some(Windows::sliding(size)),
        "session" => None,
        _ => bail!("no grouping {grouping}"),
    };

    // Unlike its other aggregations, Kafka Streams' time and session windows take null values.
    let a = if function == "reduce" || grouping == "sliding" {
        stream(builder, "a")
    } else {
        raw(builder, "a").map_values(|_, value| show(&value).to_owned())
    };
    let (grouped, counts, texts) = (a.group_by_key(serdes), counts.windowed(), texts.windowed());
    let text = |_: &_, count: i64| count.to_string();
    let result = if let Some(windows) = windows {
        let windowed = grouped.windowed_by(windows.grace(grace));
        let windowed = if is_final { windowed.emit_final() } else { windowed };
        match function {
            "count" => windowed.count(&counts).map_values(text),
            "reduce" => windowed.reduce(join, &texts),
            _ => windowed.aggregate(start, add, &texts),
        }
    } else {
        let sessions = grouped.sessions(SessionWindows::with_gap(size).grace(grace));
        let sessions = if is_final { sessions.emit_final() } else { sessions };
        match function {
            "count" => sessions.count(&counts).map_values(text),
            "reduce" => sessions.reduce(join, &texts),
            _ => sessions.aggregate(start, add, merge_sessions, &texts),
        }
    };
    Ok(flatten(&result))
}

pub fn merge_sessions(_: &Text, earlier: String, later: String) -> String {
    if earlier == "0" { later } else { format!("{earlier}|{later}") }
}

pub fn flatten(table: &KTable<Windowed<Text>, String>) -> KStream<Text, Text> {
    table.to_stream().select_key(|Windowed { key, window }, _| {
        Some(format!("{}@{}-{}", show(&key), window.start, window.end))
    })
}

fn stream_join(builder: &StreamsBuilder, case: &Case, kind: &str) -> Result<KStream<Text, String>> {
    let [before, after, grace] = [case.size, case.advance, case.grace].map(Duration::from_millis);
    let (windows, store) = (
        JoinWindows::between(before, after).grace(grace),
        StreamJoined::in_memory("join", TEXT, Utf8, Utf8),
    );
    let (a, b) = (stream(builder, "a"), stream(builder, "b"));
    Ok(match kind {
        "inner" => a.join(&b, pair, windows, store),
        "left" => a.left_join(&b, pair, windows, store),
        "outer" => a.outer_join(&b, pair, windows, store),
        "rekeyed" => a.select_key(|_, value| key_in(value)).join(&b, pair, windows, store),
        _ => bail!("no stream join {kind}"),
    })
}

fn lookup(builder: &StreamsBuilder, target: &str, kind: &str) -> Result<KStream<Text, String>> {
    let a = stream(builder, "a");
    let global = || builder.global_table("b", Consumed::with(TEXT, Utf8), &store("b", Utf8));
    Ok(match (target, kind) {
        ("lookup", "inner") => a.join_table(&table(builder, "b"), pair),
        ("lookup", "left") => a.left_join_table(&table(builder, "b"), pair),
        ("lookup", "aggregate") => {
            let counts = stream(builder, "b")
                .group_by(|_, value| key_in(value), Grouped::with(TEXT, Utf8))
                .count(&store("counts", Long));
            a.left_join_table(&counts.map_values(|_, count| count.to_string()), pair)
        }
        ("global", "inner") => a.join_global(&global(), |_, value| key_in(value), pair),
        ("global", "left") => a.left_join_global(&global(), |_, value| key_in(value), pair),
        _ => bail!("no join {target}.{kind}"),
    })
}

fn table_join(builder: &StreamsBuilder, kind: &str) -> Result<KTable<Text, String>> {
    let (a, b) = (table(builder, "a"), table(builder, "b"));
    Ok(match kind {
        "inner" => a.join(&b, pair),
        "left" => a.left_join(&b, pair),
        "outer" => a.outer_join(&b, pair),
        "chained" => {
            let joined = a.filter(|_, value| is_even(value)).outer_join(&b, pair);
            let grouped = joined.group_by(
                |_, value| (Some(value[..3].to_owned()), value),
                Grouped::with(TEXT, Utf8),
            );
            grouped.count(&store("counts", Long)).map_values(|_, count| count.to_string())
        }
        _ => bail!("no table join {kind}"),
    })
}
