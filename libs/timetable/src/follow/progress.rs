//! A vehicle's progress along one trip.
//!
//! ```text
//! Waiting ── moves on, and not too early ──▶ UnderWay ──▶ Ending ──▶ Finished
//!    ▲                                          │
//!    └────── turns back before going far ───────┘
//! ```
//!
//! Once a vehicle is under way its distance only grows, until several reports agree that it is wrong.

use serde::{Deserialize, Serialize};

use super::clues::{Clues, is_too_early};
use crate::Phase;
use crate::halt::Halt;
use crate::journey::{FALSE_START_METERS, Journey, NOISE_METERS, seconds};
use crate::shape::Pass;

/// A vehicle this near a terminal, before or after its trip, is at it even if it is off the shape.
const TERMINAL_METERS: f64 = 300.0;
/// Progress that shows a vehicle to be going the trip's way.
pub(crate) const CONVINCING_METERS: f64 = 100.0;
const REPORTS_TO_RESET: u8 = 3;
/// How early a vehicle that was seen to leave may be: at first, and at most.
const EARLY_SECONDS: (f64, f64) = (120.0, 1200.0);
/// The further it goes, the less likely it is to be looking for somewhere to wait.
const EARLY_SECONDS_PER_METER: f64 = 0.4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Progress {
    pub phase: Phase,
    pub along: f64,
    pub standing: Standing,
    /// When `along` was last confirmed.
    placed_at: Option<i64>,
    /// Where it got under way.
    began: f32,
    was_at_start: bool,
    halt: Halt,
    /// Its lateness on finishing.
    pub final_lateness: f32,
    /// The last of some successive reports that fit the shape, but not `along`.
    dissent: Option<Dissent>,
}

/// Where the last report was.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Standing {
    #[default]
    Away,
    AtTerminal,
    OnShape,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Dissent {
    first: f32,
    along: f32,
    time: i64,
    reports: u8,
}

/// How a report's position follows from the last.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Step {
    /// So many metres along the shape, from the report just before.
    Driven(f64),
    Unmeasured,
    Leap,
}

impl Progress {
    pub fn advance(&mut self, journey: &Journey, clues: &Clues) -> Step {
        let passes = journey.passes(clues.report.location);
        let before = *self;
        self.standing = Standing::Away;
        self.dissent = None;
        match (self.phase, self.placed_at) {
            (Phase::Waiting, _) | (_, None) => self.wait(journey, clues, &passes),
            (Phase::Finished, _) => self.rest(journey, clues, &passes, before.dissent),
            (_, Some(since)) => self.drive(journey, clues, &passes, since, before.dissent),
        }

        let Some(since) = before.placed_at.filter(|_| self.standing != Standing::Away) else {
            return Step::Unmeasured;
        };
        let meters = self.along - before.along;
        if meters < 0.0 || !journey.is_within_reach(meters, seconds(since, clues.time)) {
            Step::Leap
        } else if (before.standing, self.standing) == (Standing::OnShape, Standing::OnShape) {
            Step::Driven(meters)
        } else {
            Step::Unmeasured
        }
    }

    /// A report without the trip came between two that have it.
    pub fn interrupt(&mut self) {
        self.standing = Standing::Away;
    }

    fn wait(&mut self, journey: &Journey, clues: &Clues, passes: &[Pass]) {
        let from_start = clues.report.location.meters_to(journey.location(0));
        let leaving = self.placed_at.filter(|_| self.was_at_start);
        let onward = leaving.and_then(|since| clues.onward(journey, passes, self.along, since));
        let pass = onward.or_else(|| clues.first_sight(journey, passes)).filter(|pass| {
            // The end of a loop, or any other stretch that passes the terminal, is no start.
            let is_far_on = pass.along - journey.along(0) > from_start + FALSE_START_METERS;
            let is_doubtful = self.was_at_start || is_too_early(journey, clues.time, pass.along);
            !(from_start <= TERMINAL_METERS && is_far_on && is_doubtful)
        });
        let Some(pass) = pass else {
            if from_start <= TERMINAL_METERS {
                self.place(Standing::AtTerminal, journey.along(0), clues);
                self.was_at_start = true;
            } else if self.was_at_start
                && clues.time > journey.start
                && from_start > FALSE_START_METERS
            {
                // It has left by a detour.
                (self.phase, self.began) = (Phase::UnderWay, self.along as f32);
            }
            return;
        };

        let progress = pass.along - self.along;
        let elapsed = self.placed_at.map(|since| seconds(since, clues.time));
        let follows = elapsed.is_some_and(|elapsed| journey.is_within_reach(progress, elapsed));
        let is_at_start = pass.along <= journey.exit(0);
        self.was_at_start = is_at_start || (self.was_at_start && follows);
        let is_going = match elapsed {
            Some(elapsed) => follows && progress >= elapsed.min(20.0),
            None => clues.alignment(journey, &pass) > -0.5,
        };
        let is_due = self.is_due(journey, clues.time, pass.along);

        self.began = if follows { self.along } else { pass.along } as f32;
        self.place(
            Standing::OnShape,
            if follows { pass.along.max(self.along) } else { pass.along },
            clues,
        );
        if !is_at_start && is_going && is_due {
            self.go_on(journey, clues);
        }
    }

