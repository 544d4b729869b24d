//! Brings enriched records to the fleet, from the job in this process or from Kafka.
//!
//! On Kafka every gateway reads every partition, with no group and no stored offsets. It starts one
//! expiry period back, which restores the vehicles, their trails and the cells alike.

use std::sync::Arc;
use std::time::Duration;

use kstreams::kafka::{Connection, Reader};
use kstreams::serdes::{Avro, Registry, Serde, SerdeError};
use kstreams::{RawRecord, now_millis};
use rtd_model::BusPositionSpeed;
use rtd_service::{Health, Shutdown, wait_for_kafka};

use crate::gateway::Shared;

const CHECK_NAME: &str = "live-input";
const POLL: Duration = Duration::from_millis(100);

pub struct Intake {
    shared: Arc<Shared>,
    serde: Avro<BusPositionSpeed>,
    topic: String,
}

impl Intake {
    pub(crate) fn new(shared: Arc<Shared>, registry: &Registry, topic: &str) -> Self {
        Self { shared, serde: Avro::new(registry), topic: topic.to_owned() }
    }

    /// Shows the records of the enriched topic, and passes over the others. It never waits for a
    /// client, and fails only while the schema registry is down.
    pub fn accept(&mut self, records: &[RawRecord]) -> kstreams::Result<()> {
        let Shared { fleet, hub, metrics, .. } = &*self.shared;
        for record in records.iter().filter(|record| record.topic == self.topic) {
            let outcome = match self.serde.decode_value(record) {
                Ok(position) => {
                    let mut fleet = fleet.lock();
                    fleet.report(&position, record.timestamp, now_millis(), &mut hub.lock()).name()
                }
                Err(SerdeError::Invalid(_)) => "undecodable",
                Err(cause) => {
                    return Err(kstreams::Error::Serde { topic: self.topic.clone(), cause });
                }
            };
            metrics.records.with_label_values(&[outcome]).inc();
        }
        Ok(())
    }

    pub(crate) fn follow(
        &mut self,
        connection: &Connection,
        stop: &Shutdown,
    ) -> anyhow::Result<()> {
        self.set_health(Health::failing("connecting to Kafka"));
        let monitor = self.shared.monitor.clone();
        wait_for_kafka(&monitor, CHECK_NAME, stop, || self.read(connection, stop))?;
        Ok(())
    }

    fn read(&mut self, connection: &Connection, stop: &Shutdown) -> kstreams::Result<()> {
        let since = now_millis() - self.shared.settings.live_expire_after.as_millis() as i64;
        let mut reader = Reader::open_since(connection, &self.topic, since)?;
        self.set_health(Health::failing("restoring the fleet from Kafka"));
        let mut is_restored = false;
        while !stop.is_requested() {
            self.accept(reader.poll(POLL)?.as_slice())?;
            if !is_restored && reader.is_caught_up() {
                is_restored = true;
                tracing::info!("the map is following {}", self.topic);
                self.set_health(Health::ok(format!("following {}", self.topic)));
            }
        }
        Ok(())
    }

    fn set_health(&self, health: Health) {
        self.shared.monitor.add_check(CHECK_NAME, move || health.clone());
    }
}
