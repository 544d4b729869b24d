//! The clients of the live suite: real WebSockets, all on one thread, that follow the whole fleet.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, bail};
use futures_util::{SinkExt, StreamExt};
use kstreams::now_millis;
use prost::Message as _;
use prost::bytes::Bytes;
use rtd_live::wire::{Envelope, Open, Operation};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;

/// Of an `Envelope`, only the payload's data, so that the clients leave CPU for the gateway.
#[derive(prost::Message)]
struct Delivery {
    #[prost(message, optional, tag = "5")]
    payload: Option<Data>,
}

#[derive(prost::Message)]
struct Data {
    #[prost(bytes = "bytes", tag = "3")]
    json: Bytes,
}

#[derive(Default)]
struct Tally {
    delays: Vec<u32>,
    failure: Option<anyhow::Error>,
}

/// Dropping it disconnects them.
pub struct Clients {
    tally: Arc<Mutex<Tally>>,
    _runtime: tokio::runtime::Runtime,
}

impl Clients {
    pub fn connect(url: &str, count: usize) -> Result<Self> {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let tally = Arc::<Mutex<Tally>>::default();
        for _ in 0..count {
            let (url, tally) = (url.to_owned(), tally.clone());
            runtime.spawn(async move {
                let failure = follow(&url, &tally).await.err();
                lock(&tally).failure = failure;
            });
        }
        Ok(Self { tally, _runtime: runtime })
    }

    /// Deliveries since the last [`Self::take_delays`]. Fails if any client has.
    pub fn deliveries(&self) -> Result<usize> {
        let mut tally = lock(&self.tally);
        tally.failure.take().map_or(Ok(tally.delays.len()), Err)
    }

    /// Milliseconds from each delivered report's timestamp to its arrival.
    pub fn take_delays(&self) -> Vec<u32> {
        std::mem::take(&mut lock(&self.tally).delays)
    }
}

fn lock(tally: &Mutex<Tally>) -> MutexGuard<'_, Tally> {
    tally.lock().unwrap_or_else(PoisonError::into_inner)
}

async fn follow(url: &str, tally: &Mutex<Tally>) -> Result<()> {
    let config = WebSocketConfig::default().read_buffer_size(8192);
    let (mut socket, _) =
        tokio_tungstenite::connect_async_with_config(url, Some(config), true).await?;
    let open = Open { name: "rtd/fleet".into(), flow: "INGRESS".into(), ..Open::default() };
    let request = Envelope::new("open", Operation::ChannelOpen(open));
    socket.send(Message::binary(request.encode_to_vec())).await?;
    while let Some(message) = socket.next().await {
        if let Message::Binary(bytes) = message?
            && let Some(Data { json }) = Delivery::decode(bytes)?.payload
        {
            let delay = now_millis() - timestamp(&json).context("a payload has no timestamp")?;
            lock(tally).delays.push(delay.try_into()?);
        }
    }
    bail!("the gateway closed a connection")
}

/// The second field of a position, which parsing all the JSON would take longer to find.
fn timestamp(json: &[u8]) -> Option<i64> {
    let field = json.split(|&byte| byte == b',').nth(1)?.strip_prefix(b"\"timestamp\":")?;
    str::from_utf8(field).ok()?.parse().ok()
}
