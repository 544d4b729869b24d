//! Runs the job again without faults on a copy of the input, and compares every output.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::{Result, ensure};
use kstreams::RawRecord;
use kstreams::kafka::{TopicSpec, Writer, create_topics};
use kstreams::processor::DeadLetter;
use kstreams::serdes::{Avro, AvroRecord, Serde};
use rtd_e2e::Pipeline;
use rtd_model::{
    BusPositionFeed, BusPositionSpeed, CellSpeed, RouteSpeed, Table, VehicleEvent, VehicleState,
    topics,
};

use crate::load::{self, Published};
use crate::sinks::Sinks;
use crate::stage::Stage;
use crate::tally::{Records, Tally};
use crate::{cluster, wait_until};

/// Returns when the job has committed its input, and the windows that this closes.
pub fn await_output(pipeline: &Pipeline, mut check: impl FnMut() -> Result<()>) -> Result<()> {
    let mut await_consumed = |topic: &str| {
        let offsets = pipeline.offsets(topic)?;
        let (end, mut consumed) = (offsets.end()?, 0);
        while consumed < end {
            let before = consumed;
            wait_until(&format!("the job gets on with {topic}"), || {
                check()?;
                consumed = offsets.consumed()?;
                Ok(consumed > before)
            })?;
        }
        anyhow::Ok(())
    };
    await_consumed(&pipeline.positions)?;
    await_consumed(&topics::progress(&pipeline.positions))?;
    let cluster = cluster::metadata(pipeline)?;
    let names = cluster.topics().iter().map(|topic| topic.name());
    let repartitions: Vec<_> = names
        .filter(|name| name.starts_with(&pipeline.name) && name.ends_with("-repartition"))
        .collect();
    repartitions.into_iter().try_for_each(await_consumed)
}

pub fn run_undisturbed(
    disturbed: &Pipeline,
    published: &Published,
    logs: &Path,
) -> Result<Pipeline> {
    let mut pipeline = Pipeline::on(disturbed.servers.clone(), "undisturbed")?;
    pipeline.partitions = disturbed.partitions;
    pipeline.create_topics()?;
    pipeline.write_positions(&disturbed.committed_records(&disturbed.positions)?)?;
    copy_progress(disturbed, &pipeline)?;
    let shelf = load::shelf(&pipeline)?;
    published.timetables.iter().try_for_each(|zip| shelf.put(zip).map(drop))?;
    let mut job = Stage::start(pipeline.command("rtd-stream")?, logs.join("undisturbed.log"))?;
    await_output(&pipeline, || job.process.ensure_running())?;
    job.process.stop()?;
    Ok(pipeline)
}

/// Every partition has every mark, so those of one will do.
fn copy_progress(from: &Pipeline, to: &Pipeline) -> Result<()> {
    let (connection, topic) = (to.servers.connection()?, topics::progress(&to.positions));
    create_topics(&connection, &[TopicSpec::new(&topic, to.partitions)])?;
    let mut writer = Writer::new(&connection)?;
    let marks = from.committed_records(&topics::progress(&from.positions))?;
    for mark in marks.into_iter().filter(|mark| mark.partition == 0) {
        writer.send_to_all(&RawRecord { topic: topic.clone(), ..mark })?;
    }
    Ok(writer.flush()?)
}

/// Prints a line for each output, and returns the sum.
pub fn compare(
    disturbed: &Pipeline,
    undisturbed: &Pipeline,
    published: &Published,
    sinks: &Sinks<'_>,
) -> Result<Tally> {
    let mut total = Tally::default();
    let mut check = |name: &str, found: Records, expected: &Records, may_repeat: bool| {
        ensure!(expected.count() > 0, "the run was too short to give any {name}");
        let (mut tally, differing) = found.against(expected);
        let repeats = if may_repeat { std::mem::take(&mut tally.doubled) } else { 0 };
        print!("{name}: {} expected, {tally}", expected.count());
        match (may_repeat, tally.is_clean()) {
            (_, false) => println!(", such as {:?}", &differing[..differing.len().min(3)]),
            (true, true) => println!("; {repeats} repeats, which are allowed here"),
            (false, true) => println!(),
        }
        total += tally;
        Ok(())
    };

    let reported = Records::of(&published.reports, |(id, time)| format!("{id} at {time}"));
    check("positions", positions(disturbed, published)?, &reported, true)?;
    let buses = |values: Vec<BusPositionSpeed>| {
        Records::of(values, |bus| format!("{} at {}", bus.id, bus.timestamp))
    };
    let enriched: Vec<BusPositionSpeed> = undisturbed.committed_values(&undisturbed.enriched)?;
    let versions =
        HashSet::<_>::from_iter(enriched.iter().filter_map(|bus| bus.timetable.as_ref()));
    ensure!(
        versions.len() == published.timetables.len(),
        "the job used the timetables {versions:?}"
    );
    let enriched = buses(enriched);
    check("enriched", buses(disturbed.committed_values(&disturbed.enriched)?), &enriched, false)?;
    type Read = fn(&Pipeline) -> Result<Records>;
    let others: [(&str, Read); 11] = [
        ("rejected", rejected),
        ("cell speeds", cell_speeds),
        ("route speeds", route_speeds),
        ("vehicle events", events),
        ("latest states", latest),
        ("stop visits", |it| table(it, Table::STOP_VISITS)),
        ("trips performed", |it| table(it, Table::TRIPS_PERFORMED)),
        ("segment speeds", |it| table(it, Table::SEGMENT_SPEEDS)),
        ("headways", |it| table(it, Table::HEADWAYS)),
        ("punctuality", |it| table(it, Table::PUNCTUALITY)),
        ("standing predictions", predictions),
    ];
    for (name, read) in others {
        check(name, read(disturbed)?, &read(undisturbed)?, false)?;
    }
    check("OpenSearch documents", buses(sinks.documents()?), &enriched, false)?;
    check("MQTT messages", buses(sinks.messages()?), &enriched, true)?;
    Ok(total)
}

