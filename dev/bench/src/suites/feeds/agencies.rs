//! A loopback server with many GTFS-Realtime feeds, each a simulated fleet in a place of its own.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use axum::Router;
use axum::extract::{Path, State};
use axum::routing::get;
use prost::encoding::{bytes, float, string, uint32, uint64};
use rtd_feed::{Simulator, Snapshot};
use rtd_model::BusPositionFeed;
use tokio::runtime::Runtime;

use crate::traffic::POLL_INTERVAL;

pub const VEHICLES: usize = 200;

pub struct Agencies {
    address: SocketAddr,
    fleets: Arc<Fleets>,
    _runtime: Runtime,
}

struct Fleets {
    simulators: Vec<Simulator>,
    log: Mutex<Log>,
}

struct Log {
    polls: Vec<u32>,
    positions: usize,
    is_silent: bool,
}

pub struct Served {
    pub positions: usize,
    /// Among the feeds that answer.
    pub fewest_polls: u32,
}

impl Agencies {
    pub fn start(feeds: usize) -> Result<Self> {
        let fleet = |seed| Simulator::new(VEHICLES, seed as u64, POLL_INTERVAL);
        let log = Log { polls: vec![0; feeds], positions: 0, is_silent: false };
        let fleets =
            Arc::new(Fleets { simulators: (0..feeds).map(fleet).collect(), log: log.into() });
        let runtime = Runtime::new()?;
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
        let address = listener.local_addr()?;
        let routes = Router::new().route("/{feed}", get(answer)).with_state(fleets.clone());
        runtime.spawn(axum::serve(listener, routes).into_future());
        Ok(Self { address, fleets, _runtime: runtime })
    }

    pub fn feeds_file(&self) -> String {
        let address = self.address;
        let entry = |n| format!("[[feed]]\nname = 'agency-{n}'\nurl = 'http://{address}/{n}'\n");
        (0..self.fleets.simulators.len()).map(entry).collect()
    }

    pub fn hanging(&self) -> usize {
        (0..self.fleets.simulators.len()).filter(|&feed| hangs(feed)).count()
    }

    pub fn served(&self) -> Served {
        let log = self.fleets.log();
        let answering = log.polls.iter().enumerate().filter(|(feed, _)| !hangs(*feed));
        let fewest_polls = answering.map(|(_, polls)| *polls).min().unwrap_or(0);
        Served { positions: log.positions, fewest_polls }
    }

    /// Makes every feed hang, so that the counts are final.
    pub fn fall_silent(&self) -> Served {
        self.fleets.log().is_silent = true;
        self.served()
    }
}

impl Fleets {
    fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn poll(&self, feed: usize) -> Option<Snapshot> {
        let mut log = self.log();
        let fleet = self.simulators.get(feed).filter(|_| !hangs(feed) && !log.is_silent)?;
        let snapshot = fleet.snapshot_at(kstreams::now_millis());
        log.polls[feed] += 1;
        log.positions += snapshot.positions.len();
        Some(snapshot)
    }
}

fn hangs(feed: usize) -> bool {
    feed % 10 == 9
}

async fn answer(State(fleets): State<Arc<Fleets>>, Path(feed): Path<usize>) -> Vec<u8> {
    let Some(mut snapshot) = fleets.poll(feed) else { return std::future::pending().await };
    for position in &mut snapshot.positions {
        position.location.lon += (feed % 250) as f64;
        position.location.lat -= (feed / 250) as f64;
    }
    feed_message(&snapshot)
}

/// The numbers are the tags of `gtfs-realtime.proto`.
fn feed_message(snapshot: &Snapshot) -> Vec<u8> {
    let [mut message, mut header]: [Vec<u8>; 2] = Default::default();
    string::encode(1, &"2.0".to_owned(), &mut header);
    uint64::encode(3, &seconds(snapshot.timestamp.unwrap_or(0)), &mut header);
    bytes::encode(1, &header, &mut message);
    for position in &snapshot.positions {
        let mut entity = Vec::new();
        string::encode(1, &position.id, &mut entity);
        bytes::encode(4, &vehicle_position(position), &mut entity);
        bytes::encode(2, &entity, &mut message);
    }
    message
}

fn vehicle_position(report: &BusPositionFeed) -> Vec<u8> {
    let [mut all, mut trip, mut place, mut vehicle]: [Vec<u8>; 4] = Default::default();
    let text = |tag, value: &Option<String>, into: &mut Vec<u8>| {
        string::encode_repeated(tag, value.as_slice(), into);
    };
    text(1, &report.trip_id, &mut trip);
    text(5, &report.route_id, &mut trip);
    uint32::encode_repeated(6, report.direction_id.map(|id| id as u32).as_slice(), &mut trip);
    float::encode(1, &(report.location.lat as f32), &mut place);
    float::encode(2, &(report.location.lon as f32), &mut place);
    float::encode_repeated(3, report.bearing.map(|it| it as f32).as_slice(), &mut place);
    string::encode(1, &report.id, &mut vehicle);
    text(2, &report.label, &mut vehicle);
    for (tag, part) in [(1, trip), (2, place), (8, vehicle)] {
        bytes::encode(tag, &part, &mut all);
    }
    uint64::encode(5, &seconds(report.timestamp), &mut all);
    text(7, &report.stop_id, &mut all);
    all
}

fn seconds(millis: i64) -> u64 {
    millis as u64 / 1000
}
