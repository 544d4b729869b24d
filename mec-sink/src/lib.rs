//! Deposits V2X messages from the ODE's Kafka topics, and enriched buses, on MQTT brokers. It takes
//! the place of jpo-mec-deposit 2.0.0.
//!
//! A record becomes a `Deposit` (`ode`, `envelope`, `bus`), each broker's rules give it a route
//! (`routing`), and `dispatch` queues it and accounts for its outcomes. Those parts do no I/O;
//! `readers`, `depositors`, `etx` and `service` do.

mod actuator;
pub mod bsm;
mod bus;
mod bus_sink;
mod cell;
mod deposit;
mod depositors;
mod dispatch;
pub mod envelope;
mod etx;
mod frame;
mod inputs;
mod intersections;
mod kind;
mod lanes;
mod meters;
mod ode;
mod readers;
mod records;
mod routing;
mod service;
mod settings;
mod workers;

pub use bus_sink::BusSink;
pub use service::run;
pub use settings::{MqttSettings, Settings, Variables, fixed_brokers};

/// The pure parts, for `dev/fuzz`. Not a stable interface.
#[doc(hidden)]
pub mod fuzzing {
    pub use crate::bus::{BsmWriter, as_json};
    pub use crate::deposit::{Deposit, Reach};
    pub use crate::envelope::unwrap;
    pub use crate::frame::detect;
    pub use crate::intersections::Intersections;
    pub use crate::kind::{Kind, Source};
    pub use crate::ode::{read as read_ode, read_encoded};
    pub use crate::routing::{Rules, Scheme};
}
