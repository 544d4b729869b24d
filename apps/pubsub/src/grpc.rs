//! The calls that publishers and subscribers make, and who may make them.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use rtd_service::server::{Limits, Listener, Peer, Protocol};
use subtle::ConstantTimeEq;
use tonic::service::Routes;
use tonic::{Request, Response, Status};

use crate::allow_list::Refusal;
use crate::broker::generated_topic;
use crate::hub::Owner;
use crate::manager::Manager;
use crate::proto::pub_sub_server::{PubSub, PubSubServer};
use crate::proto::sample_publisher_server::{SamplePublisher, SamplePublisherServer};
use crate::proto::{
    CreateTopicRequest, CreateTopicResponse, DeleteTopicRequest, DeleteTopicResponse,
    SubscriptionInfoRequest, SubscriptionInfoResponse,
};

const MAX_REQUEST_BYTES: usize = 4096;
const MAX_CONNECTIONS: usize = 512;

struct Calls(Arc<Manager>);

pub(crate) async fn serve(manager: Arc<Manager>, listener: Listener) {
    // A topic made before then would be started for want of knowledge. Callers wait in the backlog.
    manager.has_looked.wait().await;
    let calls = Arc::new(Calls(manager));
    let publishers = PubSubServer::from_arc(Arc::clone(&calls));
    let subscribers = SamplePublisherServer::from_arc(calls);
    let routes = Routes::new(publishers.max_decoding_message_size(MAX_REQUEST_BYTES))
        .add_service(subscribers.max_decoding_message_size(MAX_REQUEST_BYTES));
    let limits = Limits { connections: MAX_CONNECTIONS, ..Limits::default() };
    listener.serve(Protocol::Grpc, limits, routes.into_axum_router()).await;
}

impl Calls {
    /// The address of a caller that may act as a publisher.
    fn publisher<T>(&self, request: &Request<T>) -> Result<IpAddr, Status> {
        if let Some(token) = &self.0.config.token {
            let given = request.metadata().get("authorization").map(|value| value.as_bytes());
            let expected = format!("Bearer {}", token.expose());
            if !bool::from(given.unwrap_or_default().ct_eq(expected.as_bytes())) {
                return Err(Status::unauthenticated("send `authorization: Bearer PUBSUB_TOKEN`"));
            }
        }
        let peer = request.extensions().get::<Peer>();
        let Peer(peer) = peer.ok_or_else(|| Status::internal("no peer address"))?;
        let address = peer.ip().to_canonical();
        Ok(if address.is_loopback() { Ipv4Addr::LOCALHOST.into() } else { address })
    }
}

#[tonic::async_trait]
impl PubSub for Calls {
    async fn create_topic(
        &self,
        request: Request<CreateTopicRequest>,
    ) -> Result<Response<CreateTopicResponse>, Status> {
        let (creator, config) = (self.publisher(&request)?, &self.0.config);
        let CreateTopicRequest { publisher_id, management_callback, .. } = request.into_inner();
        let callback = config.allow_list.admit(&management_callback).map_err(|why| match why {
            Refusal::Malformed => {
                Status::invalid_argument("managementCallback: expected http://HOST:PORT")
            }
            Refusal::NotAllowed => Status::permission_denied(
                "managementCallback: the host is neither loopback nor in PUBSUB_CALLBACK_ALLOW",
            ),
        })?;
        let topic = self.0.create(Owner::Remote { publisher: publisher_id, callback, creator })?;
        Ok(Response::new(CreateTopicResponse {
            generated_topic: topic.to_string(),
            broker_uri: config.advertised_broker.clone(),
            broker_protocol: config.broker_protocol.clone(),
        }))
    }

    async fn delete_topic(
        &self,
        request: Request<DeleteTopicRequest>,
    ) -> Result<Response<DeleteTopicResponse>, Status> {
        let caller = self.publisher(&request)?;
        if let Some(topic) = generated_topic(&request.get_ref().topic) {
            self.0.delete(topic, |owner| may_delete(owner, caller))?;
        }
        Ok(Response::new(DeleteTopicResponse {}))
    }
}

/// The request names no publisher, and every subscriber knows the topic.
fn may_delete(owner: &Owner, caller: IpAddr) -> Result<(), Status> {
    match owner {
        Owner::Remote { creator, .. } if *creator == caller => Ok(()),
        _ => Err(Status::permission_denied("only the host that created a topic may delete it")),
    }
}

#[tonic::async_trait]
impl SamplePublisher for Calls {
    async fn get_subscription_info(
        &self,
        request: Request<SubscriptionInfoRequest>,
    ) -> Result<Response<SubscriptionInfoResponse>, Status> {
        let config = &self.0.config;
        if !config.has_pipeline {
            return Err(Status::failed_precondition("the service has no BOOTSTRAP_SERVERS"));
        }
        let subject = request.get_ref().subject.parse().map_err(Status::invalid_argument)?;
        let topic = self.0.create(Owner::Pipeline(subject))?;
        Ok(Response::new(SubscriptionInfoResponse {
            protocol_kind: config.broker_protocol.clone(),
            subscription_uri: config.advertised_broker.clone(),
            subscription_metadata: serde_json::json!({ "topic": topic.to_string() }).to_string(),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_host_may_not_delete_a_topic() {
        let creator = Ipv4Addr::new(192, 0, 2, 1).into();
        let owner = Owner::Remote { publisher: "p".into(), callback: String::new(), creator };
        assert!(may_delete(&owner, creator).is_ok());
        assert!(may_delete(&owner, Ipv4Addr::new(192, 0, 2, 2).into()).is_err());
    }
}
