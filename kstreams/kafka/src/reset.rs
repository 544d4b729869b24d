//! Makes an application start again from nothing.

use std::time::{Duration, Instant};

use rdkafka::error::RDKafkaErrorCode as Code;

use super::cluster::{Cluster, admin_options};
use super::{Connection, failure};
use kstreams_core::runtime::Reset;
use kstreams_core::{Config, Error, Result, Topology};

/// Deletes an application's input offsets, internal topics and local state, and
/// returns the names of the deleted topics. Its next start reads the input from the beginning.
///
/// Source, sink and dead-letter topics are left alone. Other instances notice that the changelogs
/// are new, and discard their own state. It refuses while any instance runs, after allowing one
/// that has just stopped its session timeout to leave the group. It is safe to repeat.
pub fn reset(topology: &Topology, config: &Config, connection: &Connection) -> Result<Vec<String>> {
    let stored = Reset::begin(topology, config)?;
    let (cluster, application_id) = (Cluster::new(connection)?, &config.application_id);
    let mut topics = Vec::new();
    for topic in &stored.topics {
        topics.extend(cluster.describe(topic)?.map(|_| topic.clone()));
    }

    let (admin, started) = (cluster.admin()?, Instant::now());
    loop {
        let results =
            futures_executor::block_on(admin.delete_groups(&[application_id], &admin_options()));
        match results.map_err(failure::to("delete the group"))?.pop() {
            None | Some(Ok(_) | Err((_, Code::GroupIdNotFound))) => break,
            Some(Err((_, Code::NonEmptyGroup)))
                if started.elapsed() < config.session_timeout + Duration::from_secs(3) =>
            {
                std::thread::sleep(Duration::from_millis(500));
            }
            Some(Err((_, Code::NonEmptyGroup))) => {
                let cause = "an instance is still running; stop them all first".into();
                return Err(Error::Refused { action: format!("reset {application_id}"), cause });
            }
            Some(Err((_, code))) => return Err(failure::from_code("delete the group", code, code)),
        }
    }
    if !topics.is_empty() {
        let names: Vec<&str> = topics.iter().map(String::as_str).collect();
        let results = futures_executor::block_on(admin.delete_topics(&names, &admin_options()));
        for result in results.map_err(failure::to("delete topics"))? {
            result.map_err(|(topic, code)| {
                failure::from_code(format_args!("delete {topic}"), code, code)
            })?;
        }
    }
    stored.delete_state().map(|()| topics)
}
