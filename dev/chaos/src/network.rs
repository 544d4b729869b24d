//! The relays between the job's instances and the brokers, where one link can be cut.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use rand::{Rng, RngExt};
use rtd_e2e::Servers;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;

use crate::cluster::BROKERS;
use crate::wait_until;

/// A request's length, key, version and number, and the length of the client's id.
const BEFORE_CLIENT_ID: usize = 14;

/// By instance and broker.
type Link = (usize, usize);

pub struct Network {
    addresses: Vec<String>,
    cuts: watch::Sender<Option<Arc<Cut>>>,
    _runtime: Runtime,
}

struct Cut {
    link: Link,
    /// Whether what was held up arrives in the end. Otherwise its connection breaks.
    delivers_late: bool,
    has_held: AtomicBool,
}

type Cuts = watch::Receiver<Option<Arc<Cut>>>;

impl Network {
    pub fn start(servers: &Servers) -> Result<Self> {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let (cuts, mut addresses) = (watch::Sender::new(None), Vec::new());
        for broker in 0..BROKERS.len() {
            let address = |name| servers.get(&format!("LOCAL_{name}_{}", broker + 1));
            let listener = runtime.block_on(TcpListener::bind(address("RELAY")?))?;
            let (target, cuts) = (address("RELAYED")?.to_owned(), cuts.subscribe());
            runtime.spawn(async move {
                while let Ok((client, _)) = listener.accept().await {
                    tokio::spawn(relay(client, broker, target.clone(), cuts.clone()));
                }
            });
            addresses.push(address("RELAY")?.to_owned());
        }
        Ok(Self { addresses, cuts, _runtime: runtime })
    }

    /// The relays know an instance by the one digit of its client id.
    pub fn connect(&self, command: &mut Command, instance: usize) {
        command.env("BOOTSTRAP_SERVERS", self.addresses.join(","));
        command.env("KAFKA_PROPERTIES", format!("client.id={instance}"));
    }

    /// For a while, nothing passes between the instance and one broker, and neither is told.
    pub fn cut_off(&self, instance: usize, random: &mut impl Rng) -> Result<String> {
        let (broker, seconds) = (random.random_range(0..BROKERS.len()), random.random_range(1..20));
        let (link, delivers_late) = ((instance, broker), random.random());
        let cut = Arc::new(Cut { link, delivers_late, has_held: false.into() });
        self.cuts.send_replace(Some(cut.clone()));
        wait_until("the cut holds something up", || Ok(cut.has_held.load(Ordering::Relaxed)))?;
        std::thread::sleep(Duration::from_secs(seconds));
        self.cuts.send_replace(None);
        let end = if delivers_late { "delivered late" } else { "lost" };
        Ok(format!("{} for {seconds} s, and what was sent is {end}", BROKERS[broker]))
    }
}

async fn relay(mut client: TcpStream, broker: usize, target: String, cuts: Cuts) -> Result<()> {
    let mut start = [0; BEFORE_CLIENT_ID + 1];
    client.read_exact(&mut start).await?;
    let link = (usize::from(start[BEFORE_CLIENT_ID].wrapping_sub(b'0')), broker);
    await_passage(link, &cuts).await?;
    let mut server = TcpStream::connect(target).await?;
    [&client, &server].into_iter().try_for_each(|stream| stream.set_nodelay(true))?;
    server.write_all(&start).await?;
    let ((requests, to_client), (replies, to_server)) = (client.split(), server.split());
    tokio::try_join!(
        pass(requests, to_server, link, &cuts),
        pass(replies, to_client, link, &cuts)
    )?;
    Ok(())
}

async fn pass(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    link: Link,
    cuts: &Cuts,
) -> Result<()> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        let length = from.read(&mut buffer).await?;
        await_passage(link, cuts).await?;
        if length == 0 {
            return Ok(to.shutdown().await?);
        }
        to.write_all(&buffer[..length]).await?;
    }
}

async fn await_passage(link: Link, cuts: &Cuts) -> Result<()> {
    let Some(cut) = cuts.borrow().clone().filter(|cut| cut.link == link) else { return Ok(()) };
    cut.has_held.store(true, Ordering::Relaxed);
    cuts.clone().wait_for(Option::is_none).await?;
    ensure!(cut.delivers_late, "the connection breaks");
    Ok(())
}
