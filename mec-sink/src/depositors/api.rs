//! Posts TIMs and MAPs to the Partner API, in order, and waits out its outages.

use std::time::Duration;

use rtd_inbox::Delivery;
use rtd_service::{Backoff, Shutdown};

use crate::deposit::Refusal;
use crate::etx::{ApiError, Partner};
use crate::kind::Kind;
use crate::meters::{Channel, Meters};
use crate::ode;
use crate::records::Report;

/// For a server error, which this very record may be causing.
const ATTEMPTS: u32 = 6;

pub fn handle(kind: Kind, delivery: Delivery, partner: &Partner, meters: &Meters, stop: &Shutdown) {
    let Delivery { record, receipt } = delivery;
    match ode::read_encoded(kind, record.value.as_deref().unwrap_or_default()) {
        Ok(encoded) => {
            let Some(posted) = post(kind, encoded.hex.trim(), partner, meters, stop) else {
                return;
            };
            let error = posted.err().map(|error| error.to_string());
            let with_hex = |report| Report { asn1_hex: Some(encoded.hex), ..report };
            meters.concluded(Channel::Api, kind.name, Some(encoded.received_at), error, with_hex);
        }
        Err(Refusal::NoPayload) => {}
        Err(refusal) => {
            let error = Some(refusal.at(&record).to_string());
            meters.concluded(Channel::Api, kind.name, None, error, |report| report);
        }
    }
    receipt.settle();
}

/// `None` if a stop came first.
fn post(
    kind: Kind,
    hex: &str,
    partner: &Partner,
    meters: &Meters,
    stop: &Shutdown,
) -> Option<Result<(), ApiError>> {
    let mut backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(60));
    let mut attempts = 0;
    while !stop.is_requested() {
        let Err(error) = partner.deposit(hex) else { return Some(Ok(())) };
        if !error.is_outage() && !error.is_about_login() {
            attempts += 1;
            if error.is_refusal() || attempts == ATTEMPTS {
                return Some(Err(error));
            }
        }
        meters.warn("retry", kind.name, &format!("{error}; trying again"));
        stop.sleep(backoff.next_delay());
    }
    None
}
