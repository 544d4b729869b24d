//! The two sinks with their servers, the faults that strike them, and what they delivered.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rand::{Rng, RngExt};
use rtd_e2e::{Mosquitto, Offsets, Pipeline, PrivateServers, Search, Subscriber};
use rtd_model::BusPositionSpeed;
use serde_json::json;

use crate::plan::Kind;
use crate::stage::Stage;
use crate::wait_until;

pub struct Sinks<'a> {
    pipeline: &'a Pipeline,
    servers: &'a PrivateServers,
    elastic: Stage,
    mqtt: Stage,
    search: Search,
    subscriber: Subscriber,
    broker: Mosquitto,
}

impl<'a> Sinks<'a> {
    pub fn start(pipeline: &'a Pipeline, servers: &'a PrivateServers, logs: &Path) -> Result<Self> {
        let (search, broker) = (Search::new(&pipeline.servers, pipeline)?, Mosquitto::start()?);
        let subscriber = broker.subscribe("#")?;
        let mut elastic = search.command(pipeline, "elastic-sink")?;
        elastic.env("ELASTICSEARCH_TOPICS", &pipeline.enriched);
        let mut mqtt = pipeline.command("mec-sink")?;
        mqtt.env("MQTT_URL", broker.url());
        let elastic = Stage::start(elastic, logs.join("elastic-sink.log"))?;
        let mqtt = Stage::start(mqtt, logs.join("mec-sink.log"))?;
        Ok(Self { pipeline, servers, elastic, mqtt, search, subscriber, broker })
    }

    pub fn strike(&mut self, kind: Kind, random: &mut impl Rng) -> Result<()> {
        match kind {
            Kind::KillElasticSink => self.elastic.crash_and_start(),
            Kind::KillMqttSink => self.mqtt.crash_and_start(),
            Kind::OpenSearchOutage => {
                self.servers.crash(&["opensearch"])?;
                self.servers.up(&["opensearch"])
            }
            // Mosquitto keeps what it has acknowledged only if it is stopped cleanly.
            Kind::MosquittoOutage => {
                self.broker.process.stop()?;
                std::thread::sleep(Duration::from_millis(random.random_range(0..5000)));
                self.broker.restart()
            }
            _ => bail!("{kind:?} does not strike a sink"),
        }
    }

    pub fn await_caught_up(&mut self) -> Result<()> {
        let Pipeline { servers, enriched, name, .. } = self.pipeline;
        for (stage, group) in [(&mut self.elastic, "elastic"), (&mut self.mqtt, "mqtt")] {
            let offsets =
                Offsets::new(&servers.connection()?, enriched, &format!("{name}-{group}"))?;
            wait_until(&format!("the {group} sink has caught up"), || {
                Ok(stage.is_healthy()? && offsets.consumed()? >= offsets.end()?)
            })?;
        }
        Ok(())
    }

    pub fn stop(mut self) -> Result<()> {
        self.elastic.process.stop()?;
        self.mqtt.process.stop()?;
        self.broker.process.stop()
    }

    pub fn documents(&self) -> Result<Vec<BusPositionSpeed>> {
        self.search.wait_for_shards()?;
        let pattern = format!("{}-2*", self.pipeline.enriched);
        self.search.call("POST", &format!("{pattern}/_refresh"), "")?;
        let first = json!({"size": 5000, "sort": "_doc"}).to_string();
        let mut page = self.search.call("POST", &format!("{pattern}/_search?scroll=5m"), first)?;
        let mut documents = Vec::new();
        loop {
            let hits = page["hits"]["hits"].as_array_mut().context("a page has no hits")?;
            if hits.is_empty() {
                return Ok(documents);
            }
            for hit in hits {
                documents.push(serde_json::from_value(hit["_source"].take())?);
            }
            let next = json!({"scroll": "5m", "scroll_id": page["_scroll_id"]}).to_string();
            page = self.search.call("POST", "_search/scroll", next)?;
        }
    }

    /// What the subscriber has received, once the broker has nothing more for it.
    pub fn messages(&self) -> Result<Vec<BusPositionSpeed>> {
        const LAST: &str = "the-end";
        // The broker keeps a subscriber's messages in order.
        self.subscriber.publish_retained(LAST, "{}")?;
        wait_until("the subscriber has everything", || {
            Ok(self.subscriber.received().iter().rev().any(|message| message.topic == LAST))
        })?;
        let received = self.subscriber.received();
        let buses = received.iter().filter(|message| message.topic != LAST);
        buses.map(|message| Ok(serde_json::from_slice(&message.payload)?)).collect()
    }
}
