//! The whole library, wired as the stream job wires it, with all state stored between reports.

use std::collections::HashMap;
use std::sync::Arc;

use rtd_model::{BusPositionFeed, TripUpdate};
use rtd_timetable::{Findings, Followed, Follower, Learnt, Run, Scorecard, Sighting, Timetable};

#[derive(Default)]
pub struct Job {
    pub timetables: Vec<Arc<Timetable>>,
    pub findings: Findings,
    pub scorecard: Scorecard,
    history: HashMap<String, Learnt>,
    vehicles: std::collections::BTreeMap<String, Vec<u8>>,
}

type State = (Follower, Option<Run>);

impl Job {
    pub fn new(timetables: Vec<Arc<Timetable>>) -> Self {
        Self { timetables, ..Self::default() }
    }

    pub fn take(&mut self, report: &BusPositionFeed) -> (Followed, Option<TripUpdate>) {
        let stored =
            self.vehicles.get(&report.id).map(|bytes| postcard::from_bytes(bytes).unwrap());
        let (mut follower, mut run): State = stored.unwrap_or_default();
        let followed = follower.follow(&self.timetables, report);
        let sighting = Sighting {
            vehicle_id: report.id.clone(),
            label: report.label.clone(),
            time: report.timestamp,
            location: report.location,
            placement: followed.placement.clone(),
        };
        let known = self.findings.visits.len();
        Run::observe(&mut run, &self.timetables, &sighting, &mut self.findings);
        for lesson in self.findings.lessons.drain(..) {
            self.history.entry(lesson.key.clone()).or_default().learn(&lesson);
        }
        for visit in &self.findings.visits[known..] {
            self.scorecard.add_visit(&visit.record);
        }
        let update = run.as_ref().and_then(|run| run.predict(&self.timetables, &self.history));
        update.iter().for_each(|update| self.scorecard.add_update(update));

        let state = postcard::to_stdvec(&(follower, run)).unwrap();
        assert!(state.len() < 1024, "a vehicle's state has {} bytes", state.len());
        self.vehicles.insert(report.id.clone(), state);
        (followed, update)
    }

    /// Every vehicle vanishes.
    pub fn finish(&mut self) {
        for bytes in std::mem::take(&mut self.vehicles).into_values() {
            if let (_, Some(run)) = postcard::from_bytes::<State>(&bytes).unwrap() {
                run.finish(&self.timetables, &mut self.findings);
            }
        }
    }
}
