//! Topic priorities for MQTT: a publisher and a [`relay`] that send the urgent things first, both
//! through a [`PriorityQueue`], and a test [`client`].
//!
//! A [`Publisher`] owns one broker's queue, connection and thread, so no broker can hold up
//! another. Every [`Message`] given to it is told its [`Outcome`] exactly once.
//!
//! [`Rules`] give each topic its [`Lane`], which decides both its turn and its packets' mark:
//!
//! ```
//! use mqtt_priority::{Class, Rules};
//!
//! let rules = Rules::defaults();
//! let (signal, bus) = (rules.lane("v1/g32/9/x/j/7/k/u/k/19"), rules.lane("rtd/bus/15/6001"));
//! assert!(signal.priority > bus.priority);
//! assert_eq!(signal.class(), Some(Class::Flash));
//! ```

mod allowance;
mod class;
pub mod client;
mod connection;
mod defaults;
mod endpoint;
mod filter;
mod kept;
mod marker;
mod message;
mod outbox;
mod proof;
mod publisher;
mod queue;
pub mod relay;
mod rules;
mod settings;
mod topic;
mod xml;

pub use class::{Class, ClassError};
pub use endpoint::{BrokerUrl, Endpoint, Greeting, Link, UrlError, tls_connector};
pub use filter::{Filter, FilterError};
pub use message::{Message, Outcome};
pub use publisher::{Publisher, PublisherOptions};
pub use queue::{Lane, PriorityQueue, QueueLimits};
pub use rules::{Rule, Rules};
pub use rumqttc::QoS;
pub use settings::{PrioritySettings, trust_file};
pub use topic::escape_level;
pub use xml::XmlError;
