//! The cases for sources, sinks and processors. The peer's `EdgeTopologies` class has the same in
//! Java.

use std::sync::mpsc::Sender;

use anyhow::{Result, bail};
use kstreams::prelude::*;

use crate::topologies::{TEXT, Text, is_even, key_in, pair, raw, show, store, stream};

/// The topics that a case may write to.
pub const OUTPUTS: [&str; 3] = ["out", "out-even", "out-odd"];

/// What the case sends to `out`. A `foreach` reports to `effects`.
pub fn build(
    builder: &StreamsBuilder,
    kind: &str,
    effects: Sender<(Text, Text)>,
) -> Result<KStream<Text, Text>> {
    let (a, produced) = (|| raw(builder, "a"), Produced::with(TEXT, TEXT));
    Ok(match kind {
        "list" => builder.stream_all(["a", "b"], Consumed::with(TEXT, TEXT)),
        // It matches a part of `out`, and must not read that.
        "pattern" => builder.stream_matching("some", "[abt]", Consumed::with(TEXT, TEXT)),
        "chosen" => {
            let a = a();
            a.to_chosen(|it, _| OUTPUTS[if is_even(show(&it.value)) { 1 } else { 2 }], produced);
            a
        }
        "partitioner" => {
            let (a, produced) = (
                a(),
                produced.partitioner(|_, record, _| match show(&record.key) {
                    "k0" => Partitions::Each(Vec::new()),
                    "k1" => Partitions::One(0),
                    _ => Partitions::ByKey,
                }),
            );
            a.to(OUTPUTS[1], produced);
            a
        }
        "foreach" => {
            let a = a();
            a.foreach(move |key, value| drop(effects.send((key, value))));
            a
        }
        "process_values" => {
            let last = store("last", Utf8);
            stream(builder, "a").filter(|key, _| key.is_some()).process_values(move |setup| {
                let mut last = setup.store(&last);
                move |context, key, mut record| {
                    let before = last.get(key)?;
                    last.put(key, &record.value)?;
                    record.timestamp += 1;
                    context.forward(record.map_value(|value| Some(pair(before, value))))
                }
            })
        }
        "global_store" => {
            let (consumed, by_value) = (Consumed::with(TEXT, TEXT), store("by-value", Utf8));
            let table = builder.global_store_fn("b", consumed, &by_value, |rows, record| {
                match record.value.as_deref().and_then(key_in) {
                    key @ Some(_) => rows.put(&key, &pair(record.key, record.value)),
                    None => Ok(()),
                }
            });
            let joined = stream(builder, "a").left_join_global(&table, |key, _| key.clone(), pair);
            joined.map_values(|_, value| Some(value))
        }
        _ => bail!("no operator {kind}"),
    })
}
