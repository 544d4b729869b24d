//! Answers for the whole fleet. Each partition is read from exactly one instance, or there is no
//! answer.

use std::collections::{BTreeMap, VecDeque};
use std::sync::OnceLock;

use futures_util::future::join_all;
use kstreams::{Handle, Host, QueryError};
use tokio::sync::Semaphore;

use super::part::{Failure, Part, Request, Selection};
use super::peers::Peers;
use crate::analytics::tracker::vehicle_store;

/// Pages are large, so further ones wait their turn.
const CONCURRENT_PAGES: usize = 16;

pub(super) struct Fleet {
    pub job: OnceLock<Handle>,
    application_id: String,
    peers: Peers,
    /// Apart, since two instances that gather would otherwise wait for each other's turns.
    reads: Semaphore,
    gatherings: Semaphore,
}

impl Fleet {
    pub fn new(application_id: &str) -> anyhow::Result<Self> {
        Ok(Self {
            job: OnceLock::new(),
            application_id: application_id.into(),
            peers: Peers::new()?,
            reads: Semaphore::new(CONCURRENT_PAGES),
            gatherings: Semaphore::new(CONCURRENT_PAGES),
        })
    }

    pub fn job(&self) -> Result<&Handle, QueryError> {
        self.job.get().ok_or(QueryError::Restoring)
    }

    pub fn request(&self, selection: Selection, max_lag: Option<u64>) -> Request {
        let application_id = self.application_id.clone();
        Request { application_id, selection, partitions: None, max_lag }
    }

    pub async fn read_here(&self, request: Request) -> Result<Part, Failure> {
        if request.application_id != self.application_id {
            return Err(Failure::OtherApplication);
        }
        let _turn = turn(&self.reads, &request).await;
        Ok(request.read(self.job()?).await?)
    }

    /// One vehicle. Usually one instance can tell, and the others need not be up.
    pub async fn find(&self, request: Request) -> Result<Part, Failure> {
        let fresh = Request { max_lag: None, ..request.clone() };
        let found = match self.read_here(fresh.clone()).await {
            Err(Failure::Query(QueryError::OnHost { address, .. })) => {
                self.peers.ask(&address, &fresh).await
            }
            Err(Failure::Query(QueryError::NotHere { .. })) => Err(Failure::NoAddress),
            found => found,
        };
        match found {
            // A producer with keys of its own may have put the vehicle in any partition.
            Err(Failure::Misdirected(_)) => self.gather(request).await,
            Err(_) if request.max_lag.is_some() => self.gather(request).await,
            found => found,
        }
    }

    /// Asks the owner of each partition. For those that fail it asks the standbys, if it may.
    pub async fn gather(&self, request: Request) -> Result<Part, Failure> {
        let _turn = turn(&self.gatherings, &request).await;
        let holders = self.job()?.hosts(&vehicle_store())?.into_iter().map(|holders| {
            let standbys = holders.standbys.into_iter().filter(|_| request.max_lag.is_some());
            VecDeque::from_iter(holders.active.into_iter().chain(standbys))
        });
        let mut unread: BTreeMap<i32, VecDeque<Host>> = (0..).zip(holders).collect();
        let mut whole = Part { entries: Vec::new(), is_complete: true, lag: None };
        let mut first_failure = None;
        while !unread.is_empty() {
            let Some(shares) = share_out(&mut unread) else {
                return Err(first_failure.unwrap_or(QueryError::Restoring.into()));
            };
            let ask = |(host, partitions): &(Host, Vec<i32>)| {
                let partitions = Some(partitions.clone());
                self.read_on(host.clone(), Request { partitions, ..request.clone() })
            };
            for ((_, partitions), part) in shares.iter().zip(join_all(shares.iter().map(ask)).await)
            {
                match part {
                    Ok(part) => {
                        whole.entries.extend(part.entries);
                        whole.lag = whole.lag.max(part.lag);
                        unread.retain(|partition, _| !partitions.contains(partition));
                    }
                    Err(failure) => first_failure = first_failure.or(Some(failure)),
                }
            }
        }
        whole.entries.sort_by(|(a, _), (b, _)| a.cmp(b));
        Ok(whole)
    }

    /// All of the request's partitions, or a failure.
    async fn read_on(&self, host: Host, request: Request) -> Result<Part, Failure> {
        if !host.is_this_instance {
            return self.peers.ask(&host.address.ok_or(Failure::NoAddress)?, &request).await;
        }
        let part = self.read_here(request).await?;
        if part.is_complete { Ok(part) } else { Err(QueryError::Restoring.into()) }
    }
}

async fn turn<'a>(turns: &'a Semaphore, request: &Request) -> Option<impl Send + use<'a>> {
    match request.selection {
        Selection::One(_) => None,
        Selection::Page { .. } => turns.acquire().await.ok(),
    }
}

/// Gives each partition to its next host. `None` if one has no host left.
fn share_out(unread: &mut BTreeMap<i32, VecDeque<Host>>) -> Option<Vec<(Host, Vec<i32>)>> {
    let mut shares: Vec<(Host, Vec<i32>)> = Vec::new();
    for (&partition, hosts) in unread {
        let host = hosts.pop_front()?;
        match shares.iter_mut().find(|(known, _)| *known == host) {
            Some((_, partitions)) => partitions.push(partition),
            None => shares.push((host, vec![partition])),
        }
    }
    Some(shares)
}
