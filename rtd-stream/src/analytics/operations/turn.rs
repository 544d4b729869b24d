//! The work on one feed's snapshots, and what it does as the feed's time goes by.

use std::sync::Arc;

use kstreams::Result;
use kstreams::prelude::*;
use rtd_model::{LONGEST_UNBROKEN_STEP, keyed};
use rtd_shelf::Shelf;
use rtd_timetable::Timetable;
use serde::{Deserialize, Serialize};

use super::ledger::{Entry, Ledger};
use super::runs::Histories;
use super::{Output, Step, headways, punctuality, runs};
use crate::analytics::AnalyticsSettings;
use crate::counts::count_dropped;
use crate::feeds::from_key;
use crate::stored::Stored;
use crate::timetables::resolve;

const MINUTE: i64 = 60_000;
pub(super) const HOUR: i64 = 60 * MINUTE;

/// Epoch milliseconds on the feed's clock.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Times {
    /// It never goes back, and stays 0 until the feed has a timetable.
    pub now: i64,
    /// Since when the feed has been read without a break.
    pub watched_since: i64,
    /// No departure before this is held.
    pub settled_until: i64,
    pub versions: String,
    /// Whether the feed has moved since it last ended.
    pub has_news: bool,
}

impl Stored for Times {}

impl Entry for Times {
    const KIND: u8 = b'T';
}

pub(super) struct Turn<'a, 'c> {
    pub settings: &'a AnalyticsSettings,
    pub times: Times,
    pub published: i64,
    pub shelf: &'a Shelf,
    pub ledger: &'a mut Ledger,
    pub histories: &'a mut Histories,
    pub context: &'a mut Context<'c, String, Output>,
}

impl Turn<'_, '_> {
    /// Before a snapshot's sightings. What falls due goes by whole minutes and hours, so that it is
    /// the same whichever step finds it.
    pub fn open(&mut self, step: &Step) -> Result<()> {
        let times = &mut self.times;
        step.versions.iter().for_each(|versions| times.versions.clone_from(versions));
        let before = times.now;
        if step.time <= before || (before == 0 && times.versions.is_empty()) {
            return Ok(());
        }
        let is_break = step.time - before > LONGEST_UNBROKEN_STEP;
        let break_until = if is_break { step.time } else { step.break_until };
        times.watched_since = times.watched_since.max(break_until);
        (times.now, times.has_news) = (step.time, true);

        punctuality::watch(self, if is_break { step.time } else { before })?;
        if step.time / MINUTE > before / MINUTE {
            runs::sweep(self, step.time - step.time % MINUTE)?;
        }
        if step.time / HOUR > before / HOUR {
            let hour = step.time - step.time % HOUR;
            headways::settle(self, before.max(hour) - headways::HOLD)?;
            punctuality::write(self, hour - punctuality::GRACE)?;
            punctuality::forget(self, hour)?;
            headways::forget(self, hour)?;
            runs::forget(self, hour)?;
        }
        Ok(())
    }

    /// After a snapshot's sightings. At the feed's end all that is open is written as it stands, but
    /// kept. If the feed goes on, it is written again as if there had been no end.
    pub fn close(&mut self, is_end: bool) -> Result<()> {
        headways::settle(self, self.times.now - headways::HOLD)?;
        if !is_end || !std::mem::take(&mut self.times.has_news) {
            return Ok(());
        }
        let times = self.times.clone();
        self.ledger.rehearse();
        runs::sweep(self, i64::MAX)?;
        headways::settle(self, i64::MAX)?;
        punctuality::write(self, i64::MAX)?;
        self.times = times;
        self.ledger.take_back()
    }

    pub fn feed(&self) -> Option<String> {
        from_key(&self.ledger.feed).map(str::to_owned)
    }

    pub fn timetables<'v>(
        &'v self,
        pinned: impl IntoIterator<Item = &'v str>,
    ) -> Result<Vec<Arc<Timetable>>> {
        resolve(self.shelf, &self.times.versions, pinned)
    }

    /// `id` is the key within the feed.
    pub fn send(&mut self, id: &str, output: Output) -> Result<()> {
        let key = keyed(from_key(&self.ledger.feed), id);
        self.context.forward(Record::new(key, output, self.published))
    }

    pub fn count_late(&mut self, counter: &'static str) {
        if !self.ledger.is_rehearsing() {
            count_dropped(self.context, counter, &self.ledger.feed);
        }
    }
}
