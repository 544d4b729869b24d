//! The pipeline as a publisher: each enriched record goes to the started topics of its subjects.

use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use kstreams::serdes::Avro;
use rtd_inbox::{Delivery, Inbox, LONG_WAIT, decode_patiently};
use rtd_model::BusPositionSpeed;
use rtd_mqtt::Lane;
use rtd_service::Shutdown;

use crate::manager::Manager;
use crate::outlet::{Outlet, SharedReceipt};
use crate::subject::Subject;

const BATCH: usize = 500;
const QUEUE_CHECK: Duration = Duration::from_millis(5);

pub(crate) struct Pipeline<'a> {
    pub manager: &'a Manager,
    pub outlet: &'a Outlet,
    pub serde: Avro<BusPositionSpeed>,
    /// Whether unread records are safe, so that a stop may leave them.
    pub records_keep: bool,
    pub stop: &'a Shutdown,
}

impl Pipeline<'_> {
    pub fn run(mut self, inbox: &Inbox) -> Result<()> {
        inbox.hurry_on(self.stop);
        // Records that keep nowhere else are read to their end, even after a stop.
        while !(self.records_keep && self.stop.is_requested())
            && let Some(batch) = inbox.receive(BATCH, LONG_WAIT)?
        {
            for delivery in batch {
                if !self.publish(delivery)? {
                    return Ok(());
                }
            }
        }
        let is_worth_waiting = || self.outlet.is_connected() || !self.records_keep;
        let is_draining = || !self.outlet.is_empty() && is_worth_waiting();
        while is_draining() && self.stop.sleep(QUEUE_CHECK) {}
        Ok(())
    }

    /// Returns false if a stop came first, which leaves the record for the next start.
    fn publish(&mut self, Delivery { record, receipt }: Delivery) -> Result<bool> {
        let bus = match decode_patiently(&mut self.serde, &record, self.stop) {
            Some(Ok(bus)) => bus,
            Some(Err(cause)) => {
                tracing::warn!("a record of {} is passed over: {cause}", record.topic);
                self.outlet.count("invalid");
                receipt.settle();
                return Ok(true);
            }
            None => return Ok(false),
        };
        let hub = self.manager.hub();
        let topics: Vec<_> = Subject::all_of(&bus)
            .filter_map(|subject| Some((hub.started(&subject)?, subject)))
            .collect();
        drop(hub);
        if topics.is_empty() {
            self.outlet.count("unwanted");
            receipt.settle();
            return Ok(true);
        }
        let payload = Bytes::from(bus.to_message()?);
        let receipt = SharedReceipt::new(receipt);
        for (topic, subject) in topics {
            let lane = self.outlet.lane(topic, &subject);
            if !self.wait_for_room(lane) && self.records_keep {
                return Ok(false);
            }
            self.outlet.send_record(topic, lane, payload.clone(), receipt.clone());
        }
        receipt.release();
        Ok(true)
    }

    /// Returns false if a stop came first.
    fn wait_for_room(&self, lane: Lane) -> bool {
        while !self.outlet.has_room(lane) {
            if !self.stop.sleep(QUEUE_CHECK) {
                return false;
            }
        }
        true
    }
}
