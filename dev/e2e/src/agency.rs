//! A transit agency on loopback, whose time moves with each poll and whose timetable keeps changing.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use rtd_feed::{Simulator, Snapshot};

use crate::{WebService, feed_message};

/// The other version of the timetable is served after this many polls.
const POLLS_PER_VERSION: usize = 90;

/// It shows the next snapshot only to a client that has the last one, so a poller misses none.
pub struct Agency {
    desk: Arc<Mutex<Desk>>,
    service: WebService,
}

struct Desk {
    make: Box<dyn FnMut(usize) -> Snapshot + Send>,
    poll: usize,
    message: Vec<u8>,
    is_paused: bool,
    is_fetched: bool,
    timetables: [Vec<u8>; 2],
}

impl Agency {
    /// `snapshot` is called once for each poll, with its number.
    pub fn start(
        fleet: Simulator,
        mut snapshot: impl FnMut(&Simulator, usize) -> Snapshot + Send + 'static,
    ) -> Result<Self> {
        let timetables = fleet.timetable().zip(fleet.revised_timetable());
        let desk = Arc::new(Mutex::new(Desk {
            timetables: timetables.context("the fleet is too large for a timetable")?.into(),
            message: feed_message(&snapshot(&fleet, 0)),
            make: Box::new(move |poll| snapshot(&fleet, poll)),
            poll: 0,
            is_paused: false,
            is_fetched: false,
        }));
        let routes = Router::new().route("/positions", get(positions)).route("/gtfs", get(gtfs));
        Ok(Self { service: WebService::start(routes.with_state(desk.clone()))?, desk })
    }

    pub fn feed_url(&self) -> String {
        format!("{}/positions", self.service.url)
    }

    pub fn gtfs_url(&self) -> String {
        format!("{}/gtfs", self.service.url)
    }

    /// For a `FEEDS_FILE`.
    pub fn entry(&self, name: &str) -> String {
        let (url, gtfs_url) = (self.feed_url(), self.gtfs_url());
        format!("[[feed]]\nname = '{name}'\nurl = '{url}'\ngtfs_url = '{gtfs_url}'\n")
    }

    pub fn polls(&self) -> usize {
        lock(&self.desk).poll
    }

    /// While it is paused, the feed answers but has nothing new.
    pub fn set_paused(&self, is_paused: bool) {
        lock(&self.desk).is_paused = is_paused;
    }

    /// Whether a client has said that it has the last snapshot.
    pub fn is_fetched(&self) -> bool {
        lock(&self.desk).is_fetched
    }
}

async fn positions(State(desk): State<Arc<Mutex<Desk>>>, request: HeaderMap) -> Response {
    let desk = &mut *lock(&desk);
    let tag = |desk: &Desk| format!("\"{}\"", desk.poll);
    if request.get(header::IF_NONE_MATCH).is_some_and(|known| *known == tag(desk)) {
        desk.is_fetched = desk.is_paused;
        if desk.is_paused {
            return StatusCode::NOT_MODIFIED.into_response();
        }
        desk.poll += 1;
        desk.message = feed_message(&(desk.make)(desk.poll));
    }
    ([(header::ETAG, tag(desk))], desk.message.clone()).into_response()
}

async fn gtfs(State(desk): State<Arc<Mutex<Desk>>>) -> Vec<u8> {
    let desk = lock(&desk);
    desk.timetables[desk.poll / POLLS_PER_VERSION % 2].clone()
}

fn lock(desk: &Mutex<Desk>) -> MutexGuard<'_, Desk> {
    desk.lock().unwrap_or_else(PoisonError::into_inner)
}
