//! Deletes old days. Elasticsearch and OpenSearch have different lifecycle APIs, and both count
//! from an index's creation; this goes by the date in the name, on either.

use anyhow::{Context, Result};
use jiff::civil::Date;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::http::{JSON, Refusal};
use crate::{Client, naming};

#[derive(Deserialize)]
struct Listed {
    index: String,
}

/// Deletes the documents of `topics` whose day ended at least `days` days before `now`.
pub fn prune(client: &Client, topics: &[String], days: u16, now: i64) -> Result<()> {
    let today = naming::day(now).context("the clock is before 1970")?;
    let is_old = |day: &Date| (today - *day).get_days() > days.into();
    let mut partly_old = Vec::new();
    for topic in topics {
        let path = format!("_cat/indices/{}-*?format=json&h=index", naming::index(topic));
        let listed: Vec<Listed> = serde_json::from_slice(&client.call("GET", &path, JSON, &[])?)?;
        for Listed { index } in listed {
            let month = naming::month_of_index(topic, &index);
            let last_day = naming::day_of_index(topic, &index).or(month.map(Date::last_of_month));
            if last_day.as_ref().is_some_and(is_old) {
                delete_index(client, &index)?;
            } else if let Some(month) = month.filter(is_old) {
                partly_old.push((index, month));
            }
        }
    }
    // Last, since it is slow and needs more privileges.
    partly_old.into_iter().try_for_each(|(index, month)| {
        delete_days(client, &index, naming::days_of_month(month).filter(is_old))
    })
}

fn delete_index(client: &Client, index: &str) -> Result<()> {
    match client.call("DELETE", index, JSON, &[]) {
        // Another instance was first.
        Err(error) if Refusal::status_of(&error) == Some(404) => {}
        Err(error) => return Err(error.context(format!("cannot delete {index}"))),
        Ok(_) => tracing::info!("deleted {index}, which is past its retention"),
    }
    Ok(())
}

fn delete_days(client: &Client, index: &str, days: impl Iterator<Item = Date>) -> Result<()> {
    let days: Vec<_> = days.map(naming::routing).collect();
    let query = json!({"query": {"terms": {"_routing": days}}}).to_string();
    let path = format!("{index}/_delete_by_query?conflicts=proceed&refresh=true");
    let reply = client.call("POST", &path, JSON, query.as_bytes());
    let reply = reply.with_context(|| format!("cannot delete the old days of {index}"))?;
    if let Some(count @ 1..) = serde_json::from_slice::<Value>(&reply)?["deleted"].as_u64() {
        tracing::info!("deleted {count} documents of {index}, each past its retention");
    }
    Ok(())
}
