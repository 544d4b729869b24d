//! What the tracker sends across its repartitions: samples, sightings, and how far it has come.

use kstreams::Result;
use kstreams::prelude::*;
use rtd_model::{BusPositionSpeed, Progress};
use rtd_timetable::{Placement, Sighting};

use super::{Finding, Out, Tracker, clock_key};
use crate::analytics::clock::Clock;
use crate::analytics::operations;
use crate::analytics::speeds::Totals;
use crate::analytics::vehicle::Vehicle;
use crate::analytics::windows::{Content, Message, Notice};
use crate::counts::{count, count_dropped};

const COUNTED: &str = "sample-counted";
const LATE: &str = "sample-late";
const AHEAD: &str = "sample-ahead";
const LAYOVER: &str = "sample-layover";
/// Every record with a leg ends in one of these counters, each with its label in the metrics.
pub(crate) const SAMPLE_OUTCOMES: [(&str, &str); 4] =
    [(COUNTED, "counted"), (LATE, "late"), (AHEAD, "ahead"), (LAYOVER, "layover")];

impl Tracker {
    pub(super) fn sight(
        &self,
        context: &mut Out<'_>,
        report: &BusPositionSpeed,
        placement: Option<Placement>,
        published: i64,
    ) -> Result<()> {
        if report.matching.is_none() {
            return Ok(());
        }
        let (vehicle_id, label) = (report.id.clone(), report.label.clone());
        let sighting = Sighting {
            vehicle_id,
            label,
            time: report.timestamp,
            location: report.location,
            placement,
        };
        let message = operations::Message::Sighting(self.clock.serial, sighting);
        context.forward(Record::new(self.feed.clone(), Finding::ForOperations(message), published))
    }

    /// Says that all of this partition's sightings of a step have been sent.
    pub(super) fn pass(
        &self,
        context: &mut Out<'_>,
        progress: Progress,
        versions: Option<String>,
        published: i64,
    ) -> Result<()> {
        let Progress { serial, is_end, unbroken_since, has_seen_break, .. } = progress;
        let time = self.clock.time_of(progress, published);
        let break_until = if has_seen_break { unbroken_since.min(time) } else { 0 };
        let step = operations::Step { serial, time, break_until, is_end, versions };
        let message = operations::Message::Passed(context.task_id().partition, step);
        context.forward(Record::new(self.feed.clone(), Finding::ForOperations(message), published))
    }

    pub(super) fn sample(
        &self,
        context: &mut Out<'_>,
        vehicle: &mut Vehicle,
        published: i64,
        is_believed: bool,
    ) -> Result<()> {
        let (settings, report) = (&self.settings().analytics, vehicle.last());
        let (Some(meters), Some(seconds), Some(cell)) =
            (report.meters, report.seconds, report.location.cell(settings.cell_resolution))
        else {
            return Ok(());
        };
        if report.layover == Some(true) {
            count(context, LAYOVER, &self.feed);
            return Ok(());
        }
        let (time, window) = (report.timestamp, settings.window_of(report.timestamp));
        let has_closed = window.end <= settings.closed_until(self.clock.now);
        if !is_believed || has_closed {
            count_dropped(context, if has_closed { LATE } else { AHEAD }, &self.feed);
            return Ok(());
        }
        count(context, COUNTED, &self.feed);

        let (cell, route) =
            (u64::from(cell) as i64, report.route_id.clone().map(|id| (id, report.direction_id)));
        let (is_new_in_cell, is_new_on_route) =
            vehicle.visits.enter(window.start, cell, route.as_ref());
        let sample = |is_new| {
            self.message(Content::Sample(Totals::sample(meters, seconds, is_new, published)))
        };
        let by_route =
            route.map(|route| Finding::ForRoutes((Some(route), sample(is_new_on_route))));
        let by_cell = Finding::ForCells((Some(cell), sample(is_new_in_cell)));
        let mut samples = by_route.into_iter().chain([by_cell]);
        samples.try_for_each(|sample| context.forward(Record::new(String::new(), sample, time)))
    }

    fn message(&self, content: Content) -> Message {
        Message { feed: self.feed.clone(), content }
    }

    /// Stores the clock, and tells the windows if that is news to them.
    pub(super) fn announce(&mut self, context: &mut Out<'_>) -> Result<()> {
        self.clocks.put(&clock_key(&self.feed), &self.clock)?;
        let Clock { now, published, activity, follows_feed, .. } = self.clock;
        let notice = Notice {
            partition: context.task_id().partition,
            closed_until: self.settings().analytics.closed_until(now),
            activity,
            follows_feed,
            published,
        };
        let last = self.expect_more(context, Some(notice));
        if last.is_some_and(|last| Notice { published, ..last } == notice) {
            return Ok(());
        }
        let message = || self.message(Content::Notice(notice));
        [Finding::ForCells((None, message())), Finding::ForRoutes((None, message()))]
            .into_iter()
            .try_for_each(|finding| context.forward(Record::new(String::new(), finding, published)))
    }
}
