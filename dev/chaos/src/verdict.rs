//! Compares every output with the undisturbed run's.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use rtd_archive::{ALL_TIME, History};
use rtd_e2e::Pipeline;
use rtd_model::{
    BusPositionSpeed, CellSpeed, Headway, Punctuality, RouteSpeed, SegmentSpeed, StopVisit,
    TripPerformed, VehicleEvent, topics,
};

use crate::feeds::Reports;
use crate::messages;
use crate::outputs::{self, Row};
use crate::sinks::Sinks;
use crate::tally::{Records, Tally};

/// Each of the two fast fleets has two.
const FEWEST_TIMETABLES: usize = 4;

pub struct Input {
    pub reports: Reports,
    /// How many TIMs were written, and as many MAPs.
    pub messages: u32,
    /// The offsets up to which the old release read the positions.
    pub upgraded_at: Option<Vec<i64>>,
}

/// Prints a line for each output, and returns the sum.
pub fn compare(
    disturbed: &Pipeline,
    undisturbed: &Pipeline,
    input: &Input,
    sinks: &mut Sinks<'_>,
) -> Result<Tally> {
    let archive = sinks.archive()?;
    let mut verdict = Verdict { disturbed, undisturbed, archive, total: Tally::default() };
    let shown = outputs::reports(input.reports.iter().cloned());
    verdict.at_least_once("feeds", &outputs::positions(disturbed)?, &shown)?;
    verdict.topics("rejected", outputs::rejected)?;

    let enriched = verdict.table::<BusPositionSpeed>()?;
    let versions = HashSet::<_>::from_iter(enriched.iter().filter_map(|it| it.timetable.as_ref()));
    ensure!(versions.len() >= FEWEST_TIMETABLES, "the job used the timetables {versions:?}");
    verdict.table::<CellSpeed>()?;
    verdict.table::<RouteSpeed>()?;
    verdict.table::<VehicleEvent>()?;
    verdict.table::<StopVisit>()?;
    verdict.table::<TripPerformed>()?;
    verdict.table::<SegmentSpeed>()?;
    verdict.table::<Headway>()?;
    verdict.table::<Punctuality>()?;
    verdict.topics("latest states", |it| outputs::standing(it, topics::VEHICLE_LATEST))?;
    verdict.topics("standing predictions", |it| outputs::standing(it, topics::TRIP_UPDATES))?;

    let enriched = by_identity(enriched);
    verdict.exactly_once("OpenSearch documents", &by_identity(sinks.documents()?), &enriched)?;
    let received = sinks.messages()?;
    let buses = received.iter().filter(|message| message.topic.starts_with("rtd/"));
    let buses = buses.map(|message| serde_json::from_slice::<BusPositionSpeed>(&message.payload));
    let buses = by_identity(buses.collect::<Result<Vec<_>, _>>()?);
    verdict.at_least_once("MQTT buses", &buses, &enriched)?;
    let sent = messages::expected(input.messages);
    verdict.at_least_once("TIMs and MAPs", &messages::received(&received), &sent)?;
    Ok(verdict.total)
}

fn by_identity<T: Row>(rows: impl IntoIterator<Item = T>) -> Records {
    Records::of(rows, T::identity)
}

struct Verdict<'a> {
    disturbed: &'a Pipeline,
    undisturbed: &'a Pipeline,
    archive: History,
    total: Tally,
}

impl Verdict<'_> {
    /// Checks the topic and the archive, and returns the last version of each expected row.
    fn table<T: Row>(&mut self) -> Result<Vec<T>> {
        let (table, expected) = (T::TABLE, outputs::rows::<T>(self.undisturbed)?);
        if table.needs_timetable {
            self.topics(table.name, |pipeline| outputs::in_order(pipeline, table))?;
        } else {
            let found = by_identity(outputs::rows::<T>(self.disturbed)?);
            self.exactly_once(table.name, &found, &Records::of(&expected, |it| it.identity()))?;
        }
        let last: HashMap<_, _> = expected.into_iter().map(|row| (row.identity(), row)).collect();
        let archived = self.archive.records::<T>(table, ALL_TIME)?.collect::<Result<Vec<_>>>()?;
        let expected = Records::of(last.values(), |row| row.identity());
        self.exactly_once(&format!("archived {}", table.name), &by_identity(archived), &expected)?;
        Ok(last.into_values().collect())
    }

    fn topics(&mut self, name: &str, read: impl Fn(&Pipeline) -> Result<Records>) -> Result<()> {
        self.exactly_once(name, &read(self.disturbed)?, &read(self.undisturbed)?)
    }

    fn exactly_once(&mut self, name: &str, found: &Records, expected: &Records) -> Result<()> {
        self.check(name, found, expected, false)
    }

    fn at_least_once(&mut self, name: &str, found: &Records, expected: &Records) -> Result<()> {
        self.check(name, found, expected, true)
    }

    fn check(
        &mut self,
        name: &str,
        found: &Records,
        expected: &Records,
        may_repeat: bool,
    ) -> Result<()> {
        ensure!(expected.count() > 0, "the run was too short to give any {name}");
        let (mut tally, differing) = found.against(expected);
        let repeats = if may_repeat { std::mem::take(&mut tally.doubled) } else { 0 };
        print!("{name}: {} expected, {tally}", expected.count());
        match (may_repeat, tally.is_clean()) {
            (_, false) => println!(", such as {:?}", &differing[..differing.len().min(3)]),
            (true, true) => println!("; {repeats} repeats, which are allowed here"),
            (false, true) => println!(),
        }
        self.total += tally;
        Ok(())
    }
}
