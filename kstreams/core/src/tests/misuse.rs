use super::{ms, store};
use crate::prelude::*;
use crate::processor::Data;

/// The error of building `add` on a stream of the topic `in`.
fn refusal(add: impl FnOnce(&StreamsBuilder, KStream<String, String>)) -> String {
    let builder = StreamsBuilder::new();
    add(&builder, builder.stream("in", Consumed::with(Utf8, Utf8)).named("input"));
    builder.build().unwrap_err().to_string()
}

#[track_caller]
fn assert_names(refusal: String, node: &str, problem: &str) {
    assert!(refusal.contains(&format!("at {node}")) && refusal.contains(problem), "{refusal}");
}

#[test]
fn topics_and_names_are_checked() {
    assert_names(
        refusal(|_, s| s.to("no spaces", Produced::with(Utf8, Utf8))),
        "KSTREAM-SINK",
        "no spaces",
    );
    assert_names(
        refusal(|b, _| drop(b.stream("in", Consumed::with(Utf8, Utf8)))),
        "KSTREAM-SOURCE",
        "input already reads",
    );
    assert_names(refusal(|_, s| drop(s.peek(|_, _| {}).named("input"))), "input", "two nodes");
    assert_names(refusal(|b, _| b.dead_letters_to("in")), "input", "loop");
}

#[test]
fn stores_need_legal_and_distinct_names() {
    let count = |s: &KStream<_, _>, name| {
        drop(s.group_by_key(Grouped::with(Utf8, Utf8)).count(&store(name, Long)))
    };
    assert_names(refusal(|_, s| count(&s, "../up")), "KSTREAM-AGGREGATE", "../up");
    assert_names(
        refusal(|_, s| (0..2).for_each(|_| count(&s, "same"))),
        "KSTREAM-AGGREGATE",
        "another store",
    );
}

#[test]
fn impossible_calls_and_retries_are_refused() {
    let calls = || Calls::in_memory("calls", Utf8, Utf8);
    let cases = [
        (calls().concurrency(0), "concurrency"),
        (calls().capacity(0), "capacity"),
        (calls().timeout(ms(0)), "timeout"),
    ];
    for (calls, problem) in cases {
        assert_names(
            refusal(|_, s| s.foreach_async(async |_, _| Ok(()), calls)),
            "KSTREAM-ASYNC",
            problem,
        );
    }
    let retried = Consumed::with(Utf8, Utf8).on_error(OnError::retry());
    let global = refusal(|b, _| drop(b.global_table("all", retried, &store("all", Utf8))));
    assert_names(global, "KSTREAM-SOURCE", "cannot retry");
}

#[test]
fn impossible_windows_are_refused() {
    for windows in [
        Windows::tumbling(ms(0)),
        Windows::hopping(ms(5), ms(6)),
        Windows::hopping(ms(100_000), ms(1)),
    ] {
        let count = |_: &_, s: KStream<_, _>| {
            drop(
                s.group_by_key(Grouped::with(Utf8, Utf8))
                    .windowed_by(windows)
                    .count(&store("w", Long).windowed()),
            )
        };
        assert_names(refusal(count), "KSTREAM-AGGREGATE", "advance");
    }
}

#[test]
fn a_join_needs_partitioned_streams_of_one_builder() {
    let table = |builder: &StreamsBuilder| {
        builder.table("t", Consumed::with(Utf8, Utf8), &store("t", Utf8))
    };
    assert_names(
        refusal(|b, s| drop(s.map(|k, v| (v, k)).join_table(&table(b), |v, _| v))),
        "KSTREAM-JOIN",
        "repartition",
    );
    assert_names(
        refusal(|_, s| drop(s.join_table(&table(&StreamsBuilder::new()), |v, _| v))),
        "KSTREAM-JOIN",
        "different builders",
    );
    let foreign = StreamsBuilder::new().stream("other", Consumed::with(Utf8, Utf8));
    assert_names(refusal(|_, s| drop(s.merge(&foreign))), "KSTREAM-MERGE", "different builders");
}

#[test]
fn a_table_cannot_be_joined_with_one_that_changes_along_with_it() {
    let count = |s: &KStream<String, String>, name| {
        s.group_by_key(Grouped::with(Utf8, Utf8)).count(&store(name, Long))
    };
    let self_join = |_: &_, s: KStream<_, _>| {
        let counts = count(&s, "counts");
        drop(counts.join(&counts.map_values(|_, n| n * 2), |a, b| a + b));
    };
    assert_names(refusal(self_join), "KTABLE-JOIN", "the store counts");

    let builder = StreamsBuilder::new();
    let stream = builder.stream("in", Consumed::with(Utf8, Utf8));
    count(&stream, "one").join(&count(&stream, "other"), |a, b| a + b);
    assert!(builder.build().is_ok(), "two aggregates of one stream change one after the other");
}

#[test]
fn table_operators_refuse_tables_that_they_would_get_wrong() {
    type Table = KTable<String, String>;
    let refuse = |node, problem, add: fn(KStream<String, String>, Table, Table)| {
        let refusal = refusal(|builder, stream| {
            let (plain, history) = (store("plain", Utf8), store("past", Utf8).versioned(ms(10)));
            let plain = builder.table("plain", Consumed::with(Utf8, Utf8), &plain);
            add(
                stream,
                plain,
                builder.versioned_table("past", Consumed::with(Utf8, Utf8), &history),
            );
        });
        assert_names(refusal, node, problem);
    };
    fn wait(stream: KStream<String, String>, table: Table, grace: u64) {
        stream.join_table_with_grace(&table, |a, _| a, JoinGrace::of(ms(grace)), &store("s", Utf8));
    }
    fn by_foreign_key<K: Data>(left: KTable<K, String>, right: Table, results: Store<K, String>) {
        left.join_by_foreign_key(&right, |_, row| row.clone(), |a, _| a, &results);
    }
    refuse("KSTREAM-GRACE", "needs a versioned table", |stream, plain, _| wait(stream, plain, 1));
    refuse("KSTREAM-GRACE", "longer than", |stream, _, past| wait(stream, past, 11));
    refuse("KTABLE-SUPPRESS", "versioned", |_, _, past| {
        let rule = Suppressed::until_time_limit(ms(1));
        past.filter(|_, _| true).suppress(rule, &store("s", Utf8));
    });
    refuse("KTABLE-MERGE", "versioned", |_, _, past| drop(past.merge_updates()));
    refuse("KTABLE-JOIN", "after the join", |_, plain, past| {
        plain.merge_updates().map_values(|_, row| row).join(&past, |a, _| a);
    });
    refuse("KTABLE-FK-JOIN", "no serde", |_, plain, past| {
        by_foreign_key(past, plain.map_values(|_, row| row), store("s", Utf8));
    });
    refuse("KTABLE-FK-JOIN", "cannot join windows", |stream, plain, _| {
        let windowed = stream.grouped().windowed_by(Windows::tumbling(ms(1)));
        let last = windowed.reduce(|_, last| last, &store("w", Utf8).windowed());
        by_foreign_key(last, plain, Store::in_memory("s", WindowedKey::time(Utf8, ms(1)), Utf8));
    });
}
