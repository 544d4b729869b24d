//! Makes a client and reads its answers within a size limit.

#[cfg(test)]
mod tests;

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use reqwest::Certificate;
use reqwest::blocking::{ClientBuilder, Response};
use reqwest::redirect::Policy;

use crate::{Error, plain_pem, proxy};

/// The start of every client. Add what one server needs, and `build` it.
///
/// - `timeout` covers a whole request, from connecting to the body's last byte.
/// - The authorities in `ca_file`, a PEM file, are trusted in place of the system's.
/// - `ALL_PROXY`, `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` apply. Loopback is never proxied.
/// - Redirects are not followed, because a key in a header would go along to any host.
pub fn client_builder(timeout: Duration, ca_file: Option<&Path>) -> Result<ClientBuilder, Error> {
    // The blocking builder's own timeout starts anew with every read of the body.
    let mut builder = ClientBuilder::from(reqwest::ClientBuilder::new().timeout(timeout))
        .timeout(timeout)
        .redirect(Policy::none())
        .referer(false)
        .no_proxy();
    if let Some(proxy) = proxy::from_variables(|name| std::env::var(name).ok()) {
        builder = builder.proxy(proxy);
    }
    if let Some(path) = ca_file {
        let unusable = |cause| Error::CaFile { path: path.into(), cause };
        builder = builder.tls_certs_only(read_authorities(path).map_err(unusable)?);
    }
    Ok(builder)
}

fn read_authorities(path: &Path) -> Result<Vec<Certificate>, String> {
    let pem = plain_pem(&std::fs::read(path).map_err(|error| error.to_string())?);
    match Certificate::from_pem_bundle(&pem) {
        Ok(all) if all.is_empty() => Err("it holds no PEM certificate".into()),
        Ok(all) => Ok(all),
        Err(error) => Err(format!("it holds a damaged certificate: {}", Error::from(error))),
    }
}

/// The whole body, unless it has or announces more than `limit` bytes.
pub fn read_body(response: Response, limit: usize) -> Result<Vec<u8>, Error> {
    if response.content_length().is_some_and(|length| length > limit as u64) {
        return Err(Error::TooLarge(limit));
    }
    let mut body = Vec::new();
    let mut reader = response.take((limit as u64).saturating_add(1));
    reader.read_to_end(&mut body).map_err(Error::from_read)?;
    if body.len() > limit { Err(Error::TooLarge(limit)) } else { Ok(body) }
}
