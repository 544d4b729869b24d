//! Counts the words in the topic `lines`, and serves the counts over HTTP. Start it twice: either
//! instance answers for every word, since it asks the one that has it.
//!
//! ```sh
//! ./x up kafka && eval "$(./x env)"
//! ./x cargo run -p kstreams --example rest_service 7071 &
//! ./x cargo run -p kstreams --example rest_service 7072 &
//! curl 'localhost:7071/count?word=tea'
//! ```

use std::time::Duration;

use axum::extract::{Query, RawQuery};
use axum::http::StatusCode;
use axum::{Router, routing::get};
use kstreams::kafka::{Connection, KafkaStreams};
use kstreams::prelude::*;
use kstreams::{Handle, QueryError};

fn counts() -> Store<String, i64> {
    Store::persistent("counts", Utf8, Long)
}

pub fn topology(lines: &str) -> kstreams::Result<Topology> {
    let builder = StreamsBuilder::new();
    builder
        .stream(lines, Consumed::with(Ignored, Utf8).create_if_missing())
        .flat_map_values(|_, line| Vec::from_iter(line.split_whitespace().map(str::to_lowercase)))
        .group_by(|_, word| word.clone(), Grouped::with(Utf8, Utf8))
        .count(&counts());
    builder.build()
}

#[derive(serde::Deserialize)]
struct Question {
    word: String,
    /// A question that was passed on is not passed on again, so it cannot go round in a circle.
    passed_on: Option<bool>,
}

pub fn routes(handle: Handle) -> reqwest::Result<Router> {
    let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    let client = client.timeout(Duration::from_secs(6)).build()?;
    let count =
        async move |Query(question): Query<Question>, RawQuery(query): RawQuery| match handle
            .query()
            .get(&counts(), question.word)
            .await
        {
            Ok(count) => (StatusCode::OK, count.unwrap_or(0).to_string()),
            Err(QueryError::OnHost { address, .. }) if question.passed_on.is_none() => {
                let url = format!("{address}/count?passed_on=true&{}", query.unwrap_or_default());
                let answer =
                    async { client.get(url).send().await?.error_for_status()?.text().await };
                answer.await.map_or_else(try_again, |count| (StatusCode::OK, count))
            }
            Err(error) => try_again(error),
        };
    Ok(Router::new().route("/count", get(count)))
}

fn try_again(cause: impl ToString) -> (StatusCode, String) {
    (StatusCode::SERVICE_UNAVAILABLE, cause.to_string())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let port: u16 = std::env::args().nth(1).ok_or("give a port")?.parse()?;
    let servers = std::env::var("BOOTSTRAP_SERVERS").map_err(|_| "set BOOTSTRAP_SERVERS")?;
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await?;
    let mut config = Config::new("rest-service", format!("target/example-state/{port}"));
    config.advertised_address = Some(format!("http://{}", listener.local_addr()?));

    let streams = KafkaStreams::start(&topology("lines")?, &config, &Connection::new(servers))?;
    tokio::spawn(axum::serve(listener, routes(streams.handle())?).into_future());
    Ok(streams.handle().stopped().await?)
}
