//! Plays an agency's captured positions through the whole library, as the job does.

use std::collections::HashMap;
use std::sync::Arc;

use rtd_model::BusPositionFeed;
use rtd_timetable::{Findings, Followed, Score};

use crate::job::Job;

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
    let mut job = Job::new(vec![Arc::new(crate::load(&format!("scheduled/{agency}/gtfs.zip")))]);
    let followed: Vec<_> = reports.iter().map(|report| job.take(report).0).collect();
    job.finish();
    let (findings, score) = (job.findings, job.scorecard.score().unwrap());
    Replay { reports: reports.into_iter().zip(followed).collect(), findings, score }
}
