//! An admin client that stays logged in.

use std::ops::Deref;

use rdkafka::ClientConfig;
use rdkafka::admin::AdminClient;
use rdkafka::client::DefaultClientContext;

use super::login::Login;
use crate::failure;
use kstreams_core::Result;

pub(crate) struct Admin {
    // Declared first, so that it is dropped before the client.
    _login: Option<Login>,
    client: AdminClient<DefaultClientContext>,
}

impl Admin {
    pub fn new(config: &ClientConfig) -> Result<Self> {
        let client: AdminClient<_> =
            config.create().map_err(failure::to("create an admin client"))?;
        // SAFETY: the login is dropped first.
        Ok(Self { _login: unsafe { Login::start(client.inner(), config) }?, client })
    }
}

impl Deref for Admin {
    type Target = AdminClient<DefaultClientContext>;

    fn deref(&self) -> &Self::Target {
        &self.client
    }
}
