//! What a request to the API names: its feed, that feed's time and timetable, and its limits.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::http::HeaderMap;
use kstreams::now_millis;
use rtd_model::TripUpdate;
use rtd_timetable::Timetable;

use super::Kept;
use crate::answers::Period;
use crate::fleet::Feed;
use crate::limits;
use crate::predictions::Current;
use crate::server::reply::{Answer, Refused};
use crate::shared::Shared;

const MINUTE: i64 = 60_000;

/// Feeds that the refusal to choose among them names.
const NAMED_FEEDS: usize = 10;

/// How long an answer is shared while its feed brings nothing new. Only its period moves on.
const SHARED_FOR: Duration = Duration::from_secs(2);

#[derive(serde::Deserialize)]
pub struct Parameters {
    feed: Option<String>,
    route: Option<String>,
    minutes: Option<i64>,
    limit: Option<i64>,
    pub id: Option<String>,
    pub vehicle: Option<String>,
    pub stop: Option<String>,
    pub name: Option<String>,
    pub from: Option<i64>,
    pub to: Option<i64>,
}

pub struct Request {
    pub shared: Arc<Shared>,
    pub(super) kept: Arc<Kept>,
    pub parameters: Parameters,
    pub address: String,
    pub headers: HeaderMap,
}

pub fn required<'a, T>(name: &str, value: &'a Option<T>) -> Result<&'a T, Refused> {
    value.as_ref().ok_or_else(|| Refused::invalid(format!("the parameter {name} is missing")))
}

fn within(name: &str, value: i64, allowed: RangeInclusive<i64>) -> Result<i64, Refused> {
    let (least, most) = (allowed.start(), allowed.end());
    allowed
        .contains(&value)
        .then_some(value)
        .ok_or_else(|| Refused::invalid(format!("{name} must be from {least} to {most}")))
}

impl Request {
    pub fn route(&self) -> Option<&str> {
        self.parameters.route.as_deref().filter(|id| !id.is_empty())
    }

    pub fn limit(&self, usual: i64, most: i64) -> Result<usize, Refused> {
        Ok(within("limit", self.parameters.limit.unwrap_or(usual), 1..=most)? as usize)
    }

    /// `minutes`, in milliseconds.
    pub fn length(&self, usual_minutes: i64, most_minutes: i64) -> Result<i64, Refused> {
        Ok(within("minutes", self.parameters.minutes.unwrap_or(usual_minutes), 1..=most_minutes)?
            * MINUTE)
    }

    /// The last hour of the timetable's results, or as many `minutes` as are asked for.
    pub fn period(&self, now: i64) -> Result<Period, Refused> {
        Ok(Period::before(now, self.length(60, limits::HORIZON_MILLIS / MINUTE)?))
    }

    /// The name of the feed that is meant. Ids collide between feeds, so none is chosen of several.
    pub fn feed_name(&self) -> Result<Option<String>, Refused> {
        if let Some(name) = self.parameters.feed.as_ref().filter(|name| !name.is_empty()) {
            return Ok(Some(name.clone()));
        }
        let fleet = self.shared.fleet.lock();
        let names: Vec<_> =
            fleet.listed().map(|feed| feed.name.as_deref()).take(NAMED_FEEDS).collect();
        match names.as_slice() {
            [] | [None, ..] => Ok(None),
            [only] => Ok(only.map(Into::into)),
            _ => {
                let some = names.into_iter().flatten().collect::<Vec<_>>().join(", ");
                Err(Refused::invalid(format!(
                    "there are several feeds, such as {some}: choose one with ?feed=NAME"
                )))
            }
        }
    }

    /// Looks at the feed with the fleet locked, given the feed's own time.
    pub fn with_feed<T>(&self, look: impl FnOnce(&mut Feed, i64) -> T) -> Result<T, Refused> {
        let (name, now) = (self.feed_name()?, now_millis());
        let mut fleet = self.shared.fleet.lock();
        if fleet.listed().next().is_none() {
            return Err(Refused::not_yet("no feed has brought a position yet"));
        }
        let feed = fleet.feed(name.as_deref()).ok_or(Refused::missing("no feed has this name"))?;
        let time = feed.clock.at(now).unwrap_or(now);
        Ok(look(feed, time))
    }

    /// Shares what `make` answers with those who ask the same of the same data.
    pub fn remembering(&self, make: impl FnOnce() -> Answer) -> Answer {
        let revision = self.with_feed(|feed, _| feed.revision)?;
        self.kept.replies.recall(&self.address, revision, SHARED_FOR, make)
    }

    pub fn timetable_version(&self) -> Result<String, Refused> {
        let look = |feed: &mut Feed, _| (feed.timetable().map(str::to_owned), feed.clock.time());
        match self.with_feed(look)? {
            (Some(version), _) => Ok(version),
            (None, None) => Err(Refused::not_yet("the feed has brought no position yet")),
            (None, Some(_)) => {
                Err(Refused::missing("the feed has no timetable; GTFS_URL gives it one"))
            }
        }
    }

    pub fn timetable(&self) -> Result<Arc<Timetable>, Refused> {
        let timetable = self.shared.sources.shelf.get(&self.timetable_version()?);
        // The cause names hosts and paths, and is in the process's health.
        let timetable =
            timetable.map_err(|_| Refused::not_yet("the timetable is not loaded yet"))?;
        timetable.ok_or(Refused::missing("the feed's timetable is no longer kept"))
    }

    /// The feed's current predictions, with the time at which they are current.
    pub fn predictions(&self) -> Result<(Vec<Arc<TripUpdate>>, i64), Refused> {
        if self.shared.awaits_predictions.load(Ordering::Relaxed) {
            return Err(Refused::not_yet("the predictions are being read from Kafka"));
        }
        let (current, now) = self.with_feed(|feed, now| (Current::of(feed, now), now))?;
        let updates = self.shared.predictions.lock().current(&current);
        Ok((updates.map_err(|_| Refused::not_yet("the schema registry does not answer"))?, now))
    }
}
