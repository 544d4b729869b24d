//! Asks the cluster for a topic's end offsets at intervals. That gives the lag even while reading is
//! paused, and tells an idle topic from a lost connection.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::bail;
use kstreams::kafka::Start;
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::{Offset, TopicPartitionList};
use rtd_service::Shutdown;

use crate::member::{Client, Member};

const INTERVAL: Duration = Duration::from_secs(2);
const FINISHING_INTERVAL: Duration = Duration::from_millis(250);
const TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) fn repeat(client: &Client, member: &Member, start: Start, stop: &Shutdown) {
    let (mut logged, mut probed, mut was_drained) = (None, Instant::now(), false);
    while stop.sleep(FINISHING_INTERVAL) {
        let state = member.state();
        let may_finish = state.is_finishing && state.has_joined;
        drop(state);
        if !may_finish && probed.elapsed() < INTERVAL {
            continue;
        }
        let result = lag(client, member, start);
        probed = Instant::now();
        let is_drained = may_finish && matches!(result, Ok(0));
        let mut state = member.state();
        // Twice, because a transaction's records appear a moment after its commit has returned.
        state.is_finished |= std::mem::replace(&mut was_drained, is_drained) && is_drained;
        state.outage = result.map(|lag| state.lag = lag).err().map(|error| error.to_string());
        drop(state);
        let problem = member.problem();
        if problem.is_some() != logged.is_some() && !stop.is_requested() {
            match &problem {
                Some(problem) => tracing::warn!("{problem}"),
                None => tracing::info!("reading {}", member.topic),
            }
            logged = problem;
        }
    }
}

fn lag(client: &Client, member: &Member, start: Start) -> anyhow::Result<u64> {
    let ledgers = member.state().ledgers.clone();
    if ledgers.is_empty() {
        let metadata = client.fetch_metadata(Some(&member.topic), TIMEOUT)?;
        return match metadata.topics().iter().find_map(|topic| topic.error()).map(Code::from) {
            Some(Code::UnknownTopicOrPartition) => bail!("the topic does not exist yet"),
            Some(code) => bail!("{code}"),
            None => Ok(0),
        };
    }
    let request = |offset| {
        let offsets = ledgers.keys().map(|&partition| ((member.topic.clone(), partition), offset));
        TopicPartitionList::from_topic_map(&offsets.collect())
    };
    let ends = by_partition(&client.offsets_for_times(request(Offset::End)?, TIMEOUT)?);
    if ledgers.values().any(|ledger| ledger.resume_offset().is_none()) {
        // This also gets the start committed, so that a restart does not skip to a later end.
        let committed =
            by_partition(&client.committed_offsets(request(Offset::Invalid)?, TIMEOUT)?);
        let firsts = by_partition(&client.offsets_for_times(request(Offset::Beginning)?, TIMEOUT)?);
        let defaults = if start == Start::End { &ends } else { &firsts };
        for (partition, ledger) in &ledgers {
            if let Some(&offset) = committed.get(partition).or(defaults.get(partition)) {
                ledger.begin_at(offset);
            }
        }
    }
    let lags = ledgers.iter().filter_map(|(partition, ledger)| {
        u64::try_from(ends.get(partition)? - ledger.resume_offset()?).ok()
    });
    Ok(lags.sum())
}

pub(crate) fn by_partition(list: &TopicPartitionList) -> HashMap<i32, i64> {
    let known =
        list.to_topic_map().into_iter().filter_map(|((_, partition), offset)| match offset {
            Offset::Offset(offset) => Some((partition, offset)),
            _ => None,
        });
    known.collect()
}
