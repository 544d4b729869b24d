//! One pipeline's indices in OpenSearch, seen through plain HTTP.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use rtd_service::http::Client;
use serde_json::{Value, json};

use crate::{Pipeline, Servers, wait_until};

/// Dropping it deletes the indices and templates that have the pipeline's name in theirs.
pub struct Search {
    pub url: String,
    name: String,
    client: Client,
}

impl Search {
    pub fn new(servers: &Servers, pipeline: &Pipeline) -> Result<Self> {
        let url = servers.get("ELASTICSEARCH_URL")?.to_owned();
        Ok(Self { url, name: pipeline.name.to_lowercase(), client: crate::http_client()? })
    }

    /// One of our binaries, set up for `pipeline` and this cluster.
    pub fn command(&self, pipeline: &Pipeline, name: &str) -> Result<Command> {
        let mut command = pipeline.command(name)?;
        command.env("ELASTICSEARCH_URL", &self.url);
        Ok(command)
    }

    /// The reply to a request that must succeed.
    pub fn call(&self, method: &str, path: &str, body: impl AsRef<[u8]>) -> Result<Value> {
        let request = self.client.request(method.parse()?, format!("{}/{path}", self.url));
        let request = request.header("Content-Type", "application/json");
        let request = request.body(body.as_ref().to_vec());
        let response = request.send().context("no OpenSearch: run ./x up")?;
        let (status, reply) = (response.status(), response.text()?);
        ensure!(status.is_success(), "{method} {path}: {reply}");
        Ok(reply.parse()?)
    }

    /// Searches all that has been written to the indices that match `pattern`.
    pub fn search(&self, pattern: &str, request: &Value) -> Result<Value> {
        self.call("POST", &format!("{pattern}/_refresh"), "")?;
        let mut reply = Ok(Value::Null);
        // An index that has only just been created has no shard to search yet.
        wait_until("the shards have started", || {
            reply = self.call("POST", &format!("{pattern}/_search"), request.to_string());
            Ok(!reply.as_ref().is_err_and(|error| error.to_string().contains("\"status\":503")))
        })?;
        reply
    }

    /// The number of documents of `topic` that match `query`.
    pub fn count_where(&self, topic: &str, query: Value) -> Result<usize> {
        let request = json!({"size": 0, "track_total_hits": true, "query": query});
        let reply = self.search(&format!("{}-2*", topic.to_lowercase()), &request)?;
        Ok(serde_json::from_value(reply["hits"]["total"]["value"].clone())?)
    }

    pub fn count(&self, topic: &str) -> Result<usize> {
        self.count_where(topic, json!({"match_all": {}}))
    }

    /// Waits until the shards are back after a restart.
    pub fn wait_for_shards(&self) -> Result<()> {
        let health = || self.call("GET", "_cluster/health", "");
        wait_until("the cluster is green", || Ok(health()?["status"] == "green"))
    }
}

impl Drop for Search {
    fn drop(&mut self) {
        // Both fail if there is nothing to delete, or no cluster left to delete it from.
        let _ = self.call("DELETE", &format!("*{}*", self.name), "");
        let _ = self.call("DELETE", &format!("_index_template/*{}*", self.name), "");
    }
}
