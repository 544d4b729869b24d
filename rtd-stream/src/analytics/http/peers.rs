//! Asks another instance for its part. A request goes straight to the advertised address, follows no
//! redirect, and has limits on its time and on the size of its answer.

use std::time::Duration;

use reqwest::{Client, StatusCode, redirect};

use super::address::advertised_url;
use super::part::{Failure, Part, Request};

/// Its number rises when `Request` or `Part` changes in a way that an older release would misread.
pub(super) const PATH: &str = "/instance/v1/vehicles";
const TIMEOUT: Duration = Duration::from_secs(3);
/// Less than the time for which the other side keeps an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);
/// Several times a full page.
const MAX_ANSWER_BYTES: usize = 16 << 20;

pub(super) struct Peers(Client);

impl Peers {
    pub fn new() -> reqwest::Result<Self> {
        let client = Client::builder().no_proxy().redirect(redirect::Policy::none());
        client.timeout(TIMEOUT).pool_idle_timeout(IDLE_TIMEOUT).build().map(Self)
    }

    /// A part that is complete.
    pub async fn ask(&self, advertised: &str, request: &Request) -> Result<Part, Failure> {
        let address = advertised_url(advertised).map_err(|_| Failure::NoAddress)?;
        let failed = |problem| Failure::Peer { address: address.clone(), problem };
        let silent =
            |error| failed(format!("does not answer: {}", rtd_service::http::Error::from(error)));
        let sent = self.0.post(format!("{address}{PATH}")).json(request).send().await;
        let (mut response, mut body) = (sent.map_err(silent)?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(silent)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_ANSWER_BYTES {
                return Err(failed(format!("answers with more than {MAX_ANSWER_BYTES} bytes")));
            }
        }
        let part = match response.status() {
            StatusCode::OK => serde_json::from_slice::<Part>(&body)
                .map_err(|_| failed("answers with something other than vehicles".into()))?,
            StatusCode::MISDIRECTED_REQUEST => return Err(Failure::Misdirected(address)),
            status => {
                let said = serde_json::from_slice::<serde_json::Value>(&body).unwrap_or_default();
                let cause = said["error"].as_str().map(|cause| format!(": {cause:.300}"));
                return Err(failed(format!("answers {status}{}", cause.unwrap_or_default())));
            }
        };
        if part.is_complete { Ok(part) } else { Err(Failure::Misdirected(address)) }
    }
}

#[cfg(test)]
mod tests {
    use axum::Router;
    use axum::response::Redirect;
    use axum::routing::post;

    use super::super::part::Selection;
    use super::*;

    #[tokio::test]
    async fn only_a_complete_part_from_the_address_itself_counts_as_an_answer() {
        let part = |is_complete| format!(r#"{{"entries":[],"is_complete":{is_complete}}}"#);
        let at = |name| format!("/{name}{PATH}");
        let routes = Router::new()
            .route(&at("whole"), post(part(true)))
            .route(&at("half"), post(part(false)))
            .route(&at("moved"), post(Redirect::temporary(&at("whole"))))
            .route(&at("other"), post("<html>"))
            .route(&at("large"), post(async || vec![b' '; MAX_ANSWER_BYTES + 1]))
            .route(&at("hung"), post(std::future::pending::<()>));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, peers) = (listener.local_addr().unwrap(), Peers::new().unwrap());
        tokio::spawn(axum::serve(listener, routes).into_future());

        let (application_id, selection) = ("app".into(), Selection::One("bus".into()));
        let request = Request { application_id, selection, partitions: None, max_lag: None };
        let ask = async |name| peers.ask(&format!("{address}/{name}"), &request).await;
        assert!(ask("whole").await.is_ok());
        for (name, expected) in [
            ("half", "does not have the partitions"),
            ("moved", "answers 307"),
            ("other", "other than vehicles"),
            ("large", "more than"),
            ("hung", "does not answer"),
        ] {
            let failure = ask(name).await.err().unwrap().to_string();
            assert!(failure.contains(expected), "{name}: {failure}");
        }
    }
}
