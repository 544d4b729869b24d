//! The Partner API's calls, with the login that they share. Errors never quote a body, since
//! bodies hold tokens and keys.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rtd_service::Secret;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};
use url::Url;

use super::RegistrationSettings;
use super::device::Certificates;

const TIMEOUT: Duration = Duration::from_secs(10);
const TOKEN_MARGIN: Duration = Duration::from_secs(10);
const LOGIN: &str = "/auth/token";
const REGISTRATION: &str = "/prd/v2/registration";

#[derive(Clone)]
pub struct PartnerSettings {
    pub base_url: Url,
    pub username: Secret,
    pub password: Secret,
}

impl std::fmt::Debug for PartnerSettings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&rtd_service::redact_url(self.base_url.as_str()))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("the Partner API answered {path} with status {status}")]
    Status { path: &'static str, status: u16 },
    #[error("cannot reach the Partner API for {path}: {cause}")]
    Unreachable { path: &'static str, cause: String },
    #[error("the Partner API's answer to {path} is not the expected JSON")]
    Malformed { path: &'static str },
}

impl ApiError {
    /// Whether the server has said no, and would say so again.
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Status { status: ..500, .. }) && !self.is_outage()
    }

    /// Whether any request would fail now, whatever it held.
    pub fn is_outage(&self) -> bool {
        matches!(
            self,
            Self::Unreachable { .. } | Self::Status { status: 408 | 429 | 502..=504, .. }
        )
    }

    /// Whether the account is at fault rather than the request.
    pub fn is_about_login(&self) -> bool {
        matches!(
            self,
            Self::Status { status: 401 | 403, .. }
                | Self::Status { path: LOGIN, .. }
                | Self::Malformed { path: LOGIN }
        )
    }
}

#[derive(Deserialize)]
pub(super) struct Registration {
    #[serde(rename = "DeviceID")]
    pub device_id: String,
    #[serde(rename = "Certificate")]
    pub certificates: Option<Certificates>,
}

enum Request<'a> {
    Post(Value),
    Get { device_id: &'a str },
}

pub struct Partner {
    settings: PartnerSettings,
    agent: ureq::Agent,
    /// With the time until which it is used.
    token: Mutex<Option<(Secret, Instant)>>,
}

impl Partner {
    pub fn new(settings: PartnerSettings) -> Self {
        let tls = TlsConfig::builder().provider(TlsProvider::NativeTls);
        let config = ureq::Agent::config_builder()
            .tls_config(tls.root_certs(RootCerts::PlatformVerifier).build())
            .timeout_global(Some(TIMEOUT))
            .http_status_as_error(false)
            .max_redirects(0)
            // A connection that the server has closed in the meantime would fail the next call.
            .max_idle_age(Duration::from_secs(2));
        Self { settings, agent: config.build().new_agent(), token: Mutex::default() }
    }

    pub(super) fn register(&self, client: &RegistrationSettings) -> Result<Registration, ApiError> {
        let body =
            json!({"ClientType": client.client_type, "ClientSubtype": client.client_subtype});
        self.ask(REGISTRATION, &Request::Post(body))
    }

    /// `None` if the device is unknown.
    pub(super) fn look_up(&self, device_id: &str) -> Result<Option<Registration>, ApiError> {
        match self.ask(REGISTRATION, &Request::Get { device_id }) {
            Err(ApiError::Status { path: REGISTRATION, status: 404 }) => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// The address of the broker that the device is to use.
    pub(super) fn connection(
        &self,
        device_id: &str,
        client: &RegistrationSettings,
    ) -> Result<String, ApiError> {
        #[derive(Deserialize)]
        struct Connection {
            #[serde(rename = "MqttURL")]
            url: String,
        }
        let body = json!({
            "DeviceID": device_id,
            "lat": client.latitude,
            "long": client.longitude,
            "NetworkType": client.network_type,
        });
        Ok(self.ask::<Connection>("/prd/v2/connection", &Request::Post(body))?.url)
    }

    pub fn deposit(&self, asn1_hex: &str) -> Result<(), ApiError> {
        self.call("/prd/v2/deposit/geofence", &Request::Post(json!({"asn1_hex": asn1_hex})))
            .map(drop)
    }

    /// The geohashes that the server would choose for a TIM.
    pub fn preview(&self, asn1_hex: &str) -> Result<Vec<String>, ApiError> {
        #[derive(Deserialize)]
        struct Preview {
            geohashes: Option<Vec<String>>,
        }
        let request = Request::Post(json!({"asn1_hex": asn1_hex}));
        let preview: Preview = self.ask("/prd/v2/deposit/geofence/preview", &request)?;
        Ok(preview.geohashes.unwrap_or_default())
    }

    fn ask<T: DeserializeOwned>(
        &self,
        path: &'static str,
        request: &Request,
    ) -> Result<T, ApiError> {
        parse(path, &self.call(path, request)?)
    }

    /// A token can be revoked before its time, so a 401 is answered with one new login.
    fn call(&self, path: &'static str, request: &Request) -> Result<Vec<u8>, ApiError> {
        let token = self.token(None)?;
        match self.send(path, request, Some(&token)) {
            Err(ApiError::Status { status: 401, .. }) => {
                self.send(path, request, Some(&self.token(Some(&token))?))
            }
            answer => answer,
        }
    }

    fn token(&self, refused: Option<&Secret>) -> Result<Secret, ApiError> {
        #[derive(Deserialize)]
        struct Login {
            access_token: String,
            expires_in: u32,
        }
        let mut current = self.token.lock();
        let now = Instant::now();
        if let Some((token, _)) =
            current.as_ref().filter(|(it, end)| now < *end && refused != Some(it))
        {
            return Ok(token.clone());
        }
        let PartnerSettings { username, password, .. } = &self.settings;
        let body = json!({"username": username.expose(), "password": password.expose()});
        let login: Login = parse(LOGIN, &self.send(LOGIN, &Request::Post(body), None)?)?;
        let lifetime = Duration::from_secs(login.expires_in.into()).saturating_sub(TOKEN_MARGIN);
        Ok(current.insert((Secret::new(login.access_token), now + lifetime)).0.clone())
    }

    fn send(
        &self,
        path: &'static str,
        request: &Request,
        token: Option<&Secret>,
    ) -> Result<Vec<u8>, ApiError> {
        let url = format!("{}{path}", self.settings.base_url.as_str().trim_end_matches('/'));
        let unreachable = |error| match error {
            // Its text would quote the URL.
            ureq::Error::BadUri(_) => ApiError::Unreachable { path, cause: "bad URL".into() },
            error => ApiError::Unreachable { path, cause: error.to_string() },
        };
        let mut response = match request {
            Request::Post(body) => authorized(self.agent.post(url), token).send_json(body),
            Request::Get { device_id } => {
                authorized(self.agent.get(url), token).query("DeviceID", device_id).call()
            }
        }
        .map_err(unreachable)?;
        if !response.status().is_success() {
            return Err(ApiError::Status { path, status: response.status().as_u16() });
        }
        response.body_mut().read_to_vec().map_err(unreachable)
    }
}

fn authorized<B>(
    request: ureq::RequestBuilder<B>,
    token: Option<&Secret>,
) -> ureq::RequestBuilder<B> {
    match token {
        Some(token) => request.header("Authorization", format!("Bearer {}", token.expose())),
        None => request,
    }
}

fn parse<T: DeserializeOwned>(path: &'static str, body: &[u8]) -> Result<T, ApiError> {
    serde_json::from_slice(body).map_err(|_| ApiError::Malformed { path })
}
