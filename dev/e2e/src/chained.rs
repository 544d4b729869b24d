//! A job with chained windows, a join behind a repartition and a running count, with its input and
//! the results that their definitions give. Its topics start with the application id.
//!
//! The fixtures of released versions hold this job's state, so its names and its input must stay.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use kstreams::RawRecord;
use kstreams::prelude::*;

/// Order `n` has the amount `n`, and four in five are paid 300 ms later.
pub const ORDERS: i64 = 3000;
pub const INPUTS: [&str; 2] = ["orders", "payments"];
pub const OUTPUTS: [&str; 3] = ["sums", "pairs", "counts"];
const CUSTOMERS: i64 = 70;
const SPACING: i64 = 100;

fn customer(order: i64) -> String {
    format!("customer-{}", order % CUSTOMERS)
}

pub fn topology(name: &str) -> kstreams::Result<Topology> {
    let (builder, topic) = (StreamsBuilder::new(), |suffix| format!("{name}-{suffix}"));
    let read =
        |suffix| builder.stream(&topic(suffix), Consumed::with(Utf8, Long)).filter(|_, n| *n >= 0);
    let (orders, payments) = (read("orders"), read("payments"));
    let (grouped, text) = (|| Grouped::with(Utf8, Long), || Produced::with(Utf8, Utf8));
    let sum = |groups: KGroupedStream<String, i64>, seconds, store| {
        let windows =
            groups.windowed_by(Windows::tumbling(Duration::from_secs(seconds))).emit_final();
        windows
            .reduce(|a, b| a + b, &Store::persistent(store, Utf8, Long).windowed())
            .to_value_stream()
    };
    let short = sum(orders.group_by(|_, n| format!("group-{}", n % 7), grouped()), 10, "short");
    let long = sum(short.group_by(|_, _| "all".to_owned(), grouped()), 60, "long");
    long.map(|at, sum| (at.key, format!("{} {sum}", at.window.start))).to(&topic("sums"), text());

    let windows = JoinWindows::within(Duration::from_secs(1)).grace(Duration::from_secs(5));
    let (payments, store) = (
        payments.select_key(|_, n| customer(*n)),
        StreamJoined::persistent("pairs", Utf8, Long, Long),
    );
    let pairs =
        orders.left_join(&payments, |order, paid| format!("{order} {paid:?}"), windows, store);
    pairs.to(&topic("pairs"), text());

    let counts = orders.group_by_key(grouped()).count(&Store::persistent("counts", Utf8, Long));
    counts.to_value_stream().map_values(|_, count| count.to_string()).to(&topic("counts"), text());
    builder.build()
}

/// These orders and their payments. The last order is followed by records that only bring time.
pub fn input(name: &str, orders: Range<i64>) -> Vec<RawRecord> {
    let record = |topic, key: String, value: i64, time| {
        RawRecord::new(format!("{name}-{topic}"), key, value.to_be_bytes(), time)
    };
    let mut records = Vec::new();
    for n in orders.clone() {
        records.push(record("orders", customer(n), n, n * SPACING));
        records.extend(
            (n % 5 != 0).then(|| record("payments", format!("pay-{n}"), n, n * SPACING + 300)),
        );
    }
    for (topic, n) in INPUTS.iter().flat_map(|topic| (0..50).map(move |n| (topic, n))) {
        let end = || record(topic, format!("end-{n}"), -1, 10 * ORDERS * SPACING);
        records.extend((orders.end == ORDERS).then(end));
    }
    records
}

/// For each of [`OUTPUTS`], sorted `key value` lines.
pub fn results() -> [Vec<String>; 3] {
    let mut sums = BTreeMap::new();
    (0..ORDERS).for_each(|n| *sums.entry(n * SPACING / 60_000 * 60_000).or_insert(0) += n);
    let sums = sums.iter().map(|(start, sum)| format!("all {start} {sum}"));
    let pairs = (0..ORDERS).map(|n| format!("{} {n} {:?}", customer(n), (n % 5 != 0).then_some(n)));
    let counts = (0..ORDERS).map(|n| format!("{} {}", customer(n), n / CUSTOMERS + 1));
    let mut results: [Vec<_>; 3] = [sums.collect(), pairs.collect(), counts.collect()];
    results.iter_mut().for_each(|lines| lines.sort());
    results
}
