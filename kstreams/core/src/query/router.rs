//! Carries questions to the threads that own the stores.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use async_channel::{Receiver, Sender};
use futures_channel::oneshot;
use futures_util::stream::FuturesUnordered;

use super::QueryError;
use crate::bell::Bell;
use crate::metrics::Shared;
use crate::processor::TaskClock;
use crate::runtime::Hosts;
use crate::serdes::Place;
use crate::state::{SharedStore, Store};
use crate::{Config, Error, Result, Topology};

const WAITING_QUESTIONS: usize = 1024;

/// What a thread has of one partition of a store.
pub(crate) enum Held<T> {
    Ready(T),
    /// With its lag.
    Standby(T, u64),
    Restoring,
    Elsewhere,
}

pub(crate) type OpenStore = (SharedStore, Rc<TaskClock>);

/// Gives a thread's store by name and partition.
pub(super) type Find<'a> = &'a dyn Fn(&str, i32) -> Held<OpenStore>;

type Question = Box<dyn FnOnce(Find<'_>) + Send>;

/// The questions that wait for one thread.
pub(crate) struct Inbox(Receiver<Question>);

impl Inbox {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Says whether there was one.
    pub fn answer_next(&self, find: Find<'_>) -> bool {
        self.0.try_recv().map(|question| question(find)).is_ok()
    }
}

impl Drop for Inbox {
    /// So that those who wait hear at once that no answer will come.
    fn drop(&mut self) {
        self.0.close();
        while self.0.try_recv().is_ok() {}
    }
}

#[derive(Default)]
pub(crate) struct Router {
    application_id: String,
    pub(super) address: Option<String>,
    /// By store name.
    partitions: HashMap<String, i32>,
    pub(super) global_stores: HashSet<String>,
    /// `None` where there are no other instances.
    pub(super) hosts: Option<Hosts>,
    threads: Vec<(Sender<Question>, Bell)>,
    /// The stores that have every key in the partition that murmur2 gives it, on all instances.
    pub orderly: Shared<HashSet<String>>,
}

impl Router {
    /// Also gives an inbox for the thread of each bell.
    pub fn new(
        (topology, config): (&Topology, &Config),
        partitions: HashMap<String, i32>,
        hosts: Option<Hosts>,
        bells: &[Bell],
    ) -> (Self, Vec<Inbox>) {
        let thread = |bell: &Bell| {
            let (questions, inbox) = async_channel::bounded(WAITING_QUESTIONS);
            ((questions, bell.clone()), Inbox(inbox))
        };
        let (threads, inboxes) = bells.iter().map(thread).unzip();
        let globals = topology.sub_topologies().iter().filter(|sub| sub.is_global());
        let router = Self {
            application_id: config.application_id.clone(),
            address: config.advertised_address.clone(),
            partitions,
            global_stores: globals.flat_map(|sub| &sub.stores).map(|it| it.name.clone()).collect(),
            hosts,
            threads,
            orderly: Shared::default(),
        };
        (router, inboxes)
    }

    pub(super) fn partitions(&self, store: &str) -> Result<i32> {
        let partitions = self.partitions.get(store).copied();
        partitions.ok_or_else(|| Error::topology(store, "no node uses this store"))
    }

    /// Serializes keys as `store` does. A serde can block, so a future leaves that to the threads.
    pub(super) fn key_encoder<K, V>(
        &self,
        store: &Store<K, V>,
    ) -> impl Fn(&K) -> Result<Vec<u8>> + use<K, V> {
        let (changelog, codec) = (store.spec.changelog(&self.application_id), store.key.clone());
        move |key| {
            Ok(codec.clone().encode(Place::key(&changelog), key)?.unwrap_or_default().to_vec())
        }
    }

    /// Each thread's reply, as it comes.
    pub(super) fn ask<T: Send + 'static>(
        &self,
        question: impl Fn(Find<'_>) -> Result<T> + Send + Sync + 'static,
    ) -> FuturesUnordered<impl Future<Output = Result<T, QueryError>>> {
        let question = Arc::new(question);
        let ask = |(questions, bell): (Sender<Question>, Bell)| {
            let (question, (replying, reply)) = (question.clone(), oneshot::channel());
            let question: Question = Box::new(move |find| {
                if !replying.is_canceled() {
                    let _ = replying.send(question(find));
                }
            });
            async move {
                questions.send(question).await.map_err(|_| QueryError::Unavailable)?;
                bell.ring();
                Ok(reply.await.map_err(|_| QueryError::Unavailable)??)
            }
        };
        self.threads.iter().cloned().map(ask).collect()
    }
}
