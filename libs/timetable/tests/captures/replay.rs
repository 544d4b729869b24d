//! Plays an agency's captured positions through the whole library, as the job does.

use std::collections::HashMap;
use std::sync::Arc;

use rtd_model::BusPositionFeed;
use rtd_timetable::{Findings, Followed, Follower, Learnt, Run, Score, Scorecard, Sighting};

pub struct Replay {
    pub reports: Vec<(BusPositionFeed, Followed)>,
    pub findings: Findings,
    pub score: Score,
}

/// Each vehicle's reports in order, without repeats.
pub fn reports(agency: &str) -> Vec<BusPositionFeed> {
    let folder = std::fs::read_dir(crate::shared(&format!("scheduled/{agency}/positions")));
    let mut files: Vec<_> = folder.unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    let decode = |file| rtd_feed::decode(&std::fs::read(file).unwrap(), 1 << 24).unwrap().positions;
    let mut latest = HashMap::new();
    let mut reports: Vec<_> = files.iter().flat_map(decode).collect();
    reports.retain(|report| {
        let latest = latest.entry(report.id.clone()).or_insert(0);
        std::mem::replace(latest, report.timestamp.max(*latest)) < report.timestamp
    });
    reports
}

pub fn replay(agency: &str, reports: Vec<BusPositionFeed>) -> Replay {
    let timetables = [Arc::new(crate::load(&format!("scheduled/{agency}/gtfs.zip")))];
    let mut vehicles = HashMap::<String, (Follower, Option<Run>)>::new();
    let mut history = HashMap::<String, Learnt>::new();
    let (mut findings, mut scorecard) = (Findings::default(), Scorecard::default());
    let follow = |report: BusPositionFeed| {
        let (follower, run) = vehicles.entry(report.id.clone()).or_default();
        let followed = follower.follow(&timetables, &report);
        let sighting = Sighting {
            vehicle_id: report.id.clone(),
            label: None,
            time: report.timestamp,
            location: report.location,
            placement: followed.placement.clone(),
        };
        let known = findings.visits.len();
        Run::observe(run, &timetables, &sighting, &mut findings);
        for lesson in findings.lessons.drain(..) {
            history.entry(lesson.key.clone()).or_default().learn(&lesson);
        }
        findings.visits[known..].iter().for_each(|visit| scorecard.add_visit(&visit.record));
        if let Some(update) = run.as_ref().and_then(|run| run.predict(&timetables, &history)) {
            scorecard.add_update(&update);
        }
        (report, followed)
    };
    let reports = reports.into_iter().map(follow).collect();
    for run in vehicles.into_values().filter_map(|(_, run)| run) {
        run.finish(&timetables, &mut findings);
    }
    Replay { reports, findings, score: scorecard.score().unwrap() }
}
