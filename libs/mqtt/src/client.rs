//! Sets up an MQTT client for an [`Endpoint`]: its address, login and TLS.

use rumqttc::{ConnectionError, Event, EventLoop, Packet, Publish};

use crate::{Endpoint, tls_connector};

/// Also for what comes in, where a packet over the limit ends the connection.
const MAX_PACKET_BYTES: usize = 1 << 20;

/// The crates for the two versions of MQTT have the same calls, but no trait in common.
macro_rules! options {
    ($client:ident, $endpoint:expr) => {{
        let Endpoint { url, client_id, tls, .. } = $endpoint;
        let mut options = $client::MqttOptions::new(client_id, (url.host.as_str(), url.port()));
        match (&url.username, &url.password) {
            (Some(user), Some(password)) => {
                options.set_credentials(user.expose(), password.expose().to_owned())
            }
            (Some(user), None) => options.set_username(user.expose()),
            (None, _) => &mut options,
        };
        if url.is_tls {
            let tls = tls.clone().map_or_else(|| tls_connector(None, None), Ok)?;
            let tls = $client::TlsConfiguration::NativeConnector(tls);
            options.set_transport($client::Transport::tls_with_config(tls));
        }
        options
    }};
}

impl Endpoint {
    /// For an MQTT 3.1.1 client, with a limit on the size of packets.
    pub fn client_options(&self) -> Result<rumqttc::MqttOptions, native_tls::Error> {
        let mut options = options!(rumqttc, self);
        options.set_max_packet_size(MAX_PACKET_BYTES, MAX_PACKET_BYTES);
        Ok(options)
    }

    /// Connects and leaves again, under an id of its own so that no running client is put out.
    pub fn try_out(&self) -> anyhow::Result<()> {
        let client_id = format!("check{:08x}", std::process::id());
        let options = Self { client_id, ..self.clone() }.client_options()?;
        let (client, mut connection) = rumqttc::Client::builder(options).capacity(1).try_build()?;
        connection.recv().map_err(|_| anyhow::anyhow!("the client has ended"))??;
        client.try_disconnect_now()?;
        // The goodbye is a courtesy.
        let _ = connection.recv();
        Ok(())
    }

    /// For an MQTT 5 client.
    #[cfg(feature = "v5")]
    pub fn v5_client_options(&self) -> Result<rumqttc5::MqttOptions, native_tls::Error> {
        Ok(options!(rumqttc5, self))
    }
}

/// Drives a connection until a message comes. It is not safe to cancel and call again.
pub async fn next_message(events: &mut EventLoop) -> Result<Publish, ConnectionError> {
    loop {
        if let Event::Incoming(Packet::Publish(message)) = events.poll().await? {
            return Ok(message);
        }
    }
}
