//! The job of the async suite.

use kstreams::prelude::*;

/// Replaces each number with what `service` says to it, with every setting at its default.
pub fn ask(builder: &StreamsBuilder, input: &str, service: String, output: &str) {
    let client = reqwest::Client::new();
    let ask = async move |_, number| {
        let response = client.get(format!("{service}/{number}")).send().await?;
        Ok(response.error_for_status()?.text().await?)
    };
    builder
        .stream(input, Consumed::with(Long, Long))
        .map_values_async(ask, Calls::persistent("calls", Long, Long))
        .to(output, Produced::with(Long, Utf8));
}
