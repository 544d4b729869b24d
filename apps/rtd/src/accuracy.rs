//! How good a run's predictions were, by the arrivals that followed them.

use std::collections::BTreeMap;

use kstreams::RawRecord;
use kstreams::serdes::{Avro, Registry, Serde};
use rtd_model::{StopVisit, Table, TripUpdate};
use rtd_timetable::{Score, Scorecard};

pub struct Accuracy {
    updates: (String, Avro<TripUpdate>),
    visits: (String, Avro<StopVisit>),
    by_feed: BTreeMap<Option<String>, Scorecard>,
}

impl Accuracy {
    pub fn new(enriched_topic: &str, registry: &Registry) -> Self {
        Self {
            updates: (Table::PREDICTIONS.topic(enriched_topic), Avro::new(registry)),
            visits: (Table::STOP_VISITS.topic(enriched_topic), Avro::new(registry)),
            by_feed: BTreeMap::new(),
        }
    }

    /// Takes the job's output, in order.
    pub fn add(&mut self, output: &[RawRecord]) -> anyhow::Result<()> {
        for record in output.iter().filter(|record| record.value.is_some()) {
            if record.topic == self.updates.0 {
                let update = self.updates.1.decode_value(record)?;
                self.by_feed.entry(update.feed.clone()).or_default().add_update(&update);
            } else if record.topic == self.visits.0 {
                let visit = self.visits.1.decode_value(record)?;
                self.by_feed.entry(visit.feed.clone()).or_default().add_visit(&visit);
            }
        }
        Ok(())
    }

    /// Three lines for each feed that has predictions to mark.
    pub fn summaries(&self) -> impl Iterator<Item = String> {
        self.by_feed.iter().filter_map(|(feed, scorecard)| {
            let Score { samples, predictions, baseline } = scorecard.score()?;
            let of = feed.as_ref().map(|feed| format!(" of {feed}")).unwrap_or_default();
            Some(format!(
                "ETA Accuracy Benchmark{of}, on {samples} predictions\n  \
                 predicted                      {predictions}\n  \
                 timetable plus current delay   {baseline}"
            ))
        })
    }
}
