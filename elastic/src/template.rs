//! The index templates: one for each topic, made from `index-template.json`. A timetable's topics
//! have fields of their own in place of the file's.

use anyhow::Context;
use serde_json::{Value, json};

use crate::http::{JSON, Refusal};
use crate::{Client, mapping, naming};

const TEMPLATE: &str = include_str!("../index-template.json");

const REPLICAS: &str = "auto_expand_replicas";

/// Above Elastic's built-in templates.
const BASE_PRIORITY: usize = 200;

pub fn for_topic(topic: &str) -> Value {
    let mut template: Value = TEMPLATE.parse().expect("a test parses the template");
    let name = naming::index(topic);
    template["index_patterns"] = json!([format!("{name}-*")]);
    // Servers refuse overlapping patterns of equal priority, and `bus-*` overlaps `bus-west-*`.
    template["priority"] = json!(BASE_PRIORITY + name.len());
    if let Some(properties) = mapping::of_timetable_topic(topic) {
        template["template"]["mappings"]["properties"] = properties;
    }
    template
}

/// `ours`, with all that a user may have set in `installed`, such as a lifecycle policy.
fn upgraded(installed: &Value, mut ours: Value) -> Value {
    let mappings = ours["template"]["mappings"].take();
    for part in ["index_patterns", "priority", "composed_of", "template", "_meta"] {
        if let Some(theirs) = installed.get(part) {
            ours[part] = theirs.clone();
        }
    }
    let merged = &mut ours["template"]["mappings"];
    add_missing(merged, &mappings);
    add_missing(&mut merged["properties"], &mappings["properties"]);
    ours
}

fn add_missing(object: &mut Value, from: &Value) {
    for (name, value) in from.as_object().into_iter().flatten() {
        if object[name].is_null() {
            object[name] = value.clone();
        }
    }
}

/// Installs the templates that are missing, and adds to those that are older.
pub fn install(client: &Client, topics: &[String]) -> anyhow::Result<()> {
    for topic in topics {
        let (name, template) = (naming::index(topic), for_topic(topic));
        let installed = installed(client, topic)?;
        let version = installed["version"].as_u64();
        if version < template["version"].as_u64() {
            let template =
                if version.is_some() { upgraded(&installed, template) } else { template };
            put(client, &name, template.clone())
                .with_context(|| format!("cannot install the index template {name}"))?;
            tracing::info!("installed the index template {name}");
            if version.is_some() {
                update_months(client, &name, &template["template"]["mappings"]);
            }
        }
    }
    Ok(())
}

/// Elastic Serverless looks after replicas by itself, and refuses a template that speaks of them.
fn put(client: &Client, name: &str, mut template: Value) -> anyhow::Result<()> {
    let path = format!("_index_template/{name}");
    let send = |it: &Value| client.call("PUT", &path, JSON, it.to_string().as_bytes()).map(drop);
    let is_about_replicas = |it: &Refusal| it.status == 400 && it.body.contains(REPLICAS);
    match send(&template) {
        Err(error) if error.downcast_ref().is_some_and(is_about_replicas) => {
            if let Some(settings) = template["template"]["settings"].as_object_mut() {
                settings.remove(REPLICAS);
            }
            send(&template)
        }
        outcome => outcome,
    }
}

/// Whether `topic` has a template. It changes nothing.
pub fn is_installed(client: &Client, topic: &str) -> anyhow::Result<bool> {
    Ok(!installed(client, topic)?.is_null())
}

/// A template shapes only new indices, and a month's may have been reserved years ahead.
fn update_months(client: &Client, name: &str, mappings: &Value) {
    let path = format!("{name}-2*-month/_mapping?allow_no_indices=true");
    match client.call("PUT", &path, JSON, mappings.to_string().as_bytes()) {
        Err(error) if Refusal::status_of(&error) != Some(404) => {
            tracing::warn!("the existing months of {name} keep their mappings: {error:#}");
        }
        _ => {}
    }
}

/// Whether the installed template names an ILM or ISM policy, as far as the account may see.
pub(crate) fn names_a_lifecycle(client: &Client, topic: &str) -> anyhow::Result<bool> {
    let settings = match installed(client, topic) {
        Ok(template) => template["template"]["settings"].to_string(),
        Err(error) if Refusal::status_of(&error) == Some(403) => return Ok(false),
        Err(error) => return Err(error),
    };
    Ok(["lifecycle", "index_state_management"].iter().any(|word| settings.contains(word)))
}

/// Null if there is none.
fn installed(client: &Client, topic: &str) -> anyhow::Result<Value> {
    let path = format!("_index_template/{}", naming::index(topic));
    let reply: Value = match client.call("GET", &path, JSON, &[]) {
        Ok(reply) => serde_json::from_slice(&reply)
            .context("ELASTICSEARCH_URL does not answer like Elasticsearch")?,
        Err(error) if Refusal::status_of(&error) == Some(404) => Value::Null,
        Err(error) => return Err(error.context("cannot read the index templates")),
    };
    Ok(reply["index_templates"][0]["index_template"].clone())
}

#[cfg(test)]
pub(crate) mod tests {
    use rtd_model::{Table, topics};

    use super::*;
    use crate::http::tests::scripted;

    const SERVERLESS: &str = r#"{"error": {"type": "illegal_argument_exception", "reason":
        "Settings [index.auto_expand_replicas] are not available when running in serverless mode"}}"#;

    /// Each field of `table`, with the type that its template gives it.
    pub fn mapped_fields(table: Table) -> Vec<(String, Option<String>)> {
        let mappings = &for_topic(table.default_topic)["template"]["mappings"];
        let dynamic = mappings["dynamic_templates"].as_array().unwrap().iter();
        let dynamic: Vec<_> = dynamic.flat_map(|rule| rule.as_object().unwrap().values()).collect();
        let schema: Value = table.schema.parse().unwrap();
        let mapped = |field: &Value| {
            let name = field["name"].as_str().unwrap();
            let rule = dynamic.iter().find(|rule| {
                rule["match"].as_str().is_some_and(|pattern| name.ends_with(&pattern[1..]))
            });
            let mapping = mappings["properties"].get(name).or(rule.map(|rule| &rule["mapping"]));
            (name.to_owned(), mapping.map(|mapping| mapping["type"].as_str().unwrap().to_owned()))
        };
        schema["fields"].as_array().unwrap().iter().map(mapped).collect()
    }

    #[test]
    fn no_field_of_ours_is_left_to_guesswork() {
        for (name, mapping) in Table::ALL.into_iter().flat_map(mapped_fields) {
            assert!(mapping.is_some(), "{name}");
        }
    }

    #[test]
    fn a_serverless_project_gets_the_template_without_the_setting_that_it_refuses() {
        let (client, requests) = scripted(|request| match request {
            _ if request.starts_with("GET") => (404, "{}"),
            _ if request.contains(REPLICAS) => (400, SERVERLESS),
            _ => (200, "{}"),
        });
        install(&client, &["bus".into()]).unwrap();
        let last = requests.try_iter().last().unwrap();
        assert!(last.starts_with("PUT") && last.contains("geo_point") && !last.contains(REPLICAS));

        let (client, requests) =
            scripted(|it| (if it.starts_with("GET") { 404 } else { 400 }, "{}"));
        assert!(install(&client, &["bus".into()]).is_err());
        assert_eq!(requests.try_iter().count(), 2);
    }

    #[test]
    fn the_file_is_the_template_of_the_default_topic() {
        assert_eq!(for_topic(topics::ENRICHED), TEMPLATE.parse::<Value>().unwrap());
    }
}
