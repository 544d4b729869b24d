//! An MQTT publisher that sends the urgent things first, through a [`PriorityQueue`].
//!
//! A [`Publisher`] owns one broker's queue, connection and thread, so no broker can hold up
//! another. Every [`Message`] given to it is told its [`Outcome`] exactly once.
//!
//! [`Rules`] give each topic its [`Lane`], which decides both its turn and its packets' mark:
//!
//! ```
//! use rtd_mqtt::{Class, Rules};
//!
//! let rules = Rules::defaults();
//! let (signal, bus) = (rules.lane("v1/g32/9/x/j/7/k/u/k/19"), rules.lane("rtd/bus/15/6001"));
//! assert!(signal.priority > bus.priority);
//! assert_eq!(signal.class(), Some(Class::Flash));
//! ```

mod allowance;
mod class;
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
mod rules;
mod settings;
mod topic;
mod xml;

pub use class::{Class, ClassError};
pub use endpoint::{BrokerUrl, Endpoint, Greeting, Link, UrlError, tls_connector};
pub use filter::{Filter, FilterError};
pub use marker::Marker;
pub use message::{Message, Outcome};
pub use publisher::{Publisher, PublisherOptions};
pub use queue::{Lane, PriorityQueue, QueueLimits};
pub use rules::{Rule, Rules};
pub use rumqttc::QoS;
pub use settings::{PrioritySettings, trust_file};
pub use topic::escape_level;
pub use xml::XmlError;
