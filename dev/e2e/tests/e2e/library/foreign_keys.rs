//! Foreign-key joins, whose tasks ask and answer each other through two topics.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use kstreams::RawRecord;
use kstreams::prelude::*;
use rdkafka::producer::{BaseRecord, Producer};
use rtd_e2e::wait_until;

use super::{App, TIMEOUT, catch_up};

fn results() -> Store<String, String> {
    Store::persistent("priced", Utf8, Utf8)
}

/// An order's value is the item that it names.
fn start(name: &str) -> Result<(App, Topology)> {
    let app = App::new(name, &[])?;
    for (topic, partitions) in [("orders", 3), ("prices", 2), ("out", 1)] {
        app.create(topic, partitions)?;
    }
    let builder = StreamsBuilder::new();
    let [orders, prices] = ["orders", "prices"].map(|name| {
        let store = Store::persistent(name, Utf8, Utf8);
        builder.table(&app.topic(name), Consumed::with(Utf8, Utf8), &store)
    });
    let price = |item, price| format!("{item}={price}");
    let priced = orders.join_by_foreign_key(&prices, |_, item| item.clone(), price, &results());
    priced.to_stream().to(&app.topic("out"), Produced::with(Utf8, Nullable(Utf8)));
    Ok((app, builder.build()?))
}

/// The table that the committed output amounts to.
fn rows(app: &App) -> Result<BTreeMap<String, String>> {
    let mut rows = BTreeMap::new();
    for RawRecord { key, value, .. } in app.0.committed_records(&app.topic("out"))? {
        let key = String::from_utf8(key.unwrap_or_default())?;
        match value {
            Some(value) => rows.insert(key, String::from_utf8(value)?),
            None => rows.remove(&key),
        };
    }
    Ok(rows)
}

#[test]
fn unequal_topics_are_joined_across_a_restart_wherever_the_left_rows_lie() -> Result<()> {
    const ORDERS: i32 = 300;
    let (app, topology) = start("foreign")?;
    let producer = app.transaction()?;
    // Each order first names two other items, so that replies come for rows that have moved on.
    let order = |rounds: std::ops::Range<i32>| -> Result<()> {
        for (round, n) in rounds.flat_map(|round| (0..ORDERS).map(move |n| (round, n))) {
            let (topic, key, item) =
                (app.topic("orders"), n.to_string(), ((n + round) % 10).to_string());
            let record = BaseRecord::to(&topic).partition(n % 3).key(&key).payload(&item);
            producer.send(record).map_err(|(error, _)| error)?;
        }
        producer.commit_transaction(TIMEOUT)?;
        Ok(producer.begin_transaction()?)
    };
    let priced = |round: i32, price: &dyn Fn(i32) -> Option<&'static str>| {
        let row = |n| {
            Some((format!("{n}"), format!("{}={}", (n + round) % 10, price((n + round) % 10)?)))
        };
        BTreeMap::from_iter((0..ORDERS).filter_map(row))
    };
    let now = kstreams::now_millis;
    order(0..3)?;
    app.write((0..8).map(|item| app.record("prices", &item.to_string(), "low", now())))?;
    let mut config = app.config("first");
    config.threads = 2;
    let streams = app.start(&topology, &config)?;
    let expected = priced(2, &|item| (item < 8).then_some("low"));
    wait_until("the orders are priced", || Ok(rows(&app)? == expected))?;
    streams.close()?;

    let deletion = RawRecord { value: None, ..app.record("prices", "0", "", now()) };
    app.write([deletion, app.record("prices", "9", "high", now())])?;
    let streams = app.start(&topology, &app.config("second"))?;
    let price = |item| match item {
        1..=7 => Some("low"),
        9 => Some("high"),
        _ => None,
    };
    wait_until("restored subscriptions are served", || Ok(rows(&app)? == priced(2, &price)))?;
    order(3..6)?;
    wait_until("the orders are priced anew", || Ok(rows(&app)? == priced(5, &price)))?;
    catch_up(&streams)?;
    assert_eq!(rows(&app)?, priced(5, &price));
    assert_eq!(streams.handle().get(&results(), "4".into())?.as_deref(), Some("9=high"));
    Ok(())
}

#[test]
fn a_change_that_is_stopped_halfway_reaches_each_subscriber_once() -> Result<()> {
    const ORDERS: usize = 20_000;
    let (app, topology) = start("fan-out")?;
    app.write((0..ORDERS).map(|n| app.record("orders", &n.to_string(), "tea", 1)))?;
    let mut config = app.config("first");
    config.commit_interval = Duration::from_millis(10);
    let streams = app.start(&topology, &config)?;
    let produced = || streams.handle().metrics().counts.produced as usize;
    wait_until("each order has asked and been answered", || Ok(produced() == 2 * ORDERS))?;

    app.write([app.record("prices", "tea", "3", 2)])?;
    let deadline = Instant::now() + TIMEOUT;
    while produced() == 2 * ORDERS {
        assert!(Instant::now() < deadline, "the change is never sent");
        std::thread::sleep(config.commit_interval);
    }
    streams.close()?;
    let streams = app.start(&topology, &app.config("second"))?;
    wait_until("every order is priced", || Ok(rows(&app)?.len() == ORDERS))?;
    catch_up(&streams)?;
    assert_eq!(app.lines("out")?.len(), ORDERS);
    Ok(())
}
