//! Gives the ETX publisher its endpoint: registers at first, and again when connections keep
//! failing. Every connection is built from the newest registration.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rtd_mqtt::{BrokerUrl, Endpoint, Greeting, Link};
use rtd_service::Backoff;
use serde::Deserialize;

use super::device::Device;
use super::{ApiError, Partner, RegistrationSettings};
use crate::workers::Alarm;

const SESSION_TOPIC: &str = "vzimp/1/ClientInfo";
const REFRESH_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub struct EtxSettings {
    pub use_tls: bool,
    pub requires_session_id: bool,
    /// Overrides the registered address.
    pub url: Option<BrokerUrl>,
    pub client_id: Option<String>,
    pub registration: Option<RegistrationSettings>,
}

pub struct EtxLink {
    settings: EtxSettings,
    partner: Option<Arc<Partner>>,
    alarm: Alarm,
    /// Kept from the moment of registering, so that a later step's failure wastes no device.
    device: Option<Device>,
    endpoint: Option<Endpoint>,
    /// Failed connections since the last registration.
    failures: u32,
    not_before: Instant,
    backoff: Backoff,
    last_error: String,
}

impl EtxLink {
    pub fn new(settings: EtxSettings, partner: Option<Arc<Partner>>, alarm: Alarm) -> Self {
        Self {
            settings,
            partner,
            alarm,
            device: None,
            endpoint: None,
            failures: 0,
            not_before: Instant::now(),
            backoff: Backoff::new(Duration::from_secs(1), REFRESH_INTERVAL),
            last_error: String::new(),
        }
    }

    fn prepare(&mut self) -> Result<Endpoint> {
        if let (Some(registration), Some(partner)) =
            (self.settings.registration.clone(), self.partner.clone())
        {
            let device = self.obtain_device(&registration, &partner)?;
            let device = self.device.insert(device);
            let unwritable =
                || format!("ETX_CERT_PATH: cannot write to {}", registration.folder.display());
            device.store(&registration).with_context(unwritable)?;
            device.mqtt_url = partner.connection(&device.id, &registration)?;
            device.store_config(&registration, None).with_context(unwritable)?;
        }
        let device = self.device.as_ref();
        let mut url = match (&self.settings.url, device) {
            (Some(url), _) => url.clone(),
            (None, device) => device.context("no address")?.mqtt_url.parse().context("MqttURL")?,
        };
        url.is_tls |= self.settings.use_tls;
        let tls = device.filter(|_| url.is_tls).map(|device| device.certificates.connector());
        let client_id = (self.settings.client_id.clone())
            .or_else(|| device.map(|device| device.id.clone()))
            .unwrap_or_else(|| format!("jpo-mec-deposit-{}", uuid::Uuid::new_v4()));
        let is_required = self.settings.requires_session_id;
        Ok(Endpoint {
            url,
            client_id,
            tls: tls.transpose().context("the registered certificates are unusable")?,
            greeting: Some(Greeting { topic: SESSION_TOPIC.into(), is_required }),
        })
    }

    fn obtain_device(&self, settings: &RegistrationSettings, partner: &Partner) -> Result<Device> {
        let is_refresh = self.endpoint.is_some();
        if let Some(unfinished) =
            self.device.clone().filter(|device| device.mqtt_url.is_empty() && !is_refresh)
        {
            return Ok(unfinished);
        }
        if settings.uses_cache {
            match Device::load(settings) {
                Ok(mut device) => {
                    if let Some(found) = partner.look_up(&device.id)? {
                        // The stored certificates have stopped working, so the server's are better.
                        let renewed =
                            found.certificates.filter(|it| is_refresh && it.connector().is_ok());
                        device.certificates = renewed.unwrap_or(device.certificates);
                        return Ok(device);
                    }
                    tracing::info!("ETX no longer knows the stored device");
                }
                Err(cause) => tracing::info!("no stored ETX device to use: {cause:#}"),
            }
        }
        let registration = partner.register(settings)?;
        tracing::info!("registered with ETX as {}", registration.device_id.escape_debug());
        let certificates = registration.certificates.context("ETX sent no certificates")?;
        Ok(Device { id: registration.device_id, certificates, mqtt_url: String::new() })
    }
}

impl Link for EtxLink {
    fn endpoint(&mut self, failures: u32) -> Result<Endpoint, String> {
        self.failures = self.failures.saturating_add(1).min(failures);
        let is_refresh = self.endpoint.is_some();
        let registration = self.settings.registration.as_ref();
        let is_due =
            !is_refresh || registration.is_some_and(|it| self.failures >= it.refresh_threshold);
        if is_due && self.not_before <= Instant::now() {
            match self.prepare() {
                Ok(endpoint) => (self.endpoint, self.failures) = (Some(endpoint), 0),
                Err(error) if is_refresh => {
                    tracing::warn!("cannot register with ETX again: {error:#}")
                }
                Err(error) => {
                    self.last_error = format!("{error:#}");
                    self.not_before = Instant::now() + self.backoff.next_delay();
                    // An outage is waited out, for the other brokers' sake. A wrong setting is not.
                    if error.downcast_ref().is_none_or(ApiError::is_refusal) {
                        self.alarm.raise(error.context("cannot register with ETX"));
                    }
                }
            }
            if is_refresh {
                self.not_before = Instant::now() + REFRESH_INTERVAL;
            }
        }
        self.endpoint.clone().ok_or_else(|| self.last_error.clone())
    }

    fn accept_greeting(&mut self, payload: &[u8]) -> bool {
        #[derive(Deserialize)]
        struct ClientInfo {
            #[serde(rename = "SessionID")]
            session_id: String,
        }
        let Ok(ClientInfo { session_id }) = serde_json::from_slice(payload) else { return false };
        if let (Some(device), Some(registration)) = (&self.device, &self.settings.registration)
            && let Err(error) = device.store_config(registration, Some(&session_id))
        {
            tracing::warn!("cannot store the ETX session id: {error:#}");
        }
        !session_id.trim().is_empty()
    }
}
