//! The answers that come from `ARCHIVE_DIR`.

use std::ops::Range;
use std::time::Duration;

use axum::http::StatusCode;
use rtd_model::BusPositionSpeed;
use serde::Serialize;
use serde_json::json;

use super::request::{Request, required};
use crate::answers::past::{MOST_POSITIONS, Past};
use crate::answers::{Period, speeds};
use crate::fleet::{CellFinder, Leg};
use crate::publisher::batch::{FIELDS, Row};
use crate::server::reply::{Answer, Refused, Reply};

const LONGEST_MINUTES: i64 = 15;

/// Finding the span opens many files, and the archive grows only once a minute or so.
const SPAN_KEPT_FOR: Duration = Duration::from_secs(3);

fn read<T>(request: &Request, read: impl FnOnce(&Past) -> anyhow::Result<T>) -> Result<T, Refused> {
    let folder = request.shared.sources.archive.as_ref();
    let folder = folder.ok_or(Refused::missing("there is no archive; ARCHIVE_DIR names one"))?;
    let feed = request.feed_name()?;
    Past::open(folder, feed.as_deref()).and_then(|past| read(&past)).map_err(|error| {
        // It names paths, which are the operator's business.
        tracing::warn!("the map cannot read the archive: {error:#}");
        Refused(
            StatusCode::INTERNAL_SERVER_ERROR,
            "the archive cannot be read; the log says why".into(),
        )
    })
}

fn reports(request: &Request, time: Range<i64>) -> Result<Vec<BusPositionSpeed>, Refused> {
    read(request, |past| past.positions(time, request.route()))?.ok_or_else(|| {
        let why =
            format!("that is over {MOST_POSITIONS} positions: ask for less time, or for one route");
        Refused(StatusCode::PAYLOAD_TOO_LARGE, why)
    })
}

pub fn span(request: &Request) -> Answer {
    request.kept.replies.recall(&request.address, 0, SPAN_KEPT_FOR, || {
        let clock = request.with_feed(|feed, _| feed.clock.time()).ok().flatten();
        let (from, to) = read(request, |past| past.span(clock))?.unzip();
        Reply::json(&json!({"from": from, "to": to}))
    })
}

pub fn positions(request: &Request) -> Answer {
    #[derive(Serialize)]
    struct Table {
        fields: &'static [&'static str],
        rows: Vec<Row>,
    }
    let (from, to) =
        (*required("from", &request.parameters.from)?, *required("to", &request.parameters.to)?);
    if !(0..=LONGEST_MINUTES * 60_000).contains(&to.saturating_sub(from)) {
        return Err(Refused::invalid(format!(
            "to must be at most {LONGEST_MINUTES} minutes after from"
        )));
    }
    Reply::json(&Table {
        fields: FIELDS,
        rows: reports(request, from..to)?.into_iter().map(Row).collect(),
    })
}

pub fn cells(request: &Request) -> Answer {
    let settings = &request.shared.settings;
    let length = settings.window_millis().min(LONGEST_MINUTES * 60_000);
    let period = Period::before(*required("to", &request.parameters.to)?, length);
    let reports = reports(request, period.from.saturating_add(1)..period.to.saturating_add(1))?;
    let cells = CellFinder::new(settings.live_cell_resolution)
        .sum(reports.iter().filter_map(Leg::of), None);
    Reply::json(&speeds::cells(&cells, period))
}
