//! The one way to make an HTTP client, so that trust, deadlines and proxies work alike everywhere.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! let client = kstreams_http::client_builder(Duration::from_secs(5), None)?.build()?;
//! let response = client.get("http://localhost:8081/subjects").send()?;
//! let body = kstreams_http::read_body(response, 1 << 20)?;
//! # Ok::<(), kstreams_http::Error>(())
//! ```
//!
//! A `reqwest::Error` quotes its URL, which may hold a key: turn it into an [`Error`] before it is
//! shown. The client blocks, so make, use and drop it outside any async runtime.
#![warn(missing_docs)]

mod client;
mod error;
mod pem;
mod proxy;

pub use client::{client_builder, read_body};
pub use error::Error;
pub use pem::plain_pem;
pub use reqwest::blocking::{Client, ClientBuilder, RequestBuilder, Response};
pub use reqwest::{Method, StatusCode, header};
