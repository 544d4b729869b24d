//! A live map of the fleet, and the gateway behind it, which speaks the MirrorCache protocol.
//!
//! The core is pure. `fleet` holds what is known of each feed, `publisher` turns that into channels
//! and `answers` into replies to HTTP requests, `hub` holds the channels and answers the protocol's
//! requests, and each connection has an `outbox`. Around it, a [`Gateway`] serves WebSockets, HTTP
//! and the page, saves persistent channels, and takes records from Kafka or through an [`Intake`].

mod answers;
mod fleet;
mod gateway;
mod hub;
mod intake;
mod limits;
mod metrics;
mod outbox;
mod predictions;
mod publisher;
mod request;
mod server;
mod settings;
mod shared;
mod sources;
mod store;
pub mod web;
pub mod wire;

pub use gateway::Gateway;
pub use intake::Intake;
pub use settings::LiveSettings;
pub use sources::{OnTime, Sources};

/// The pure core, for `dev/fuzz`. Not a stable interface.
#[doc(hidden)]
pub mod fuzzing {
    pub use parking_lot::Mutex;

    pub use crate::fleet::Fleet;
    pub use crate::hub::{Access, Change, Client, Hub};
    pub use crate::publisher::Publisher;
    pub use crate::request::decode;
}
