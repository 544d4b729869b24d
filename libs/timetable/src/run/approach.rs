//! A vehicle's first positions on a trip. They are only kept, since it may yet turn back to the
//! first stop, or prove to be going the other way.

use serde::{Deserialize, Serialize};

use super::Fix;
use crate::follow::CONVINCING_METERS;
use crate::halt::{PARKED_SECONDS, STANDING_METERS};
use crate::journey::{FALSE_START_METERS, Journey, seconds};

const MAX_FIXES: usize = 24;
/// Short of the second stop, a vehicle that stands this long before it is due out is still waiting.
const WAITING_SECONDS: f64 = 20.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Approach {
    /// They lead to the latest without a break.
    fixes: Vec<Fix>,
    /// The first is where the vehicle waited, which counts as the first stop though it is beyond it.
    has_waited: bool,
}

impl Approach {
    pub fn from(fix: Option<Fix>) -> Self {
        Self { fixes: fix.into_iter().collect(), has_waited: false }
    }

    pub fn latest(&self) -> Option<Fix> {
        self.fixes.last().copied()
    }

    pub fn extend(&mut self, journey: &Journey, mut fix: Fix) {
        if let Some(last) = self.latest() {
            let follows =
                journey.is_within_reach(fix.along - last.along, seconds(last.time, fix.time));
            if !follows || fix.along <= journey.exit(0) {
                *self = Self::default();
            } else if let Some(along) = self.waiting_place(journey, fix) {
                *self = Self { fixes: vec![Fix { along, ..fix }], has_waited: true };
                return;
            } else {
                fix.along = fix.along.max(last.along);
            }
        }
        if self.fixes.len() == MAX_FIXES {
            // Dropping the oldest would lose the departure.
            let span = |at: &usize| self.fixes[at + 1].time - self.fixes[at - 1].time;
            self.fixes.remove((1..MAX_FIXES - 1).min_by_key(span).unwrap_or(1));
        }
        self.fixes.push(fix);
    }

    fn waiting_place(&self, journey: &Journey, fix: Fix) -> Option<f64> {
        let index = self.fixes.iter().position(|it| fix.along - it.along <= STANDING_METERS)?;
        let stood = self.fixes[index];
        let needed = if fix.along < journey.entry(1) { WAITING_SECONDS } else { PARKED_SECONDS };
        let is_waiting = stood.time < journey.start
            && fix.along - journey.along(0) < FALSE_START_METERS
            && seconds(stood.time, fix.time) >= needed;
        (is_waiting || (self.has_waited && index == 0)).then_some(stood.along)
    }

    /// Whether the vehicle has gone too far to turn back.
    pub fn is_clear(&self, journey: &Journey) -> bool {
        self.fixes.first().zip(self.fixes.last()).is_some_and(|(first, last)| {
            last.along - journey.along(0) >= FALSE_START_METERS
                && last.along - first.along >= CONVINCING_METERS
        })
    }

    pub fn fixes(&self, journey: &Journey) -> impl Iterator<Item = Fix> {
        let start = self.has_waited.then(|| journey.exit(0));
        self.fixes.iter().enumerate().map(move |(index, fix)| Fix {
            along: start.filter(|_| index == 0).unwrap_or(fix.along),
            ..*fix
        })
    }
}
