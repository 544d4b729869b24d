//! Where OAuth tokens come from: an issuer's endpoint for client credentials, or a file that another
//! program renews. No error here quotes a token, a secret or the endpoint's path.

#[cfg(test)]
mod tests;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use kstreams::{Token, TokenSource, now_millis};
use serde_json::Value;
use url::Url;

use super::jaas::{self, OAuthLogin};
use super::trimmed;
use crate::http::{self, header::CONTENT_TYPE};
use crate::{Secret, redact_url};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_BYTES: usize = 1 << 20;
/// Of a token that does not say when it expires.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, clap::Args)]
pub(super) struct OAuthSettings {
    /// For OAUTHBEARER: the issuer's token endpoint, or file:/path of a token
    #[arg(long, env, value_name = "URL")]
    sasl_oauthbearer_token_endpoint_url: Option<Secret>,

    /// PEM file of the authorities to trust for the token endpoint [default: the system's]
    #[arg(long, env, value_name = "FILE")]
    sasl_oauthbearer_ca_location: Option<PathBuf>,
}

impl OAuthSettings {
    pub fn has_endpoint(&self) -> bool {
        self.sasl_oauthbearer_token_endpoint_url.is_some()
    }

    /// Nothing is read or contacted until a token is needed.
    pub fn tokens(&self, jaas_config: Option<&Secret>) -> Result<TokenSource> {
        const SETTING: &str = "SASL_OAUTHBEARER_TOKEN_ENDPOINT_URL";
        let url = (self.sasl_oauthbearer_token_endpoint_url.as_ref())
            .with_context(|| format!("{SETTING} is not set, and OAUTHBEARER needs it"))?;
        let login = jaas_config.map(|text| jaas::parse_oauth(text.expose())).transpose();
        let mut login = login.context("SASL_JAAS_CONFIG")?.unwrap_or_default();
        let extensions = std::mem::take(&mut login.extensions);
        let origin = match Url::parse(url.expose()) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => self.issuer(url, login)?,
            Ok(url) if url.scheme() == "file" && url.to_file_path().is_ok() => {
                Origin::File(url.to_file_path().unwrap_or_default())
            }
            _ => bail!("{SETTING} must be an https:// address, or file: and an absolute path"),
        };
        Ok(TokenSource::new(move || {
            let token = origin.token()?;
            Ok(extensions.iter().fold(token, |token, (name, value)| token.extension(name, value)))
        }))
    }

    fn issuer(&self, url: Url, login: OAuthLogin) -> Result<Origin> {
        let (id, secret) = login.client_id.zip(login.client_secret).context(
            "SASL_JAAS_CONFIG must hold `OAuthBearerLoginModule required clientId=\"...\" \
             clientSecret=\"...\";` for a token endpoint",
        )?;
        let ca_file = self.sasl_oauthbearer_ca_location.clone();
        drop(
            http::client_builder(TIMEOUT, ca_file.as_deref())
                .context("SASL_OAUTHBEARER_CA_LOCATION")?,
        );
        Ok(Origin::Issuer(Issuer { url, id, secret, scope: login.scope, ca_file }))
    }
}

enum Origin {
    File(PathBuf),
    Issuer(Issuer),
}

impl Origin {
    fn token(&self) -> Result<Token> {
        match self {
            Self::File(path) => read(path).with_context(|| path.display().to_string()),
            Self::Issuer(issuer) => issuer.ask().with_context(|| redact_url(issuer.url.as_str())),
        }
    }
}

fn read(path: &Path) -> Result<Token> {
    let mut text = String::new();
    std::fs::File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_string(&mut text)?;
    ensure!(text.len() <= MAX_BYTES, "it has over {MAX_BYTES} bytes");
    let token = trimmed(&text);
    Ok(Token::new(token, claimed_lifetime(token).unwrap_or(ASSUMED_LIFETIME)))
}

struct Issuer {
    url: Url,
    id: String,
    secret: Secret,
    scope: Option<String>,
    ca_file: Option<PathBuf>,
}

impl Issuer {
    /// The grant of RFC 6749, section 4.4.
    fn ask(&self) -> Result<Token> {
        let form = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", "client_credentials")
            .extend_pairs(self.scope.iter().map(|scope| ("scope", scope)))
            .finish();
        let client = http::client_builder(TIMEOUT, self.ca_file.as_deref())?.build();
        let request = (client.map_err(http::Error::from)?.post(self.url.clone()))
            .basic_auth(&self.id, Some(self.secret.expose()))
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let response = request.body(form).send().map_err(http::Error::from)?;
        let (status, body) = (response.status(), http::read_body(response, MAX_BYTES)?);
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        // The issuer's own words may repeat what it was sent, so only a code is shown.
        let code = answer["error"].as_str().filter(|code| ERROR_CODES.contains(code));
        ensure!(status.is_success(), "HTTP {} {}", status.as_u16(), code.unwrap_or("(no token)"));
        let token = answer["access_token"].as_str().context("the answer has no access_token")?;
        // Microsoft's older endpoint writes the number as text.
        let seconds = &answer["expires_in"];
        let seconds = seconds.as_u64().or_else(|| seconds.as_str()?.parse().ok());
        let lifetime = seconds.map(Duration::from_secs).or_else(|| claimed_lifetime(token));
        Ok(Token::new(token, lifetime.unwrap_or(ASSUMED_LIFETIME)))
    }
}

const ERROR_CODES: [&str; 6] = [
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "unauthorized_client",
    "unsupported_grant_type",
    "invalid_scope",
];

/// The time left until a JWT's `exp`. Whether the claim is true is the server's to check.
fn claimed_lifetime(token: &str) -> Option<Duration> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    let expires_at = serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()? * 1000.0;
    Some(Duration::from_millis((expires_at - now_millis() as f64) as u64))
}
