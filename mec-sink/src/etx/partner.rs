//! The Partner API's calls, with the login that they share. Errors never quote a body, since
//! bodies hold tokens and keys.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Context;
use parking_lot::Mutex;
use rtd_service::Secret;
use rtd_service::http::{self, Client};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::Url;

use super::RegistrationSettings;
use super::device::Certificates;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 10 << 20;
const TOKEN_MARGIN: Duration = Duration::from_secs(10);
const LOGIN: &str = "/auth/token";
const REGISTRATION: &str = "/prd/v2/registration";

#[derive(Clone)]
pub struct PartnerSettings {
    pub base_url: Url,
    pub username: Secret,
    pub password: Secret,
    pub ca_file: Option<PathBuf>,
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
    client: Client,
    /// With the time until which it is used.
    token: Mutex<Option<(Secret, Instant)>>,
}

impl Partner {
    pub fn new(settings: PartnerSettings) -> anyhow::Result<Self> {
        let client = http::client_builder(TIMEOUT, settings.ca_file.as_deref())
            .context("ETX_PARTNER_API_CA_FILE")?
            // A connection that the server has closed in the meantime would fail the next call.
            .pool_idle_timeout(Duration::from_secs(2))
            .build()?;
        Ok(Self { settings, client, token: Mutex::default() })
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
        let mut url = self.settings.base_url.clone();
        url.set_path(&format!("{}{path}", url.path().trim_end_matches('/')));
        if token.is_some() {
            // User info would become a second `Authorization`. Both succeed for an http(s) URL.
            let _ = (url.set_username(""), url.set_password(None));
        }
        let mut request = match request {
            Request::Post(body) => self.client.post(url).json(body),
            Request::Get { device_id } => {
                url.query_pairs_mut().append_pair("DeviceID", device_id);
                self.client.get(url)
            }
        };
        if let Some(token) = token {
            request = request.bearer_auth(token.expose());
        }
        let unreachable =
            |error: http::Error| ApiError::Unreachable { path, cause: error.to_string() };
        let response = request.send().map_err(|error| unreachable(error.into()))?;
        if !response.status().is_success() {
            return Err(ApiError::Status { path, status: response.status().as_u16() });
        }
        http::read_body(response, MAX_REPLY_BYTES).map_err(unreachable)
    }
}

fn parse<T: DeserializeOwned>(path: &'static str, body: &[u8]) -> Result<T, ApiError> {
    serde_json::from_slice(body).map_err(|_| ApiError::Malformed { path })
}
