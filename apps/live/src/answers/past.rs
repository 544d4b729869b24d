//! One feed's positions, read back from the archive.

use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use rtd_archive::{ALL_TIME, History};
use rtd_model::{BusPositionSpeed, Location, Match, Table};

/// Positions in one answer.
pub const MOST_POSITIONS: usize = 200_000;

/// Rows that are searched for a feed's first position, before the archive's own start stands in.
const SEARCHED_ROWS: usize = 5_000_000;
const DAY_MILLIS: i64 = 86_400_000;

/// What a batch shows. The rest of a record is not read.
const COLUMNS: [&str; 22] = [
    "feed",
    "routeId",
    "timestamp",
    "id",
    "location.lon",
    "location.lat",
    "bearing",
    "milesPerHour",
    "meters",
    "seconds",
    "label",
    "routeName",
    "tripId",
    "directionId",
    "stopId",
    "nextStopId",
    "headsign",
    "delaySeconds",
    "match",
    "layover",
    "currentStatus",
    "occupancyStatus",
];

pub struct Past<'a> {
    /// `None` until the archive has created its folder.
    history: Option<History>,
    feed: Option<&'a str>,
}

impl<'a> Past<'a> {
    pub fn open(folder: &Path, feed: Option<&'a str>) -> Result<Self> {
        Ok(Self { history: folder.exists().then(|| History::open(folder)).transpose()?, feed })
    }

    /// From the feed's first position to the archive's last, or to the feed's `clock`.
    pub fn span(&self, clock: Option<i64>) -> Result<Option<(i64, i64)>> {
        let Some(history) = &self.history else { return Ok(None) };
        let Some(span) = history.span(Table::POSITIONS)? else { return Ok(None) };
        let to = clock.map_or(*span.end(), |clock| clock.min(*span.end()));
        let (mut searched, mut first) = (0, None::<i64>);
        for batch in history.read(Table::POSITIONS, &["feed", "timestamp"], ALL_TIME)? {
            let batch = batch?;
            let own =
                batch.rows().inspect(|_| searched += 1).filter(|row| row.text(0) == self.feed);
            first = own.filter_map(|row| row.integer(1)).min();
            if first.is_some() || searched > SEARCHED_ROWS {
                first = first.or(Some(*span.start()));
                break;
            }
        }
        // A day's files overlap, so an earlier position may be in one that was not read yet.
        let Some(mut from) = first else { return Ok(None) };
        for batch in
            history.read(Table::POSITIONS, &["feed", "timestamp"], from - DAY_MILLIS..from)?
        {
            let batch = batch?;
            let own = batch.rows().filter(|row| row.text(0) == self.feed);
            from = own.filter_map(|row| row.integer(1)).fold(from, i64::min);
        }
        Ok(Some((from, to.max(from))))
    }

    /// In order of time, or `None` if there are more than [`MOST_POSITIONS`].
    pub fn positions(
        &self,
        time: Range<i64>,
        route: Option<&str>,
    ) -> Result<Option<Vec<BusPositionSpeed>>> {
        let mut positions = Vec::new();
        let Some(history) = &self.history else { return Ok(Some(positions)) };
        for batch in history.read(Table::POSITIONS, &COLUMNS, time)? {
            for row in batch?.rows() {
                if row.text(0) != self.feed || route.is_some_and(|id| row.text(1) != Some(id)) {
                    continue;
                }
                if positions.len() == MOST_POSITIONS {
                    return Ok(None);
                }
                let text = |column| row.text(column).map(str::to_owned);
                positions.extend((|| {
                    Some(BusPositionSpeed {
                        route_id: text(1),
                        timestamp: row.integer(2)?,
                        id: text(3)?,
                        location: Location { lon: row.real(4)?, lat: row.real(5)? },
                        bearing: row.real(6),
                        miles_per_hour: row.real(7),
                        meters: row.real(8),
                        seconds: row.real(9),
                        label: text(10),
                        route_name: text(11),
                        trip_id: text(12),
                        direction_id: row.integer(13).and_then(|id| id.try_into().ok()),
                        stop_id: text(14),
                        next_stop_id: text(15),
                        headsign: text(16),
                        delay_seconds: row.real(17),
                        matching: row.text(18).and_then(Match::named),
                        layover: row.flag(19),
                        current_status: text(20),
                        occupancy_status: text(21),
                        ..BusPositionSpeed::default()
                    })
                })());
            }
        }
        positions.sort_by(|a, b| (a.timestamp, &a.id).cmp(&(b.timestamp, &b.id)));
        Ok(Some(positions))
    }
}
