//! A consumer outside the group, whose partitions come and go one by one.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CString;
use std::time::Duration;

use rdkafka::consumer::Consumer as _;

use super::cluster::{partition_list, positions_list};
use super::native::Batches;
use super::reader::unmanaged_consumer;
use super::{Connection, failure};
use kstreams_core::Result;
use kstreams_core::runtime::{Bell, Fetched, Fetcher, Offsets, Partition};

pub(super) struct KafkaFetcher {
    batches: Batches,
    /// Each with its topic's name for the client.
    reading: BTreeMap<Partition, CString>,
    paused: BTreeSet<Partition>,
}

impl KafkaFetcher {
    pub fn new(connection: &Connection, group: &str, bell: &Bell) -> Result<Self> {
        let batches = Batches::new(unmanaged_consumer(connection, group, "error")?, bell);
        Ok(Self { batches, reading: BTreeMap::new(), paused: BTreeSet::new() })
    }
}

impl Fetcher for KafkaFetcher {
    fn start(&mut self, offsets: &Offsets) -> Result<()> {
        if offsets.is_empty() {
            return Ok(());
        }
        self.batches
            .consumer()
            .read_from(&positions_list(offsets)?)
            .map_err(failure::to("start reading"))?;
        let named = |it: &Partition| (it.clone(), CString::new(&*it.0).unwrap_or_default());
        self.reading.extend(offsets.keys().map(named));
        Ok(())
    }

    fn stop(&mut self, partitions: &[Partition]) -> Result<()> {
        // The client would remember a pause beyond this assignment.
        partitions.iter().try_for_each(|partition| self.set_paused(partition, false))?;
        self.batches.forget(partitions);
        let stopped =
            partition_list(partitions.iter().filter(|it| self.reading.remove(it).is_some()))?;
        match stopped.count() {
            0 => Ok(()),
            _ => self.batches.consumer().client().incremental_unassign(&stopped),
        }
        .map_err(failure::to("stop reading"))
    }

    fn set_paused(&mut self, partition: &Partition, is_paused: bool) -> Result<()> {
        let client = self.batches.consumer().client();
        let result = match is_paused {
            true if self.paused.insert(partition.clone()) => {
                client.pause(&partition_list([partition])?)
            }
            false if self.paused.remove(partition) => client.resume(&partition_list([partition])?),
            _ => Ok(()),
        };
        result.map_err(failure::to(format_args!("pause or resume {}-{}", partition.0, partition.1)))
    }

    fn keep_fetched(&mut self) {
        self.batches.take_fetched();
    }

    fn known_end(&self, partition: &Partition) -> Option<i64> {
        self.batches.consumer().known_end(self.reading.get(partition)?, partition.1)
    }

    fn fetch(
        &mut self,
        wait: Duration,
        take: &mut dyn FnMut(Fetched<'_>) -> Result<bool>,
    ) -> Result<()> {
        self.batches.fetch(wait, take)
    }
}
