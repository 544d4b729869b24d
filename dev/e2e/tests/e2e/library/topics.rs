//! Where sources start, where sinks write, and how topics are created.

use std::time::Duration;

use anyhow::Result;
use kstreams::kafka::{TopicSpec, create_topics};
use kstreams::prelude::*;
use rdkafka::admin::{AdminOptions, NewPartitions, ResourceSpecifier};
use rtd_e2e::wait_until;
use rtd_service::OccasionalWriter;

use super::doubt::delete_topic;
use super::{App, catch_up, cause_of_stop};

fn text() -> Consumed<String, String> {
    Consumed::with(Utf8, Utf8)
}

#[test]
fn a_start_offset_holds_only_for_what_was_there_at_the_first_start() -> Result<()> {
    let (app, builder) = (App::new("start", &["out"])?, StreamsBuilder::new());
    let topics = ["earliest", "latest", "also-latest", "time", "never", "match-1"];
    topics.into_iter().try_for_each(|topic| app.create(topic, 1))?;
    let latest = text().start_at(StartAt::Latest);
    for stream in [
        builder.stream(&app.topic("earliest"), text()),
        builder.stream_all(["latest", "also-latest"].map(|it| app.topic(it)), latest.clone()),
        builder.stream(&app.topic("time"), text().start_at(StartAt::Time(2000))),
        builder.stream(&app.topic("never"), text().start_at(StartAt::Time(9000))),
        builder.stream_matching("matches", &app.topic("match-.*"), latest),
    ] {
        stream.to(&app.topic("out"), Produced::with(Utf8, Utf8));
    }
    let topology = builder.build()?;
    let write = |topics: &[&str], time: i64| {
        app.write(topics.iter().map(|topic| app.record(topic, topic, time.to_string(), time)))
    };
    [1000, 2000].into_iter().try_for_each(|time| write(&topics, time))?;
    let streams = app.start(&topology, &app.config("state"))?;
    write(&["latest", "match-1"], 3000)?;
    catch_up(&streams)?;
    streams.close()?;
    let first = ["earliest 1000", "earliest 2000", "latest 3000", "match-1 3000", "time 2000"];
    assert_eq!(app.lines("out")?, first);

    app.create("match-2", 1)?;
    let grown = app.topic("latest");
    let request = [NewPartitions::new(&grown, 4)];
    futures_executor::block_on(app.admin()?.create_partitions(&request, &AdminOptions::new()))?;
    wait_until("it has grown", || Ok(app.0.offsets(&grown)?.end_by_partition()?.len() == 4))?;
    write(&["also-latest", "never", "match-2"], 4000)?;
    app.write((0..20).map(|key| app.record("latest", &format!("grown-{key}"), "x", 4000)))?;
    catch_up(&app.start(&topology, &app.config("state"))?)?;
    let (grown, mut others): (Vec<_>, Vec<_>) =
        app.lines("out")?.into_iter().partition(|line| line.starts_with("grown"));
    others.retain(|line| !first.contains(&&line[..]));
    assert_eq!(others, ["also-latest 4000", "match-2 4000", "never 4000"]);
    assert_eq!(grown.len(), 20);
    Ok(())
}

#[test]
fn records_go_to_the_chosen_topics_and_partitions_and_a_missing_topic_is_named() -> Result<()> {
    let (app, builder) = (App::new("chosen", &["in"])?, StreamsBuilder::new());
    app.create("two", 2)?;
    app.create("five", 5)?;
    let prefix = app.topic("");
    builder.stream(&app.topic("in"), text()).to_chosen(
        move |record, _| format!("{prefix}{}", record.value),
        Produced::with(Utf8, Utf8).partitioner(|_, _, count| Partitions::Each(vec![0, count - 1])),
    );
    app.write(["two", "five"].map(|topic| app.record("in", "key", topic, 1)))?;
    let streams = app.start(&builder.build()?, &app.config("state"))?;
    catch_up(&streams)?;
    for (topic, expected) in [("two", [0, 1]), ("five", [0, 4])] {
        let records = app.0.committed_records(&app.topic(topic))?;
        let mut partitions = Vec::from_iter(records.iter().map(|record| record.partition));
        partitions.sort_unstable();
        assert_eq!(partitions, expected);
    }
    app.write([app.record("in", "key", "absent", 1)])?;
    let cause = cause_of_stop(streams)?;
    assert!(cause.contains("-absent\": it does not exist"), "{cause}");
    Ok(())
}

#[test]
fn internal_topics_get_the_users_settings_less_a_segment_size_that_is_refused() -> Result<()> {
    let (app, builder) = (App::new("settings", &["in"])?, StreamsBuilder::new());
    let stream = builder.stream(&app.topic("in"), text());
    let grouped = stream.group_by(|_, value| value.clone(), Grouped::with(Utf8, Utf8));
    grouped.count(&Store::in_memory("counts", Utf8, Long));
    let (topology, mut config) = (builder.build()?, app.config("state"));
    let settings = [("max.message.bytes", "2000000"), ("segment.bytes", "1")];
    config.internal_topic_config = settings.map(|(name, it)| (name.into(), it.into())).into();
    app.start(&topology, &config)?.close()?;

    let options = AdminOptions::new().request_timeout(Some(Duration::from_secs(60)));
    for (topic, policy) in
        [("counts-changelog", "compact"), ("counts-repartition", "delete"), ("offsets", "compact")]
    {
        let name = app.topic(topic);
        let request = [ResourceSpecifier::Topic(&name)];
        let found = futures_executor::block_on(app.admin()?.describe_configs(&request, &options))?;
        let value = |setting| found[0].as_ref().ok()?.get(setting)?.value.as_deref();
        assert_eq!(value("max.message.bytes"), Some("2000000"), "{topic}");
        assert_eq!(value("cleanup.policy"), Some(policy), "{topic}");
    }
    Ok(())
}

#[test]
fn a_writer_that_keeps_its_producer_creates_a_further_topic_and_a_deleted_one() -> Result<()> {
    let app = App::new("occasional", &[])?;
    let writer = OccasionalWriter::new(&app.0.servers.connection()?);
    let write = |topic: &str, key: &str| {
        let record = app.record(topic, key, "v", kstreams::now_millis());
        writer.write(&[TopicSpec::new(app.topic(topic), 1)], &[record])
    };
    write("first", "a")?;
    write("first", "b")?;
    write("second", "c")?;
    assert_eq!(app.lines("first")?, ["a v", "b v"]);
    assert_eq!(app.lines("second")?, ["c v"]);

    delete_topic(&app, "second")?;
    write("second", "d")?;
    assert_eq!(app.lines("second")?, ["d v"]);
    Ok(())
}

#[test]
fn a_refusal_to_create_a_topic_has_the_brokers_own_words() -> Result<()> {
    let app = App::new("refused", &[])?;
    let spec = TopicSpec::new(app.topic("new"), 1);
    for (spec, words) in [
        (TopicSpec { replication_factor: Some(9), ..spec.clone() }, "replication factor of 9"),
        (spec.set("retention.mss", "1"), "Unknown topic config name: retention.mss"),
    ] {
        let refusal = create_topics(&app.0.servers.connection()?, &[spec]).unwrap_err().to_string();
        assert!(refusal.contains(words), "{refusal}");
    }
    Ok(())
}
