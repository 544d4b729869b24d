//! A local double of the Partner API, and the certificates and broker of an ETX made with it.

use std::collections::VecDeque;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::{Json, Router};
use rtd_e2e::{Depositor, Mosquitto, Process, Subscriber};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const PASSWORD: &str = "partner-password";

/// A broker that takes only clients certified by its own authority.
pub struct Mec {
    pub broker: Mosquitto,
    pub subscriber: Subscriber,
    certificates: Value,
    _folder: TempDir,
}

impl Mec {
    pub fn start() -> Result<Self> {
        let folder = TempDir::new()?;
        let openssl = |arguments: &str| {
            Process::run(Command::new("openssl").current_dir(&folder).args(arguments.split(' ')))
        };
        let new = "req -x509 -days 2 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256";
        let leaf = "-CA ca.pem -CAkey ca.key -addext basicConstraints=critical,CA:FALSE";
        openssl(&format!("{new} -subj /CN=ca -keyout ca.key -out ca.pem"))?;
        openssl(&format!("{new} {leaf} -subj /CN=device -keyout device.key -out cert.pem"))?;
        let server = "-subj /CN=mec -addext subjectAltName=IP:127.0.0.1 -keyout server.key";
        openssl(&format!("{new} {leaf} {server} -out server.pem"))?;
        // The real service's key format is unknown, so this is not the one that TLS libraries want.
        openssl("pkey -in device.key -traditional -out key.pem")?;
        let mut certificates = json!({});
        for name in ["ca.pem", "cert.pem", "key.pem"] {
            certificates[name] = std::fs::read_to_string(folder.path().join(name))?.into();
        }
        let broker = Mosquitto::with_mutual_tls(folder.path())?;
        let subscriber = broker.subscribe("vzimp/1/Regional/#")?;
        Ok(Self { broker, subscriber, certificates, _folder: folder })
    }

    pub fn give_session_id(&self) -> Result<()> {
        self.subscriber.publish_retained("vzimp/1/ClientInfo", r#"{"SessionID": "session-1"}"#)
    }
}

#[derive(Default)]
pub struct Books {
    /// Each request that had a valid token or login, as `POST /path`, with its body.
    calls: Vec<(String, Value)>,
    /// The only valid token.
    pub token: Option<String>,
    device: Option<String>,
    certificates: Value,
    mqtt_url: String,
    /// The statuses of the next deposits.
    pub deposit_statuses: VecDeque<u16>,
    pub geohashes: Vec<&'static str>,
}

pub struct Partner {
    books: Arc<Mutex<Books>>,
    _server: tokio::runtime::Runtime,
}

impl Partner {
    /// Starts it, and enables ETX in `depositor` with it.
    pub fn start(depositor: &mut Depositor) -> Result<Self> {
        let books = Arc::<Mutex<Books>>::default();
        let server =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let listener = server.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
        let folder = depositor.pipeline.path("etx");
        depositor.set("ETX_PARTNER_API_BASE_URI", format!("http://{}/", listener.local_addr()?));
        depositor.set("ETX_PARTNER_API_USERNAME", "user").set("ETX_PARTNER_API_PASSWORD", PASSWORD);
        depositor.set("ETX_ENABLED", "True").set("ETX_CERT_PATH", folder);
        depositor.set("ETX_MEC_LATITUDE", "40").set("ETX_MEC_LONGITUDE", "-100");
        server.spawn(
            axum::serve(listener, Router::new().fallback(answer).with_state(books.clone()))
                .into_future(),
        );
        Ok(Self { books, _server: server })
    }

    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap()
    }

    /// Forgets the device, and sends the next one to `mec`.
    pub fn move_to(&self, mec: &Mec) {
        let mut books = self.books();
        (books.device, books.certificates) = (None, mec.certificates.clone());
        books.mqtt_url = format!("mqtt://127.0.0.1:{}", mec.broker.tls_port);
    }

    /// The bodies of the calls such as `POST /auth/token`.
    pub fn bodies(&self, call: &str) -> Vec<Value> {
        self.books()
            .calls
            .iter()
            .filter(|(it, _)| it == call)
            .map(|(_, body)| body.clone())
            .collect()
    }
}

async fn answer(
    State(books): State<Arc<Mutex<Books>>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> (StatusCode, Json<Value>) {
    let mut books = books.lock().unwrap();
    let call = format!("{method} {}", uri.path());
    let body: Value = serde_json::from_str(&body).unwrap_or_default();
    let bearer =
        headers.get("authorization").and_then(|it| it.to_str().ok()?.strip_prefix("Bearer "));
    let is_allowed = match call.as_str() {
        "POST /auth/token" => body == json!({"username": "user", "password": PASSWORD}),
        _ => bearer.is_some() && bearer == books.token.as_deref(),
    };
    if !is_allowed {
        return (StatusCode::UNAUTHORIZED, Json(json!({})));
    }
    books.calls.push((call.clone(), body.clone()));
    let (serial, device) = (books.calls.len(), books.device.clone().unwrap_or_default());
    let registration =
        |books: &Books| json!({"DeviceID": books.device, "Certificate": books.certificates});
    let (status, answer) = match call.as_str() {
        "POST /auth/token" => {
            let token = books.token.insert(format!("secret-token-{serial}"));
            (200, json!({"access_token": token, "expires_in": 3600, "token_type": "Bearer"}))
        }
        "POST /prd/v2/registration" => {
            books.device = Some(format!("device-{serial}"));
            (200, registration(&books))
        }
        "GET /prd/v2/registration" if uri.query() == Some(&format!("DeviceID={device}")) => {
            (200, registration(&books))
        }
        "POST /prd/v2/connection" if body["DeviceID"] == device => {
            (200, json!({"MqttURL": books.mqtt_url}))
        }
        "POST /prd/v2/deposit/geofence" => {
            (books.deposit_statuses.pop_front().unwrap_or(201), json!({}))
        }
        "POST /prd/v2/deposit/geofence/preview" => (200, json!({"geohashes": books.geohashes})),
        _ => (404, json!({})),
    };
    (StatusCode::from_u16(status).unwrap(), Json(answer))
}
