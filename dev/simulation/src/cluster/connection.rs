//! One process's way to the cluster, which can fail at any call.

use std::collections::BTreeMap;
use std::sync::Arc;

use kstreams_core::Result;
use kstreams_core::runtime::TopicSpec;
use kstreams_core::runtime::{
    Bell, Commits, Fetcher, Log, Membership, Offsets, Partition, Producer, TopicInfo,
};
use parking_lot::{Mutex, MutexGuard};

use super::fetcher::Reader;
use super::log::Shard;
use super::member::Member;
use super::producer::Sender;
use super::{Cluster, SharedCluster, failure};

type Job = Box<dyn FnOnce() + Send>;

#[derive(Clone)]
pub struct Connection {
    pub(super) cluster: SharedCluster,
    pub process: u64,
    line: Arc<Mutex<Line>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    /// One call fails.
    Hiccup,
    /// The process dies, so no later call of its has any effect.
    Death,
}

#[derive(Default)]
struct Line {
    /// With the number of calls that still succeed.
    coming: Option<(Trouble, u32)>,
    is_cut: bool,
    aside: Vec<Job>,
}

impl Connection {
    pub fn new(cluster: &SharedCluster, process: u64) -> Self {
        Self { cluster: cluster.clone(), process, line: Arc::default() }
    }

    pub fn arm(&self, trouble: Trouble, after_calls: u32) {
        self.line.lock().coming = Some((trouble, after_calls));
    }

    pub fn is_cut(&self) -> bool {
        self.line.lock().is_cut
    }

    /// The questions that were put aside, for the caller to run or drop.
    pub fn take_aside(&self) -> Vec<Job> {
        std::mem::take(&mut self.line.lock().aside)
    }

    pub(super) fn reach(&self) -> Result<MutexGuard<'_, Cluster>> {
        let mut line = self.line.lock();
        let struck = line.coming.take_if(|(_, calls)| *calls == 0);
        line.coming.iter_mut().for_each(|(_, calls)| *calls -= 1);
        line.is_cut |= matches!(struck, Some((Trouble::Death, _)));
        match line.is_cut || struck.is_some() {
            true => Err(failure("the connection broke")),
            false => Ok(self.cluster.lock()),
        }
    }

    fn offsets(&self, of: &[Partition], pick: impl Fn(&Shard) -> i64) -> Result<Offsets> {
        let broker = &mut self.reach()?.broker;
        Ok(of.iter().map(|it| (it.clone(), pick(broker.shard(&it.0, it.1)))).collect())
    }
}

impl Log for Connection {
    fn describe(&self, topic: &str) -> Result<Option<TopicInfo>> {
        Ok(self.reach()?.broker.topics.get(topic).map(|topic| topic.info))
    }

    fn topics(&self, is_wanted: &dyn Fn(&str) -> bool) -> Result<BTreeMap<String, TopicInfo>> {
        let topics = &self.reach()?.broker.topics;
        let wanted = topics.iter().filter(|(name, _)| is_wanted(name));
        Ok(wanted.map(|(name, topic)| (name.clone(), topic.info)).collect())
    }

    fn settings(&self, topic: &str) -> Result<BTreeMap<String, String>> {
        Ok(self.reach()?.broker.topics[topic].settings.clone())
    }

    fn create(&self, topics: &[TopicSpec]) -> Result<Vec<TopicInfo>> {
        let broker = &mut self.reach()?.broker;
        Ok(topics.iter().map(|spec| broker.create(spec)).collect())
    }

    fn starts(&self, partitions: &[Partition]) -> Result<Offsets> {
        self.offsets(partitions, |shard| shard.start)
    }

    fn ends(&self, partitions: &[Partition]) -> Result<Offsets> {
        self.offsets(partitions, Shard::end)
    }

    fn stable_ends(&self, partitions: &[Partition]) -> Result<Offsets> {
        self.offsets(partitions, Shard::stable_end)
    }

    fn first_since(&self, partitions: &[Partition], timestamp: i64) -> Result<Offsets> {
        self.offsets(partitions, |shard| {
            let is_since = |at: &i64| {
                shard.entries[*at as usize].as_ref().is_some_and(|it| it.timestamp >= timestamp)
            };
            (shard.start..shard.end()).find(is_since).unwrap_or(i64::MAX)
        })
    }

    fn commits(&self, partitions: &[Partition]) -> Result<Commits> {
        let commits = &self.reach()?.broker.commits;
        Ok(partitions
            .iter()
            .filter_map(|it| Some((it.clone(), commits.get(it)?.clone())))
            .collect())
    }

    fn purge(&self, offsets: &Offsets) -> Result<()> {
        let broker = &mut self.reach()?.broker;
        for ((topic, partition), &offset) in offsets {
            let shard = broker.shard(topic, *partition);
            shard.start = shard.start.max(offset);
        }
        Ok(())
    }

    fn fetcher(&self, _is_brief: bool, _: &Bell) -> Result<Box<dyn Fetcher>> {
        Ok(Box::new(Reader::new(self.clone())))
    }

    fn follower(&self, bell: &Bell) -> Result<Box<dyn Fetcher>> {
        self.fetcher(false, bell)
    }

    fn producer(&self, name: &str) -> Result<Box<dyn Producer>> {
        Ok(Box::new(Sender::new(self.clone(), name)))
    }

    fn join(&self, name: Option<String>, topic: String, _: &Bell) -> Result<Box<dyn Membership>> {
        Ok(Box::new(Member::join(self.clone(), name, topic)))
    }

    fn aside(&self, job: Job) -> Result<()> {
        self.line.lock().aside.push(job);
        Ok(())
    }
}
