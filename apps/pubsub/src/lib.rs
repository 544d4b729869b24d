//! MQTT topics on demand: a publisher is told when its topic gains its first subscriber and loses
//! its last. The gRPC interface is that of the Eclipse Agemo Pub Sub Service.
//!
//! A [`BrokerConnector`] reports who listens, the hub decides what follows from that, and the
//! [`Service`] carries it out. The pipeline is one of the publishers: see [`Service::publish`].

mod allow_list;
mod broker;
mod callback;
mod chariott;
mod grpc;
mod hub;
mod manager;
mod outlet;
mod pipeline;
mod service;
mod settings;
mod store;
mod subject;
mod subscriber;

pub use broker::{BrokerConnector, Event, Reach};
pub use service::Service;
pub use settings::{AgemoFlags, Config, PubSubSettings};
pub use subscriber::SubscriberSettings;

/// The generated gRPC code.
mod proto {
    tonic::include_proto!("pubsub");
    tonic::include_proto!("publisher");
    tonic::include_proto!("sample_publisher");
    tonic::include_proto!("service_registry");
}