    /// Whether it is late enough for a vehicle that has come this far to be on its trip.
    fn is_due(&self, journey: &Journey, time: i64, along: f64) -> bool {
        let beyond = along - journey.along(0) - FALSE_START_METERS;
        if !self.was_at_start {
            return !is_too_early(journey, time, along) && (beyond >= 0.0 || time >= journey.start);
        }
        let (least, most) = EARLY_SECONDS;
        let is_done = along >= journey.entry(journey.last());
        let allowed = if is_done { most } else { least + beyond * EARLY_SECONDS_PER_METER };
        journey.lateness(time, along) >= -allowed.clamp(least, most)
    }

    fn drive(
        &mut self,
        journey: &Journey,
        clues: &Clues,
        passes: &[Pass],
        since: i64,
        dissent: Option<Dissent>,
    ) {
        if let Some(pass) = clues.onward(journey, passes, self.along, since) {
            self.place(Standing::OnShape, pass.along.max(self.along), clues);
            return self.go_on(journey, clues);
        }
        if journey.is_in_last_bay(self.along, clues.report.location) {
            self.place(Standing::AtTerminal, journey.along(journey.last()), clues);
            return self.go_on(journey, clues);
        }
        let has_barely_left = self.along - journey.along(0) < FALSE_START_METERS;
        let is_at_start = clues.report.location.meters_to(journey.location(0)) <= TERMINAL_METERS;
        let is_behind = passes.iter().any(|pass| pass.along < self.along);
        if (has_barely_left && is_at_start) || (is_behind && (has_barely_left || !self.has_moved()))
        {
            self.phase = Phase::Waiting;
            return self.wait(journey, clues, passes);
        }
        if let Some((pass, dissent)) = self.dissent(journey, clues, passes, dissent) {
            self.start_again(journey, clues, pass, dissent);
        }
    }

    fn rest(
        &mut self,
        journey: &Journey,
        clues: &Clues,
        passes: &[Pass],
        dissent: Option<Dissent>,
    ) {
        let end = journey.entry(journey.last()).min(self.along);
        let since = self.placed_at.unwrap_or(clues.time);
        let at_end = clues
            .onward(journey, passes, self.along, since)
            .filter(|it| it.along >= end - NOISE_METERS);
        if let Some(pass) = at_end {
            return self.place(Standing::OnShape, pass.along.max(self.along), clues);
        }
        if !self.has_moved() && !passes.is_empty() {
            self.phase = Phase::Waiting;
            return self.wait(journey, clues, passes);
        }
        if clues.report.location.meters_to(journey.location(journey.last())) <= TERMINAL_METERS {
            self.place(Standing::AtTerminal, self.along, clues);
        }
        // A vehicle often keeps a trip's id as it drives on. It is on that trip again only if that
        // fits the timetable better than its finish did.
        if let Some((pass, dissent)) = self.dissent(journey, clues, passes, dissent)
            && pass.along - f64::from(dissent.first) >= CONVINCING_METERS
            && journey.lateness(clues.time, pass.along).abs() < self.final_lateness.abs().into()
        {
            self.start_again(journey, clues, pass, dissent);
        }
    }

    /// Notes a report that does not follow from `along`, and returns it once enough of them agree.
    fn dissent(
        &mut self,
        journey: &Journey,
        clues: &Clues,
        passes: &[Pass],
        earlier: Option<Dissent>,
    ) -> Option<(Pass, Dissent)> {
        let agreed = earlier.and_then(|it| {
            let along = f64::from(it.along);
            let is_near = |pass: &&Pass| {
                journey.is_within_reach((pass.along - along).abs(), seconds(it.time, clues.time))
            };
            let pass = clues.onward(journey, passes, along, it.time);
            Some((pass.or_else(|| passes.iter().rfind(is_near).copied())?, it.first, it.reports))
        });
        let afresh = || clues.first_sight(journey, passes).map(|pass| (pass, pass.along as f32, 0));
        let (pass, first, reports) = agreed.or_else(afresh)?;
        let reports = reports.saturating_add(1);
        let dissent = Dissent { first, along: pass.along as f32, time: clues.time, reports };
        self.dissent = Some(dissent);
        (reports >= REPORTS_TO_RESET).then_some((pass, dissent))
    }

    fn start_again(&mut self, journey: &Journey, clues: &Clues, pass: Pass, dissent: Dissent) {
        let was_at_start = pass.along <= journey.exit(0);
        *self = Self { began: dissent.first, was_at_start, ..Self::default() };
        self.place(Standing::OnShape, pass.along, clues);
        if !was_at_start && pass.along > f64::from(dissent.first) - NOISE_METERS {
            self.go_on(journey, clues);
        }
    }

    fn place(&mut self, standing: Standing, along: f64, clues: &Clues) {
        (self.standing, self.along, self.placed_at) = (standing, along, Some(clues.time));
    }

    fn go_on(&mut self, journey: &Journey, clues: &Clues) {
        let parked = self.halt.parked_since(journey, clues.time, self.along);
        self.phase = parked.map_or_else(|| journey.phase_at(self.along), |_| Phase::Finished);
        if self.phase == Phase::Finished {
            let arrival = parked.unwrap_or(clues.time);
            self.final_lateness = seconds(journey.arrival(journey.last()), arrival) as f32;
        }
    }

    fn has_moved(&self) -> bool {
        self.along - f64::from(self.began) >= CONVINCING_METERS
    }
}
