//! Keeps each month of a topic in one index, on which the daily names are aliases.
//!
//! A node takes 1,000 shards, which is less than three years of even one topic's days. A day's alias
//! writes with the day as its routing value and filters by that value, so it holds what a daily
//! index would, whoever writes to it. A name that is already in use is left as it is.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result};
use jiff::ToSpan;
use jiff::civil::Date;
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::http::{JSON, Refusal};
use crate::{Client, naming, template};

/// Another writer may take a name between the look and the change.
const ATTEMPTS: usize = 3;
const REMEMBERED_DAYS: usize = 1024;
/// This month and three years.
const RESERVED_MONTHS: usize = 37;

/// The days that a running sink has made ready.
#[derive(Default)]
pub struct Months(Mutex<HashSet<(String, Date)>>);

impl Months {
    /// Call it before writing to a day. Where there can be no alias, the write makes a daily index.
    pub fn prepare(&self, client: &Client, topic: &str, day: Date) -> Result<()> {
        let (mut ready, key) = (self.0.lock(), (topic.to_owned(), day));
        if ready.contains(&key) {
            return Ok(());
        }
        // A policy counts from an index's creation, and would delete a month that is still in use.
        if !template::names_a_lifecycle(client, topic)? {
            match create(client, topic, day) {
                Err(error) if matches!(Refusal::status_of(&error), Some(400 | 403..=405)) => {
                    tracing::warn!(
                        "{error:#}. Unless `elastic-sink reserve` was run, each day costs a shard"
                    );
                }
                other => other?,
            }
        }
        if ready.len() >= REMEMBERED_DAYS {
            ready.clear();
        }
        ready.insert(key);
        Ok(())
    }
}

/// Creates the names of the three years from `today`, for a writer that cannot.
pub fn reserve(client: &Client, topics: &[String], today: Date) -> Result<()> {
    for topic in topics {
        if template::names_a_lifecycle(client, topic)? {
            tracing::info!("{topic} keeps daily indices, since its template names a policy");
            continue;
        }
        let mut last = today;
        for month in today.first_of_month().series(1.month()).take(RESERVED_MONTHS) {
            create(client, topic, month)?;
            last = month.last_of_month();
        }
        tracing::info!("{topic} has its daily names until {last}");
    }
    Ok(())
}

/// Gives each day in the month of `day` an alias, unless its name is taken.
fn create(client: &Client, topic: &str, day: Date) -> Result<()> {
    let Some(index) = naming::month_index(topic, day) else { return Ok(()) };
    let mut outcome = try_create(client, topic, day, &index);
    for _ in 1..ATTEMPTS {
        if outcome.as_ref().is_err_and(|error| Refusal::status_of(error) == Some(400)) {
            outcome = try_create(client, topic, day, &index);
        }
    }
    outcome.with_context(|| format!("cannot create {index} with its daily aliases"))
}

#[derive(Deserialize)]
struct Listed {
    #[serde(default)]
    aliases: BTreeMap<String, IgnoredAny>,
}

fn try_create(client: &Client, topic: &str, day: Date, index: &str) -> Result<()> {
    let path = format!("{}*/_alias?expand_wildcards=all", naming::month_prefix(topic, day));
    let listed: BTreeMap<String, Listed> =
        serde_json::from_slice(&client.call("GET", &path, JSON, &[])?)
            .context("ELASTICSEARCH_URL does not answer like Elasticsearch")?;
    let is_free = |name: &String| {
        !listed.contains_key(name) && listed.values().all(|it| !it.aliases.contains_key(name))
    };
    let aliases: Vec<_> = naming::days_of_month(day)
        .map(|day| (naming::index(&naming::routed_topic(topic, day)), alias(day)))
        .filter(|(name, _)| is_free(name))
        .collect();
    if aliases.is_empty() {
        return Ok(());
    }
    let (method, path, body) = if listed.contains_key(index) {
        let add = |(name, mut alias): (String, Value)| {
            (alias["index"], alias["alias"]) = (index.into(), name.into());
            json!({"add": alias})
        };
        ("POST", "_aliases", json!({"actions": Value::from_iter(aliases.into_iter().map(add))}))
    } else {
        ("PUT", index, json!({"aliases": Value::from_iter(aliases)}))
    };
    client.call(method, path, JSON, body.to_string().as_bytes()).map(drop)
}

fn alias(day: Date) -> Value {
    let routing = naming::routing(day);
    json!({"index_routing": routing, "filter": {"term": {"_routing": routing}}})
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::http::tests::scripted;

    /// Prepares one day twice, on a server that gives every request the same answer. Returns
    /// whether that worked, and the requests.
    fn prepare(status: u16, body: &'static str) -> (bool, Vec<String>) {
        let (client, requests) = scripted(move |_| (status, body));
        let (months, day) = (Months::default(), jiff::civil::date(2019, 11, 28));
        let is_ready = (0..2).all(|_| months.prepare(&client, "bus", day).is_ok());
        (is_ready, requests.try_iter().collect())
    }

    #[test]
    fn an_account_that_may_only_write_goes_on_but_an_outage_is_waited_out() {
        let (is_ready, requests) = prepare(403, "{}");
        assert!(is_ready && requests.len() == 2, "{requests:?}");
        assert!(!prepare(503, "{}").0);
    }

    #[test]
    fn a_template_with_a_lifecycle_policy_keeps_daily_indices() {
        let reply = r#"{"index_templates": [{"index_template":
            {"template": {"settings": {"index": {"lifecycle": {"name": "week"}}}}}}]}"#;
        assert_eq!(prepare(200, reply), (true, vec!["GET /_index_template/bus HTTP/1.1".into()]));
    }
}
