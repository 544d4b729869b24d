#[allow(dead_code)]
#[path = "../../../../../kstreams/examples/async_enrichment.rs"]
mod example;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use axum::http::StatusCode;
use axum::routing::get;
use example::Payment;
use kstreams::prelude::*;
use kstreams::processor::DeadLetter;
use kstreams::testing::TestDriver;
use rtd_e2e::WebService;

#[test]
fn an_outage_is_waited_out_and_an_unknown_customer_is_a_dead_letter() -> anyhow::Result<()> {
    let calls = Arc::new(AtomicU32::new(0));
    let name = async move || match calls.fetch_add(1, Ordering::Relaxed) {
        0..3 => Err(StatusCode::SERVICE_UNAVAILABLE),
        _ => Ok("Ann"),
    };
    let service = WebService::start(axum::Router::new().route("/s3cret/1", get(name)))?;
    let driver = TestDriver::new(&example::topology(format!("{}/s3cret", service.url))?)?;
    for customer in [1, 2] {
        let payment = Payment { customer, cents: 300, name: None };
        driver.input("payments", Utf8, Json::<Payment>::new()).pipe("key", payment)?;
    }
    let named = driver.output("named-payments", Utf8, Json::<Payment>::new()).values()?;
    assert_eq!(Vec::from_iter(named.iter().map(|it| it.name.as_deref())), [Some("Ann")]);
    let DeadLetter { offset, message, .. } =
        DeadLetter::of(&driver.raw_output("test-dead-letters")[0]).unwrap();
    assert!(message.contains("404") && !message.contains("s3cret"), "{message}");
    assert_eq!((offset, driver.counts().get("retried")), (1, 3));
    Ok(())
}
