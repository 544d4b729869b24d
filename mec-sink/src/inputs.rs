//! Starts the depositors of the MEC inputs, each on the readers that its input needs.

use std::sync::Arc;
use std::thread::Scope;

use anyhow::Result;
use kstreams::serdes::Registry;

use crate::depositors::v2x::V2xDepositor;
use crate::depositors::{api, bus};
use crate::dispatch::Dispatcher;
use crate::etx::Partner;
use crate::kind::{Kind, Source};
use crate::meters::{Channel, Meters};
use crate::readers::Readers;
use crate::settings::{Input, Plan};
use crate::workers::Workers;

pub struct Inputs<'a> {
    pub plan: &'a Plan,
    pub readers: Readers<'a>,
    pub workers: &'a Workers,
    pub dispatcher: &'a Arc<Dispatcher>,
    pub meters: &'a Arc<Meters>,
    pub v2x: Arc<V2xDepositor>,
    pub partner: Option<Arc<Partner>>,
    pub registry: Option<Registry>,
}

impl Inputs<'_> {
    /// Each input starts on a thread of its own, so that one that Kafka refuses holds up no other.
    pub fn start<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>) {
        let Plan { mqtt_inputs, api_inputs, .. } = self.plan;
        let raise = |error| self.workers.alarm.raise(error);
        for (source, input) in mqtt_inputs {
            scope.spawn(move || self.start_mqtt(*source, input).unwrap_or_else(raise));
        }
        for (kind, input) in api_inputs {
            scope.spawn(move || self.start_api(*kind, input).unwrap_or_else(raise));
        }
    }

    fn start_mqtt(&self, source: Source, input: &Input) -> Result<()> {
        let shares = self.readers.for_brokers(source, input, &self.dispatcher.names(source));
        // The first reader joins last, since its check replaces the one that holds health down.
        for member in (0..self.plan.concurrency).rev() {
            for (reader, share) in shares.iter().rev() {
                let inbox = self.readers.join(reader, member)?;
                if let (Source::Bus, Some(registry)) = (source, &self.registry) {
                    let handle = bus::bsm(self.dispatcher.clone(), registry);
                    self.workers.consume(&reader.name, inbox, handle)?;
                } else {
                    let (v2x, share) = (self.v2x.clone(), share.clone());
                    let handle = move |it, stop: &_| v2x.handle(source, &share, it, stop);
                    self.workers.consume(&reader.name, inbox, handle)?;
                }
            }
        }
        Ok(())
    }

    fn start_api(&self, kind: Kind, input: &Input) -> Result<()> {
        self.meters.add_type(Channel::Api, kind.name);
        let Some((partner, reader)) = self.partner.as_ref().zip(self.readers.for_api(input)) else {
            return Ok(());
        };
        for member in (0..self.plan.concurrency).rev() {
            let (partner, meters) = (partner.clone(), self.meters.clone());
            let handle = move |it, stop: &_| api::handle(kind, it, &partner, &meters, stop);
            self.workers.consume(&reader.name, self.readers.join(&reader, member)?, handle)?;
        }
        Ok(())
    }
}