fn positions(pipeline: &Pipeline, published: &Published) -> Result<Records> {
    let mut serde = Avro::<BusPositionFeed>::new(&pipeline.servers.registry()?);
    let mut reports = Vec::with_capacity(published.reports.len());
    for record in pipeline.read(&pipeline.positions)? {
        let record = record?;
        if !record.key.as_ref().is_some_and(|key| key.starts_with(b"poison")) {
            reports.push(serde.decode_value(&record).map(|it| (it.id, it.timestamp))?);
        }
    }
    Ok(Records::of(reports, |(id, time)| format!("{id} at {time}")))
}

/// Without the source's topic and offset, which the copy does not share.
fn rejected(pipeline: &Pipeline) -> Result<Records> {
    let letters = pipeline.committed_records(&pipeline.rejected)?.into_iter().map(|record| {
        let cause = DeadLetter::of(&record).map(|letter| (letter.reason, letter.partition));
        (String::from_utf8_lossy(&record.key.unwrap_or_default()).into_owned(), cause, record.value)
    });
    Ok(Records::of(letters, |(key, cause, _)| format!("{key} {cause:?}")))
}

fn analytics<T: AvroRecord>(pipeline: &Pipeline, topic: &str) -> Result<impl Iterator<Item = T>> {
    Ok(pipeline.committed_values(&topics::beside(topic, &pipeline.enriched))?.into_iter())
}

fn cell_speeds(pipeline: &Pipeline) -> Result<Records> {
    let speeds = analytics::<CellSpeed>(pipeline, topics::CELL_SPEED)?;
    Ok(Records::of(speeds, |speed| format!("{} at {}", speed.h3, speed.timestamp)))
}

fn route_speeds(pipeline: &Pipeline) -> Result<Records> {
    let speeds = analytics::<RouteSpeed>(pipeline, topics::ROUTE_SPEED)?;
    Ok(Records::of(speeds, |it| {
        format!("{} {:?} at {}", it.route_id, it.direction_id, it.timestamp)
    }))
}

fn events(pipeline: &Pipeline) -> Result<Records> {
    let events = analytics::<VehicleEvent>(pipeline, topics::VEHICLE_EVENTS)?;
    Ok(Records::of(events, |it| format!("{} {:?} at {}", it.id, it.kind, it.timestamp)))
}

/// Each record as its key and its Avro, without the schema's id.
fn encoded(
    pipeline: &Pipeline,
    table: Table,
) -> Result<impl Iterator<Item = (String, Option<Vec<u8>>)>> {
    let records = pipeline.committed_records(&table.topic(&pipeline.enriched))?.into_iter();
    Ok(records.map(|record| {
        let key = String::from_utf8_lossy(&record.key.unwrap_or_default()).into_owned();
        (key, record.value.and_then(|value| Some(value.get(5..)?.to_vec())))
    }))
}

/// A record is named by its key and its place among those of that key, so their order counts too.
fn table(pipeline: &Pipeline, table: Table) -> Result<Records> {
    let mut places = HashMap::<String, usize>::new();
    let placed = encoded(pipeline, table)?.map(|(key, value)| {
        let place = *places.entry(key.clone()).and_modify(|place| *place += 1).or_default();
        (format!("{key}, number {place}"), value)
    });
    Ok(Records::of(placed, |(name, _)| name.clone()))
}

/// Compaction may have removed the earlier ones.
fn predictions(pipeline: &Pipeline) -> Result<Records> {
    let last: HashMap<_, _> = encoded(pipeline, Table::PREDICTIONS)?.collect();
    Ok(Records::of(last.into_iter().filter(|(_, value)| value.is_some()), |(key, _)| key.clone()))
}

fn latest(pipeline: &Pipeline) -> Result<Records> {
    let states = analytics::<VehicleState>(pipeline, topics::VEHICLE_LATEST)?;
    let last: HashMap<_, _> = states.map(|state| (state.id.clone(), state)).collect();
    Ok(Records::of(last.into_values(), |state| state.id.clone()))
}
