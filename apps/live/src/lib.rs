//! A live map of the fleet, and the gateway behind it, which speaks the MirrorCache protocol.
//!
//! The core is pure. `hub` holds the channels and answers requests, `fleet` publishes positions
//! into it, and each connection has an `outbox`. Around it, a [`Gateway`] serves WebSockets, REST
//! and the page, saves persistent channels, and takes records from Kafka or through an [`Intake`].

mod fleet;
mod gateway;
mod hub;
mod intake;
mod limits;
mod metrics;
mod outbox;
mod request;
mod server;
mod settings;
mod store;
pub mod web;
pub mod wire;

pub use gateway::Gateway;
pub use intake::Intake;
pub use settings::LiveSettings;

/// The pure core, for `dev/fuzz`. Not a stable interface.
#[doc(hidden)]
pub mod fuzzing {
    pub use crate::fleet::Fleet;
    pub use crate::hub::{Access, Client, Hub};
    pub use crate::request::decode;
}
