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
//! let rules = Rules::from_tiers([vec!["alarms/#".into()], vec!["sensors/#".into()], vec![]])?;
//! let (alarm, reading) = (rules.lane("alarms/fire"), rules.lane("sensors/7"));
//! assert!(alarm.priority > reading.priority);
//! assert_eq!(alarm.class(), Some(Class::Flash));
//! # Ok::<(), rtd_mqtt::FilterError>(())
//! ```

mod allowance;
mod class;
mod client;
mod endpoint;
mod filter;
mod kept;
mod marker;
mod message;
mod outbox;
mod proof;
mod publisher;
mod queue;
mod reconnect;
mod rules;
mod sending;
mod settings;
mod topic;
mod xml;

pub use class::{Class, ClassError};
pub use client::next_message;
pub use endpoint::{BrokerUrl, Endpoint, Greeting, Link, UrlError, tls_connector};
pub use filter::{Filter, FilterError};
pub use marker::Marker;
pub use message::{Message, Outcome};
pub use publisher::{Publisher, PublisherOptions};
pub use queue::{Lane, PriorityQueue, QueueLimits};
pub use reconnect::{Session, stay_connected};
pub use rules::{Rule, Rules, Tiers};
pub use rumqttc::QoS;
pub use settings::{PrioritySettings, trust_file};
pub use topic::escape_level;
pub use xml::XmlError;
