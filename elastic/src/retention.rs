//! Deletes old daily indices. Elasticsearch and OpenSearch have different lifecycle APIs, and both
//! count from an index's creation; this goes by the day in the name, on either.

use anyhow::Context;
use serde::Deserialize;

use crate::http::{JSON, Refusal};
use crate::{Client, naming};

#[derive(Deserialize)]
struct Listed {
    index: String,
}

/// Deletes the indices of `topics` whose day ended at least `days` days before `now`.
pub fn prune(client: &Client, topics: &[String], days: u16, now: i64) -> anyhow::Result<()> {
    let today = naming::day(now).context("the clock is before 1970")?;
    for topic in topics {
        let path = format!("_cat/indices/{}-*?format=json&h=index", naming::index(topic));
        let listed: Vec<Listed> = serde_json::from_slice(&client.call("GET", &path, JSON, &[])?)?;
        for Listed { index } in listed {
            let age = naming::day_of_index(topic, &index).map(|day| (today - day).get_days());
            if age.is_some_and(|age| age > days.into()) {
                match client.call("DELETE", &index, JSON, &[]) {
                    // Another instance was first.
                    Err(error) if Refusal::status_of(&error) == Some(404) => {}
                    Err(error) => return Err(error.context(format!("cannot delete {index}"))),
                    Ok(_) => tracing::info!("deleted {index}, which is past its retention"),
                }
            }
        }
    }
    Ok(())
}
