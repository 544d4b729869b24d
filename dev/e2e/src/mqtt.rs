//! Private Mosquitto brokers, and a subscriber that uses the MQTT client directly.

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rumqttc::{Client, ConnectionError, Event, MqttOptions, Packet, PublishOptions, QoS};
use tempfile::TempDir;

use crate::{Process, unique_name, wait_until};

/// A broker on loopback that keeps its sessions over a restart.
pub struct Mosquitto {
    pub port: u16,
    /// The second listener's, if there is one.
    pub tls_port: u16,
    pub process: Process,
    folder: TempDir,
}

impl Mosquitto {
    pub fn start() -> Result<Self> {
        Self::with_configuration(|_| String::new())
    }

    /// With a second listener that needs a client certificate. `folder` holds `ca.pem`,
    /// `server.pem` and `server.key`.
    pub fn with_mutual_tls(folder: &Path) -> Result<Self> {
        let folder = folder.display();
        Self::with_configuration(|port| {
            format!(
                "listener {port} 127.0.0.1\nrequire_certificate true\ncafile {folder}/ca.pem\n\
                 certfile {folder}/server.pem\nkeyfile {folder}/server.key\n"
            )
        })
    }

    /// With more lines, which are given the port for a second listener.
    pub fn with_configuration(more: impl FnOnce(u16) -> String) -> Result<Self> {
        let (folder, port, tls_port) = (TempDir::new()?, free_port()?, free_port()?);
        // `user` counts only for root, who would otherwise lose access to the folder.
        let configuration = format!(
            "user root\nallow_anonymous true\nmax_queued_messages 0\nset_tcp_nodelay true\n\
             persistence true\npersistence_location {}/\nlistener {port} 127.0.0.1\n{}",
            folder.path().display(),
            more(tls_port),
        );
        std::fs::write(folder.path().join("mosquitto.conf"), configuration)?;
        Ok(Self { process: launch(folder.path(), port)?, port, tls_port, folder })
    }

    pub fn url(&self) -> String {
        format!("mqtt://127.0.0.1:{}", self.port)
    }

    /// Starts it again after its process has been stopped.
    pub fn restart(&mut self) -> Result<()> {
        self.process = launch(self.folder.path(), self.port)?;
        Ok(())
    }

    /// Subscribes at QoS 1 with a session that the broker keeps.
    pub fn subscribe(&self, filter: &str) -> Result<Subscriber> {
        Subscriber::at(self.port, filter)
    }
}

/// Below the range that outgoing connections take ports from, so it stays free over a restart.
fn free_port() -> Result<u16> {
    let candidates = (0..100).map(|_| 10_000 + (uuid::Uuid::new_v4().as_fields().0 % 9000) as u16);
    { candidates }
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .context("no port is free")
}

fn launch(folder: &Path, port: u16) -> Result<Process> {
    let mut command = Command::new("mosquitto");
    command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH")?));
    let process = Process::spawn(command.arg("-c").arg(folder.join("mosquitto.conf")));
    let mut process = process.context("./x up mosquitto installs it")?;
    wait_until("Mosquitto listens", || {
        process.ensure_running()?;
        Ok(TcpStream::connect(("127.0.0.1", port)).is_ok())
    })?;
    Ok(process)
}

#[derive(Clone, Debug)]
pub struct Received {
    pub topic: String,
    pub payload: Vec<u8>,
    pub qos: QoS,
    pub at: Instant,
}

pub struct Subscriber {
    client: Client,
    received: Arc<Mutex<Vec<Received>>>,
}

impl Subscriber {
    /// As [`Mosquitto::subscribe`], at any broker or relay on loopback.
    pub fn at(port: u16, filter: &str) -> Result<Self> {
        let mut options = MqttOptions::new(unique_name("subscriber"), ("127.0.0.1", port));
        options.set_clean_session(false).set_max_packet_size(1 << 20, 1 << 20);
        let (client, mut connection) = Client::builder(options).try_build()?;
        client.subscribe(filter, QoS::AtLeastOnce)?;
        while !matches!(
            connection.recv().ok().context("no answer")??,
            Event::Incoming(Packet::SubAck(_))
        ) {}

        let received = Arc::<Mutex<Vec<Received>>>::default();
        let owner = Arc::downgrade(&received);
        std::thread::spawn(move || {
            for event in connection.iter() {
                let Some(received) = owner.upgrade() else { break };
                match event {
                    Ok(Event::Incoming(Packet::Publish(it))) => lock(&received).push(Received {
                        topic: String::from_utf8_lossy(it.topic.as_ref()).into_owned(),
                        payload: it.payload.to_vec(),
                        qos: it.qos,
                        at: Instant::now(),
                    }),
                    Err(ConnectionError::RequestsDone) => break,
                    Err(_) => std::thread::sleep(Duration::from_millis(50)),
                    Ok(_) => {}
                }
            }
        });
        Ok(Self { client, received })
    }

    /// Everything so far, in order. Nothing more arrives while this is held.
    pub fn received(&self) -> MutexGuard<'_, Vec<Received>> {
        lock(&self.received)
    }

    /// Waits for at least `count` messages, and removes all that have arrived.
    pub fn take(&self, count: usize) -> Result<Vec<Received>> {
        wait_until(&format!("{count} messages arrive"), || Ok(self.received().len() >= count))?;
        Ok(std::mem::take(&mut self.received()))
    }

    pub fn publish_retained(&self, topic: &str, payload: &str) -> Result<()> {
        let options = PublishOptions::at_least_once().retained();
        Ok(self.client.publish(topic, payload.as_bytes().to_vec(), options)?)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
