//! Compares what a job has committed with the batch computation.

use anyhow::{Context, Result, ensure};

use crate::batch::{Results, by_key};
use crate::cluster::Cluster;
use crate::input::Row;
use crate::job::{Job, Stage};
use crate::tables::DELETED;
use crate::topology::{DEAD_LETTERS, output_topic};

pub fn compare(job: &Job, expected: &Results, cluster: &Cluster) -> Result<()> {
    let committed = |topic: &str| {
        let partitions = cluster.broker.topics.get(topic).into_iter().flat_map(|it| &it.partitions);
        partitions.flat_map(|shard| shard.committed())
    };
    for (index, (stage, expected)) in job.stages.iter().zip(&expected.stages).enumerate() {
        let rows = committed(&output_topic(index)).map(|record| {
            let key = String::from_utf8(record.key.clone()?).ok()?;
            let value = i64::from_be_bytes(record.value.as_deref()?.try_into().ok()?);
            Some(Row { time: record.timestamp, key, value })
        });
        let mut found = rows.collect::<Option<Vec<_>>>().context("a result is garbled")?;
        if matches!(stage, Stage::Total(_) | Stage::Table(_)) {
            found = by_key(found).filter_map(|mut updates| updates.pop()).collect();
        }
        // A table's timestamps depend on the order of its updates.
        if matches!(stage, Stage::Table(_) | Stage::Watch { .. }) {
            found.retain(|row| row.value != DELETED);
            found.iter_mut().for_each(|row| row.time = 0);
        }
        found.sort();
        let same = found.iter().zip(expected).take_while(|(a, b)| a == b).count();
        ensure!(
            found == *expected,
            "stage {index} has {} results and should have {}; the first to differ is {:?}, and should be {:?}",
            found.len(),
            expected.len(),
            found.get(same),
            expected.get(same)
        );
    }
    let (found, expected) = (committed(DEAD_LETTERS).count(), expected.dead_letters);
    ensure!(found == expected, "there are {found} dead letters, and should be {expected}");
    Ok(())
}
