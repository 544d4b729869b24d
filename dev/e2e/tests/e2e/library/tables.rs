//! Joins to tables, where the order of the inputs and their partitions matter.

use anyhow::Result;
use kstreams::prelude::*;
use rtd_e2e::wait_until;

use super::{App, catch_up};

fn lookup(app: &App) -> Result<Topology> {
    let builder = StreamsBuilder::new();
    let orders = builder.stream(&app.topic("orders"), Consumed::with(Utf8, Utf8));
    let prices = builder.table(
        &app.topic("prices"),
        Consumed::with(Utf8, Utf8),
        &Store::persistent("prices", Utf8, Utf8),
    );
    let priced = orders.left_join_table(&prices, |order, price| {
        format!("{order}={}", price.unwrap_or_default().trim_end())
    });
    priced.named("pricing").to(&app.topic("out"), Produced::with(Utf8, Utf8));
    Ok(builder.build()?)
}

/// The table's backlog is larger than its buffer, and starts later, so it has to be paused.
#[test]
fn backlogs_are_merged_in_timestamp_order() -> Result<()> {
    const RECORDS: i64 = 20_000;
    let app = App::new("merge", &[])?;
    ["orders", "prices", "out"].into_iter().try_for_each(|topic| app.create(topic, 1))?;
    app.write((1..=2 * RECORDS).map(|time| app.record("orders", "tea", time.to_string(), time)))?;
    app.write(
        (RECORDS + 1..=2 * RECORDS)
            .map(|time| app.record("prices", "tea", format!("{time:<500}"), time)),
    )?;
    catch_up(&app.start(&lookup(&app)?, &app.config("state"))?)?;

    let price = |time: i64| if time > RECORDS { time.to_string() } else { String::new() };
    let mut expected: Vec<_> =
        (1..=2 * RECORDS).map(|time| format!("tea {time}={}", price(time))).collect();
    expected.sort();
    let found = app.lines("out")?;
    assert_eq!(found.iter().zip(&expected).find(|(found, expected)| found != expected), None);
    assert_eq!(found.len(), expected.len());
    Ok(())
}

#[test]
fn a_join_of_unequal_topics_is_refused_at_start() -> Result<()> {
    let app = App::new("copartition", &["orders"])?;
    app.create("prices", 3)?;
    let refusal = app.start(&lookup(&app)?, &app.config("state")).err().unwrap().to_string();
    assert!(refusal.contains("at pricing") && refusal.contains("prices has 3"), "{refusal}");
    Ok(())
}

#[test]
fn a_global_table_is_loaded_first_then_followed_and_survives_a_restart() -> Result<()> {
    let app = App::new("global", &["orders", "out"])?;
    app.create("names", 3)?;
    let (builder, names) = (StreamsBuilder::new(), Store::persistent("names", Utf8, Utf8));
    let table = builder.global_table(&app.topic("names"), Consumed::with(Utf8, Utf8), &names);
    let orders = builder.stream(&app.topic("orders"), Consumed::with(Utf8, Utf8));
    orders
        .join_global(&table, |_, item| item.clone(), |_, name| name)
        .to(&app.topic("out"), Produced::with(Utf8, Utf8));
    let (topology, mut config) = (builder.build()?, app.config("state"));
    config.threads = 2;

    app.write(
        (0..10).map(|n| app.record("orders", &format!("order-{n}"), (4990 + n).to_string(), 1)),
    )?;
    app.write([app.record("names", "bad", [0xff], 9)])?;
    app.write((0..5000).map(|n| app.record("names", &n.to_string(), format!("name-{n}"), 9)))?;
    let streams = app.start(&topology, &config)?;
    catch_up(&streams)?;
    assert_eq!(
        app.lines("out")?,
        (0..10).map(|n| format!("order-{n} name-{}", 4990 + n)).collect::<Vec<_>>()
    );

    app.write([app.record("names", "7", "renamed", 10)])?;
    let is_renamed = |handle: kstreams::Handle| {
        Ok(handle.get(&names, "7".into()).is_ok_and(|name| name.as_deref() == Some("renamed")))
    };
    wait_until("the update arrives", || is_renamed(streams.handle()))?;
    streams.close()?;
    let streams = app.start(&topology, &config)?;
    wait_until("the table is back", || is_renamed(streams.handle()))
}

#[test]
fn the_rows_of_a_global_table_expire() -> Result<()> {
    let app = App::new("global-expiry", &["orders", "names"])?;
    let names =
        Store::persistent("names", Utf8, Utf8).time_to_live(std::time::Duration::from_secs(10));
    let builder = StreamsBuilder::new();
    builder.global_table(&app.topic("names"), Consumed::with(Utf8, Utf8), &names);
    builder.stream(&app.topic("orders"), Consumed::with(Utf8, Utf8));
    let topology = builder.build()?;
    app.write([app.record("names", "old", "x", 1000), app.record("names", "new", "x", 60_000)])?;
    catch_up(&app.start(&topology, &app.config("state"))?)?;

    // Without the time to live, a row that was only hidden would show again.
    let (builder, names) = (StreamsBuilder::new(), Store::persistent("names", Utf8, Utf8));
    builder.global_table(&app.topic("names"), Consumed::with(Utf8, Utf8), &names);
    builder.stream(&app.topic("orders"), Consumed::with(Utf8, Utf8));
    let streams = app.start(&builder.build()?, &app.config("state"))?;
    catch_up(&streams)?;
    assert_eq!(streams.handle().range(&names, .., 10)?.entries, [("new".into(), "x".into())]);
    Ok(())
}
