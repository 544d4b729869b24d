//! Where a report is on which trip. These values are stored and sent with postcard, so a change to
//! their fields is a change of stored format.

use serde::{Deserialize, Serialize};

use crate::calendar::Day;
use crate::departures::clock_time;

/// How far a vehicle is through its trip.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// At its first stop, or on its way there.
    #[default]
    Waiting,
    UnderWay,
    /// So near the last stop that a driver may switch off.
    Ending,
    Finished,
}

impl Phase {
    pub fn is_layover(self) -> bool {
        matches!(self, Self::Waiting | Self::Finished)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    pub trip: TripInstance,
    /// Off route, this is where the vehicle was last on it.
    pub along_meters: f64,
    /// Being off route is a detour only while the phase is [`Phase::UnderWay`].
    pub is_on_route: bool,
    pub phase: Phase,
    /// The vehicle cannot have driven here from its last placement, so one of the two is wrong.
    pub(crate) is_leap: bool,
}

/// One trip on one service date, in one version of the timetable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TripInstance {
    pub(crate) version: String,
    pub(crate) id: String,
    /// The trip whose stops it borrows, if the timetable does not have this one.
    pub(crate) template: Option<String>,
    pub(crate) day: Day,
    /// The service day's origin, in epoch seconds.
    pub(crate) origin: i64,
    /// The departure from the first stop, in seconds of the service day.
    pub(crate) start: i32,
    pub(crate) kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Kind {
    Scheduled,
    /// One of the departures that `frequencies.txt` gives with exact times.
    Repeated,
    /// It only keeps a headway.
    Unscheduled,
    /// A trip of the timetable at another time.
    Duplicated,
    Added,
    Canceled,
}

impl Kind {
    pub fn has_schedule(self) -> bool {
        matches!(self, Self::Scheduled | Self::Repeated | Self::Duplicated)
    }
}

impl TripInstance {
    pub fn version(&self) -> &str {
        &self.version
    }

    /// The id that the vehicle reports.
    pub fn trip_id(&self) -> &str {
        &self.id
    }

    /// `YYYY-MM-DD`.
    pub fn service_date(&self) -> String {
        self.day.date().to_string()
    }

    /// `HH:MM:SS`, for a trip that its id and date do not tell from others.
    pub fn start_time(&self) -> Option<String> {
        matches!(self.kind, Kind::Repeated | Kind::Unscheduled | Kind::Duplicated)
            .then(|| clock_time(self.start))
    }

    pub(crate) fn start_millis(&self) -> i64 {
        (self.origin + i64::from(self.start)) * 1000
    }
}
