//! A loopback server with many GTFS-Realtime feeds, each a simulated fleet in a place of its own.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use axum::Router;
use axum::extract::{Path, State};
use axum::routing::get;
use rtd_e2e::feed_message;
use rtd_feed::{Simulator, Snapshot};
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
