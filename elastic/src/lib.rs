//! Indexes registry Avro topics into Elasticsearch or OpenSearch, with the index names and document
//! ids of Confluent's connector, and makes the Kibana objects that show them.
//!
//! `naming` and `bulk` are the core and do no I/O. `worker` retries until each record is indexed or
//! dead-lettered, and only then settles it.

mod bulk;
mod dead_letters;
mod http;
mod identity;
pub mod kibana;
mod mapping;
pub mod months;
pub mod naming;
pub mod retention;
mod settings;
mod sink;
pub mod template;
mod worker;

pub use http::{Client, Refusal};
pub use settings::ElasticSettings;
pub use sink::{STAGE, Sink};
