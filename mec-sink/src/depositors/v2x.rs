//! The regional depositors and the geohash publisher.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kstreams::now_millis;
use parking_lot::Mutex;
use rtd_inbox::Delivery;
use rtd_service::Shutdown;

use crate::deposit::{Deposit, Reach};
use crate::dispatch::{Dispatcher, Share};
use crate::etx::Partner;
use crate::intersections::Intersections;
use crate::kind::{Kind, Source};
use crate::{envelope, ode};

/// The longest that SPaT waits for the MAP topic to be read, since that can take hours.
const MAP_PATIENCE: Duration = Duration::from_secs(5);
/// After an outage, so that each TIM does not wait for its own timeout.
const PREVIEW_REST: Duration = Duration::from_secs(30);

pub struct V2xDepositor {
    dispatcher: Arc<Dispatcher>,
    intersections: Arc<Intersections>,
    /// Requested once the MAP topic has been read.
    maps_read: Shutdown,
    started: Instant,
    /// With the time from which it may be asked.
    preview: Option<(Arc<Partner>, Mutex<Instant>)>,
}

impl V2xDepositor {
    pub fn new(
        dispatcher: Arc<Dispatcher>,
        intersections: Arc<Intersections>,
        maps_read: Shutdown,
        preview: Option<Arc<Partner>>,
    ) -> Self {
        let started = Instant::now();
        let preview = preview.map(|partner| (partner, Mutex::new(started)));
        Self { dispatcher, intersections, maps_read, started, preview }
    }

    pub fn handle(&self, source: Source, share: &Share, delivery: Delivery, stop: &Shutdown) {
        let Delivery { record, receipt } = delivery;
        if source == Source::Ode(Kind::SPAT) {
            self.maps_read.sleep(MAP_PATIENCE.saturating_sub(self.started.elapsed()));
        }
        let value = record.value.as_deref().unwrap_or_default();
        let mut read = match source {
            Source::Ode(kind) => ode::read(kind, value, &self.intersections, now_millis()),
            _ => envelope::unwrap(value, record.timestamp, now_millis()),
        };
        let is_long_lived = read.as_ref().is_ok_and(|deposit| deposit.kind.is_long_lived());
        if source == Source::Geohash && is_long_lived == matches!(share, Share::ShortLived) {
            // Another of the topic's readers has it.
            return receipt.settle();
        }
        if let (Source::Ode(Kind::TIM), Ok(tim), false) = (source, &mut read, stop.is_requested()) {
            self.apply_preview(tim);
        }
        let read = read.map_err(|it| it.at(&record));
        self.dispatcher.dispatch_share(share, source, read, receipt, stop);
    }

    /// Lets the Partner API choose the cells. Without an answer the TIM keeps its own.
    fn apply_preview(&self, tim: &mut Deposit) {
        let Some((partner, not_before)) = &self.preview else { return };
        let mut not_before = not_before.lock();
        if Instant::now() < *not_before {
            return;
        }
        match partner.preview(&hex::encode_upper(&tim.payload)) {
            Ok(hashes) => {
                let cells: Vec<_> = hashes.iter().filter_map(|hash| hash.parse().ok()).collect();
                if !cells.is_empty() {
                    tim.reach = Reach::Cells(cells);
                }
            }
            Err(error) => {
                tracing::warn!("a TIM goes to the cells of its own path: {error}");
                if error.is_outage() || error.is_about_login() {
                    *not_before = Instant::now() + PREVIEW_REST;
                }
            }
        }
    }
}
