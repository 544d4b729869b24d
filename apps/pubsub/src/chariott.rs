//! Lists the service in Eclipse Chariott's registry while it runs.

use std::time::Duration;

use anyhow::Result;
use tonic::Code;
use tonic::transport::{Channel, Endpoint};

use crate::callback::{DEADLINE, root_cause};
use crate::proto::service_registry_client::ServiceRegistryClient;
use crate::proto::{RegisterRequest, ServiceMetadata, UnregisterRequest};

#[derive(Clone, Debug)]
pub(crate) struct Registration {
    pub registry: Endpoint,
    pub entry: ServiceMetadata,
    pub retry_interval: Duration,
}

impl Registration {
    /// Tries until it succeeds.
    pub async fn register(&self) {
        while let Err(error) = self.try_register().await {
            tracing::warn!("cannot register with Chariott: {}; trying again", root_cause(error));
            tokio::time::sleep(self.retry_interval).await;
        }
        tracing::info!("registered with Chariott at {}", self.entry.uri);
    }

    pub async fn unregister(&self) {
        let attempt = async { self.remove(&mut self.connect().await?).await };
        if let Err(error) = attempt.await {
            tracing::warn!("cannot unregister from Chariott: {}", root_cause(error));
        }
    }

    async fn try_register(&self) -> Result<()> {
        let mut client = self.connect().await?;
        let request = RegisterRequest { service: Some(self.entry.clone()) };
        match client.register(request.clone()).await {
            // Left by a crash, and perhaps with another address.
            Err(status) if status.code() == Code::AlreadyExists => {
                self.remove(&mut client).await?;
                client.register(request).await?
            }
            answer => answer?,
        };
        Ok(())
    }

    async fn remove(&self, client: &mut ServiceRegistryClient<Channel>) -> Result<()> {
        let ServiceMetadata { namespace, name, version, .. } = self.entry.clone();
        match client.unregister(UnregisterRequest { namespace, name, version }).await {
            Err(status) if status.code() != Code::NotFound => Err(status.into()),
            _ => Ok(()),
        }
    }

    async fn connect(&self) -> Result<ServiceRegistryClient<Channel>> {
        let registry = self.registry.clone().connect_timeout(DEADLINE).timeout(DEADLINE);
        Ok(ServiceRegistryClient::new(registry.connect().await?))
    }
}
