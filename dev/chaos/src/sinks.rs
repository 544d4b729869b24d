//! The sinks with their servers, the faults that strike them, and what they delivered.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};
use rtd_archive::History;
use rtd_e2e::{Depositor, Mosquitto, Offsets, Received, Search, Subscriber};
use rtd_model::{BusPositionSpeed, Table};
use serde_json::json;

use crate::plan::{Kind, Sink};
use crate::stage::{DAY, MINUTE, Stage};
use crate::trial::Site;
use crate::{cluster, messages, wait_until};

const JUMPS: [i64; 4] = [-2 * DAY, -50 * MINUTE, 50 * MINUTE, 2 * DAY];

pub struct Sinks<'a> {
    site: Site<'a>,
    /// By [`Sink`].
    stages: Vec<Stage>,
    search: Search,
    subscriber: Subscriber,
    broker: Mosquitto,
}

impl<'a> Sinks<'a> {
    pub fn start(site: Site<'a>, depositor: &mut Depositor) -> Result<Self> {
        let pipeline = site.pipeline;
        let search = Search::new(&pipeline.servers, pipeline)?;
        // TIMs and MAPs are sent at QoS 0, and would otherwise be lost between broker and subscriber.
        let broker = Mosquitto::with_configuration(|_| "upgrade_outgoing_qos true\n".into())?;
        let subscriber = broker.subscribe("#")?;
        let mut elastic = search.command(pipeline, "elastic-sink")?;
        elastic.env("ELASTICSEARCH_TOPICS", &pipeline.enriched);
        let mut archive = pipeline.command("archive-sink")?;
        // Often enough that a kill finds it writing and merging.
        archive.env("ARCHIVE_DIR", pipeline.path("archive")).env("ARCHIVE_INTERVAL", "5s");
        let mut mqtt = pipeline.command("mec-sink")?;
        mqtt.env("MQTT_URL", broker.url());
        depositor.add_broker("NMI", &broker).set("NMI_MQTT_PUBLISH_RATE", "");
        let v2x = std::mem::replace(&mut depositor.command, rtd_e2e::binary("mec-sink")?);
        let stages = [
            (elastic, site.old("elastic-sink"), "elastic"),
            (archive, None, "archive"),
            (mqtt, site.old("mec-sink"), "mqtt"),
            (v2x, site.old("mec-sink"), "depositor"),
        ];
        let start = |(command, old, name)| {
            Stage::start(command, old, site.logs.join(name).with_extension("log"))
        };
        let stages = stages.into_iter().map(start).collect::<Result<_>>()?;
        Ok(Self { site, stages, search, subscriber, broker })
    }

    pub fn upgrade(&mut self) -> Result<()> {
        self.stages.iter_mut().try_for_each(Stage::stop_and_start)
    }

    pub fn strike(&mut self, kind: Kind, random: &mut impl Rng) -> Result<String> {
        self.stages.iter_mut().try_for_each(|stage| stage.process.ensure_running())?;
        let Site { pipeline, servers, .. } = self.site;
        match kind {
            Kind::KillSink(sink) => self.stages[sink as usize].crash_and_start()?,
            Kind::JumpSinkClock => {
                let sink = *Sink::ALL.choose(random).unwrap_or(&Sink::Elastic);
                let seconds = *JUMPS.choose(random).unwrap_or(&0);
                let report = self.stages[sink as usize].jump(seconds, random)?;
                return Ok(format!("{sink:?}: {report}"));
            }
            // They then read their topics from the start, and must still keep each record once.
            Kind::ExpireSinkOffsets => {
                let sink = if random.random() { Sink::Elastic } else { Sink::Archive };
                self.stages[sink as usize].process.kill()?;
                cluster::expire_offsets(pipeline, &self.group(sink))?;
                self.stages[sink as usize].start_again()?;
                return Ok(format!("{sink:?}"));
            }
            Kind::OpenSearchOutage => {
                servers.crash(&["opensearch"])?;
                servers.up(&["opensearch"])?;
            }
            // Mosquitto keeps what it has acknowledged only if it is stopped cleanly.
            Kind::MosquittoOutage => {
                self.broker.process.stop()?;
                std::thread::sleep(Duration::from_millis(random.random_range(0..5000)));
                self.broker.restart()?;
            }
            _ => bail!("{kind:?} does not strike a sink"),
        }
        Ok(String::new())
    }

    fn group(&self, sink: Sink) -> String {
        format!("{}-{sink:?}", self.site.pipeline.name).to_lowercase()
    }

    /// Stops each sink when it has caught up.
    pub fn finish(&mut self, depositor: &Depositor) -> Result<()> {
        let pipeline = self.site.pipeline;
        for sink in Sink::ALL {
            let offsets = |table: Table| {
                let topic = table.topic(&pipeline.enriched);
                Offsets::new(&pipeline.servers.connection()?, &topic, &self.group(sink))
            };
            let inputs: Result<Vec<_>> = match sink {
                Sink::Elastic | Sink::Mqtt => offsets(Table::POSITIONS).map(|it| vec![it]),
                Sink::Archive => Table::ALL
                    .into_iter()
                    .filter(|it| *it != Table::PREDICTIONS)
                    .map(offsets)
                    .collect(),
                Sink::Depositor => {
                    messages::INPUTS.iter().map(|it| depositor.offsets(it)).collect()
                }
            };
            let process = &mut self.stages[sink as usize].process;
            for input in inputs? {
                cluster::await_end(&input, &format!("{sink:?}"), || process.ensure_running())?;
            }
            // One that was killed a moment ago may have nothing left to read.
            process.get("/health")?;
            process.stop()?;
        }
        Ok(())
    }

    pub fn archive(&self) -> Result<History> {
        History::open(&self.site.pipeline.path("archive"))
    }

    pub fn documents(&self) -> Result<Vec<BusPositionSpeed>> {
        self.search.wait_for_shards()?;
        let pattern = format!("{}-2*", self.site.pipeline.enriched);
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

    /// What the subscriber has received, once the broker has nothing more for it. It stops the broker.
    pub fn messages(&mut self) -> Result<Vec<Received>> {
        const LAST: &str = "the-end";
        // The broker keeps a subscriber's messages in order.
        self.subscriber.publish_retained(LAST, "{}")?;
        wait_until("the subscriber has everything", || {
            Ok(self.subscriber.received().iter().rev().any(|message| message.topic == LAST))
        })?;
        self.broker.process.stop()?;
        self.subscriber.take(0)
    }
}
