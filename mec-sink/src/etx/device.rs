//! The registered device, and its files in jpo-mec-deposit's format.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use native_tls::{Identity, TlsConnector};
use openssl::asn1::Asn1Time;
use openssl::pkey::PKey;
use openssl::x509::X509;
use rtd_service::files;
use rtd_service::settings::plain_pem;
use serde::Deserialize;
use serde_json::{Value, json};

const CONFIG: &str = "config.json";
const CA: &str = "etx-ca.pem";
const CERTIFICATE: &str = "etx-cert.pem";
const KEY: &str = "etx-key.pem";

#[derive(Clone, Debug)]
pub struct RegistrationSettings {
    pub client_type: &'static str,
    pub client_subtype: &'static str,
    pub vendor: Option<String>,
    pub network_type: &'static str,
    pub latitude: f64,
    pub longitude: f64,
    pub uses_cache: bool,
    pub folder: PathBuf,
    /// Failed connections in a row that lead to registering again.
    pub refresh_threshold: u32,
}

/// PEM texts. It has no `Debug`, since it holds the key.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Certificates {
    #[serde(rename = "ca.pem")]
    ca: String,
    #[serde(rename = "cert.pem")]
    certificate: String,
    #[serde(rename = "key.pem")]
    key: String,
}

impl Certificates {
    /// Mutual TLS that trusts only the registered authority. Fails unless all three are usable.
    pub fn connector(&self) -> Result<TlsConnector> {
        let [chain, key] = [&self.certificate, &self.key].map(|pem| plain_pem(pem.as_bytes()));
        let certificate = X509::from_pem(&chain).context("the certificate")?;
        // The empty passphrase keeps OpenSSL from asking for one on the terminal.
        let key = PKey::private_key_from_pem_passphrase(&key, b"").context("the key")?;
        ensure!(
            certificate.not_after() > Asn1Time::days_from_now(0)?,
            "the certificate has expired"
        );
        ensure!(certificate.public_key()?.public_eq(&key), "the key is not the certificate's");
        // The key may come as PKCS #1 or SEC 1, and the TLS library takes only PKCS #8.
        let identity = Identity::from_pkcs8(&chain, &key.private_key_to_pem_pkcs8()?)?;
        rtd_mqtt::tls_connector(Some(self.ca.as_bytes()), Some(identity)).context("the CA")
    }
}

#[derive(Clone)]
pub(super) struct Device {
    pub id: String,
    pub certificates: Certificates,
    /// Empty until a connection has been asked for.
    pub mqtt_url: String,
}

impl Device {
    /// The stored device, unless it is of another type or its certificates are unusable.
    pub fn load(settings: &RegistrationSettings) -> Result<Self> {
        let read = |name| {
            let path = settings.folder.join(name);
            std::fs::read_to_string(&path)
                .with_context(|| format!("cannot read {}", path.display()))
        };
        let config: Value =
            serde_json::from_str(read(CONFIG)?.trim_start_matches('\u{feff}')).context(CONFIG)?;
        // Java may have written `RoadSideUnit` as `ROAD_SIDE_UNIT`.
        let holds = |name: &str, wanted: &str| {
            config[name].as_str().is_some_and(|it| it.replace('_', "").eq_ignore_ascii_case(wanted))
        };
        ensure!(
            holds("clientType", settings.client_type)
                && holds("clientSubType", settings.client_subtype),
            "the stored device is of another client type"
        );
        let id = config["deviceID"].as_str().context("config.json has no deviceID")?.to_owned();
        let certificates =
            Certificates { ca: read(CA)?, certificate: read(CERTIFICATE)?, key: read(KEY)? };
        certificates.connector()?;
        Ok(Self { id, certificates, mqtt_url: String::new() })
    }

    /// Writes all four files. The old `config.json` goes first, so that a crash in between cannot
    /// pair one device's id with another's key.
    pub fn store(&self, settings: &RegistrationSettings) -> Result<()> {
        let folder = &settings.folder;
        std::fs::create_dir_all(folder)?;
        let Certificates { ca, certificate, key } = &self.certificates;
        let stored_key = std::fs::read_to_string(folder.join(KEY)).ok();
        if stored_key.as_ref() != Some(key) && folder.join(CONFIG).exists() {
            std::fs::remove_file(folder.join(CONFIG))?;
        }
        for (name, text) in [(KEY, key), (CERTIFICATE, certificate), (CA, ca)] {
            files::replace(folder, name, text.as_bytes())?;
        }
        self.store_config(settings, None)
    }

    pub fn store_config(
        &self,
        settings: &RegistrationSettings,
        session_id: Option<&str>,
    ) -> Result<()> {
        let path = |name| settings.folder.join(name).display().to_string();
        let config = json!({
            "configFilePath": path(CONFIG),
            "caCertPath": path(CA),
            "clientCertPath": path(CERTIFICATE),
            "keyFilePath": path(KEY),
            "etxVendor": settings.vendor,
            "clientType": settings.client_type,
            "clientSubType": settings.client_subtype,
            "networkType": settings.network_type,
            "etxMqttUri": self.mqtt_url,
            "deviceID": self.id,
            "mecLatitude": settings.latitude,
            "mecLongitude": settings.longitude,
            "etxSessionID": session_id.map(|id| json!({"SessionID": id})),
        });
        Ok(files::replace(&settings.folder, CONFIG, format!("{config:#}\n").as_bytes())?)
    }
}
