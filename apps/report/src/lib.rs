//! `rtd report`: one feed's tables as one self-contained page.
//!
//! A `source` passes the chosen rows of a table to its `tallies`, which keep sums and never rows, so
//! memory follows the network's size. Only the `charts` hold visits, up to a limit. The `page` carries
//! the sums and the scripts in `web/`, which work out the ratios and draw them with the map's code.

mod calendar;
mod charts;
mod choice;
mod contents;
mod groups;
mod page;
mod source;
mod tallies;

use std::path::Path;

use anyhow::{Result, anyhow};
use rtd_archive::History;
use rtd_service::Units;
use serde_json::json;

pub use choice::Choice;
use source::{Source, Unanswerable};
use tallies::Tallies;

pub struct Report {
    pub html: String,
    /// What it covers, in a line.
    pub summary: String,
}

impl Report {
    /// `folder` is an archive, or what `rtd enrich --out` wrote.
    pub fn of(folder: &Path, choice: &Choice, units: Units) -> Result<Self> {
        let history = History::open(folder)?;
        Self::read(&history, choice, units).or_else(|error| {
            let reason: Unanswerable = error.downcast()?;
            let contents = contents::describe(&history, choice)?;
            Err(anyhow!("{reason}. {} {contents}", folder.display()))
        })
    }

    fn read(history: &History, choice: &Choice, units: Units) -> Result<Self> {
        let source = Source::open(history, choice)?;
        let tallies = Tallies::of(&source)?;
        let (charts, chartable) = charts::of(&source, choice, &tallies.visits.by_day)?;
        let (reports, zone) = (tallies.positions.outcomes.reports, source.calendar.zone_name());
        let summary = format!("{reports} reports, with times in {zone}");
        let data = json!({
            "title": choice.title,
            "feed": source.feed,
            "units": units,
            "timeZone": zone,
            "isZoneGiven": choice.time_zone.is_some(),
            "hours": choice.hours.map(|hours| hours.members()),
            "days": choice.days.map(|days| days.members()),
            "routes": source.routes,
            "routeNames": Vec::from_iter(tallies.route_names(&source)),
            "positions": tallies.positions,
            "punctuality": tallies.punctuality,
            "segments": tallies.segments,
            "cells": tallies.cells,
            "visits": tallies.visits,
            "alarms": tallies.alarms,
            "charts": charts,
            "chartable": chartable,
        });
        Ok(Self { html: page::html(data), summary })
    }
}
