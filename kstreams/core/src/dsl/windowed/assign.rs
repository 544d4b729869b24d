//! Which windows a record changes, for each kind of window. Each function says whether the record
//! reached an open one: one that ends after `closed_end`.

use super::fallible::Staged;
use super::operator::{Output, WindowedFold};
use crate::dsl::rows::Change;
use crate::processor::Data;
use crate::state::Pane;
use crate::{Record, Result, Window, Windowed};

impl<K: Data, V: Data, A: Data> WindowedFold<K, V, A> {
    pub(super) fn add_to_hopping(
        &mut self,
        context: &mut Output<'_, K, A>,
        record: &Record<K, V>,
        closed_end: i64,
        size: i64,
        advance: i64,
    ) -> Result<bool> {
        let earliest_end = record.timestamp.max(closed_end) + 1;
        let first = ((earliest_end - size).max(0) + advance - 1) / advance * advance;
        let mut start = first;
        while start <= record.timestamp {
            let window = Window { start, end: start + size };
            let pane = self.store.pane(&record.key, window)?;
            self.add(context, record, window, pane)?;
            start += advance;
        }
        self.apply_staged(context, record)?;
        Ok(start > first)
    }

    /// A window starts wherever the set of records inside changes: `size` before a record, and just
    /// after one. Only windows with records are stored, and from one start to the next the contents
    /// stay the same. So a new window begins as a copy of the one before it.
    pub(super) fn add_to_sliding(
        &mut self,
        context: &mut Output<'_, K, A>,
        record: &Record<K, V>,
        closed_end: i64,
        size: i64,
    ) -> Result<bool> {
        let time = record.timestamp;
        let (first, after) = ((time - size).max(0), time + 1);
        let window = |start| Window { start, end: start + size };
        if window(after).end <= closed_end {
            return Ok(false);
        }
        // Closed windows are updated as well, since open ones are copied from them. Their results
        // go out before that, and not again.
        let changes_closed = self.plan.is_final && window(first).end <= self.last_closed_end();
        while changes_closed && self.close(context)? {}
        let known = self.store.panes(&record.key, first - 1..=window(after).end)?;
        let contents = |start: i64| {
            let before = known
                .iter()
                .rfind(|pane| pane.window.start <= start)
                .filter(|pane| pane.timestamp >= start)?;
            Some(Pane {
                window: before.window,
                value: before.value.clone(),
                timestamp: before.timestamp,
            })
        };
        // A window that was empty until now starts just after the last record of another.
        let starts =
            known.iter().flat_map(|pane| [pane.window.start, pane.timestamp + 1]).chain([first]);
        let mut starts: Vec<i64> = starts.filter(|start| (first..=time).contains(start)).collect();
        starts.sort_unstable();
        starts.dedup();

        let mut was_counted = false;
        for start in starts {
            self.add(context, record, window(start), contents(start))?;
            was_counted |= window(start).end > self.last_closed_end();
        }
        if self.apply_staged(context, record)? {
            return Ok(true);
        }
        if let Some(pane) = contents(after).filter(|pane| pane.window.start != after) {
            self.update(context, record, window(after), None, pane.value, pane.timestamp)?;
        }
        if changes_closed {
            self.store.timeline.skip_through(self.last_closed_end(), time);
        }
        Ok(was_counted)
    }

    pub(super) fn add_to_session(
        &mut self,
        context: &mut Output<'_, K, A>,
        record: &Record<K, V>,
        closed_end: i64,
        gap: i64,
    ) -> Result<bool> {
        let (time, first_open_end) = (record.timestamp, self.last_closed_end() + 1);
        let mut near =
            self.store.panes(&record.key, (time - gap).max(first_open_end)..=i64::MAX)?;
        near.retain(|pane| pane.window.start <= time + gap);
        let instant = Window { start: time, end: time };
        let cover = |all: Window, pane: &Pane<A>| Window {
            start: all.start.min(pane.window.start),
            end: all.end.max(pane.window.end),
        };
        let session = near.iter().fold(instant, cover);
        if session.end <= closed_end {
            return Ok(false);
        }
        let mut merged = None;
        if let Some(merge) = &self.plan.merge {
            for pane in &near {
                merged = merge.add(context, &record.key, pane.value.clone(), merged)?;
                if merged.is_none() {
                    return Ok(true);
                }
            }
        }
        let Some(new) = self.plan.add.add(context, &record.key, record.value.clone(), merged)?
        else {
            return Ok(true);
        };
        let mut old = None;
        for Pane { window, value, .. } in near {
            if session == instant {
                old = Some(value);
            } else {
                self.store.write(&record.key, window, None, time)?;
                self.emit(
                    context,
                    record,
                    window,
                    Change { new: None, old: Some(value) },
                    window.end,
                )?;
            }
        }
        self.update(context, record, session, old, new, session.end)?;
        Ok(true)
    }

    /// Adds the record to `window`, whose contents so far are those of `pane`.
    fn add(
        &mut self,
        context: &mut Output<'_, K, A>,
        record: &Record<K, V>,
        window: Window,
        pane: Option<Pane<A>>,
    ) -> Result<()> {
        if matches!(self.staged, Some(Staged::GivenUp)) {
            return Ok(());
        }
        let timestamp =
            pane.as_ref().map_or(record.timestamp, |pane| pane.timestamp.max(record.timestamp));
        let old = pane
            .as_ref()
            .filter(|pane| !self.plan.is_final && pane.window == window)
            .map(|pane| pane.value.clone());
        let (value, so_far) = (record.value.clone(), pane.map(|pane| pane.value));
        match (self.plan.add.add(context, &record.key, value, so_far)?, &mut self.staged) {
            (Some(new), Some(Staged::Updates(all))) => all.push((window, old, new, timestamp)),
            (Some(new), _) => self.update(context, record, window, old, new, timestamp)?,
            (None, staged) => *staged = Some(Staged::GivenUp),
        }
        Ok(())
    }

    pub(super) fn update(
        &mut self,
        context: &mut Output<'_, K, A>,
        record: &Record<K, V>,
        window: Window,
        old: Option<A>,
        new: A,
        timestamp: i64,
    ) -> Result<()> {
        self.store.write(&record.key, window, Some(&new), timestamp)?;
        self.emit(context, record, window, Change { new: Some(new), old }, timestamp)
    }

    /// Passes on a running result.
    fn emit(
        &self,
        context: &mut Output<'_, K, A>,
        record: &Record<K, V>,
        window: Window,
        change: Change<A>,
        timestamp: i64,
    ) -> Result<()> {
        if self.plan.is_final || window.end <= self.last_closed_end() {
            return Ok(());
        }
        let key = Windowed { key: record.key.clone(), window };
        let result = Record { key, value: change, timestamp, headers: record.headers.clone() };
        self.time.forward(context, result, None)
    }
}
