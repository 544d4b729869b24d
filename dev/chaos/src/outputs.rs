//! Reads a pipeline's topics as records that can be compared with another's.

use std::collections::HashMap;

use anyhow::Result;
use kstreams::RawRecord;
use kstreams::processor::DeadLetter;
use kstreams::serdes::{Avro, AvroRecord, Serde};
use rtd_e2e::Pipeline;
use rtd_model::{
    BusPositionFeed, BusPositionSpeed, CellSpeed, Headway, Punctuality, RouteSpeed, SegmentSpeed,
    StopVisit, Table, TripPerformed, VehicleEvent, topics,
};

use crate::poison;
use crate::tally::Records;

/// A row of one of the tables that the archive keeps.
pub trait Row: AvroRecord {
    const TABLE: Table;

    fn identity(&self) -> String;
}

macro_rules! row {
    ($type:ty, $table:ident, $($field:ident),+) => {
        impl Row for $type {
            const TABLE: Table = Table::$table;

            fn identity(&self) -> String {
                format!("{:?}", (&self.feed, $(&self.$field,)+ self.timestamp))
            }
        }
    };
}

row!(BusPositionSpeed, POSITIONS, id);
row!(CellSpeed, CELL_SPEEDS, h3);
row!(RouteSpeed, ROUTE_SPEEDS, route_id, direction_id);
row!(VehicleEvent, EVENTS, id, kind);
row!(StopVisit, STOP_VISITS, vehicle_id, stop_id, scheduled_stop_sequence);
row!(TripPerformed, TRIPS_PERFORMED, trip_id_performed);
row!(SegmentSpeed, SEGMENT_SPEEDS, vehicle_id, from_stop_id, to_stop_id);
row!(Headway, HEADWAYS, vehicle_id, stop_id);
row!(Punctuality, PUNCTUALITY, route_id, direction_id, stop_id);

pub fn rows<T: Row>(pipeline: &Pipeline) -> Result<Vec<T>> {
    pipeline.committed_values(&T::TABLE.topic(&pipeline.enriched))
}

pub fn reports(reports: impl IntoIterator<Item = (String, i64)>) -> Records {
    Records::of(reports, |(key, time)| format!("{key} at {time}"))
}

pub fn positions(pipeline: &Pipeline) -> Result<Records> {
    let mut serde = Avro::<BusPositionFeed>::new(&pipeline.servers.registry()?);
    let mut found = Vec::new();
    for record in pipeline.read(&pipeline.positions)? {
        let record = record?;
        if !key(&record).starts_with(poison::PREFIX) {
            found.push(serde.decode_value(&record).map(|it| (it.key(), it.timestamp))?);
        }
    }
    Ok(reports(found))
}

/// The copy has other offsets, so each letter is given the record that its offset points to.
pub fn rejected(pipeline: &Pipeline) -> Result<Records> {
    let sources = pipeline.committed_records(&pipeline.positions)?;
    let letters = pipeline.committed_records(&pipeline.rejected)?.into_iter().map(|record| {
        let cause = DeadLetter::of(&record).map(|letter| {
            let place = (letter.partition, letter.offset);
            let found = sources.binary_search_by_key(&place, |it| (it.partition, it.offset));
            let source = found.ok().map(|at| (key(&sources[at]), sources[at].timestamp));
            let texts = [letter.topic, letter.message].map(|it| it.replace(&pipeline.name, ""));
            (letter.reason, texts, source)
        });
        (key(&record), cause, record.value)
    });
    Ok(Records::of(letters, |(key, cause, _)| format!("{key} {cause:?}")))
}

/// A record is named by its key and its place among those of that key, so their order counts.
pub fn in_order(pipeline: &Pipeline, table: Table) -> Result<Records> {
    let mut places = HashMap::<String, usize>::new();
    let placed = encoded(pipeline, &table.topic(&pipeline.enriched))?.map(|(key, value)| {
        let place = *places.entry(key.clone()).and_modify(|place| *place += 1).or_default();
        (format!("{key}, number {place}"), value)
    });
    Ok(Records::of(placed, |(name, _)| name.clone()))
}

/// The last record of each key of a compacted topic, since the earlier ones may be gone.
pub fn standing(pipeline: &Pipeline, topic: &str) -> Result<Records> {
    let last: HashMap<_, _> =
        encoded(pipeline, &topics::beside(topic, &pipeline.enriched))?.collect();
    Ok(Records::of(last.into_iter().filter(|(_, value)| value.is_some()), |(key, _)| key.clone()))
}

/// Each record as its key and its Avro, without the schema's id.
fn encoded(
    pipeline: &Pipeline,
    topic: &str,
) -> Result<impl Iterator<Item = (String, Option<Vec<u8>>)> + use<>> {
    let records = pipeline.committed_records(topic)?.into_iter();
    Ok(records.map(|it| (key(&it), it.value.and_then(|value| Some(value.get(5..)?.to_vec())))))
}

fn key(record: &RawRecord) -> String {
    String::from_utf8_lossy(record.key.as_deref().unwrap_or_default()).into_owned()
}
