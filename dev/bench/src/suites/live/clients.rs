//! The clients of the live suite: real WebSockets, all on one thread, that follow the whole fleet.

use std::collections::HashMap;
use std::io::Read;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, bail};
use flate2::read::GzDecoder;
use futures_util::{SinkExt, StreamExt};
use kstreams::now_millis;
use prost::Message as _;
use prost::bytes::Bytes;
use rtd_live::wire::{Envelope, Open, Operation};
use serde::{Deserialize, Serialize};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Form {
    /// Many vehicles in a message, as the map takes them.
    Batched,
    /// A message for each vehicle, as MirrorCache's clients take them.
    Plain,
}

impl Form {
    pub fn name(self) -> &'static str {
        match self {
            Self::Batched => "Batched",
            Self::Plain => "Plain",
        }
    }

    /// Batches come by feed. `None` is the feed without a name.
    fn channel(self, feed: Option<&str>) -> String {
        match (self, feed) {
            (Self::Batched, Some(feed)) => format!("rtd/batches/{feed}"),
            (Self::Batched, None) => "rtd/batches".into(),
            (Self::Plain, _) => "rtd/fleet".into(),
        }
    }
}

/// Of an `Envelope`, only the payload's data, so that the clients leave CPU for the gateway.
#[derive(prost::Message)]
struct Delivery {
    #[prost(message, optional, tag = "5")]
    payload: Option<Data>,
}

#[derive(prost::Message)]
struct Data {
    #[prost(bytes = "bytes", tag = "3")]
    bytes: Bytes,
}

#[derive(Default)]
struct Tally {
    delays: Vec<u32>,
    /// The timestamps in each batch. Real clients unpack on machines of their own, so here only the
    /// first to get a batch does, and the others find the same bytes.
    batches: HashMap<usize, Vec<(Bytes, Vec<i64>)>>,
    failure: Option<anyhow::Error>,
}

/// Dropping it disconnects them.
pub struct Clients {
    tally: Arc<Mutex<Tally>>,
    _runtime: tokio::runtime::Runtime,
}

impl Clients {
    pub fn connect(url: &str, count: usize, form: Form, feed: Option<&str>) -> Result<Self> {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let tally = Arc::<Mutex<Tally>>::default();
        for _ in 0..count {
            let (url, channel, tally) = (url.to_owned(), form.channel(feed), tally.clone());
            runtime.spawn(async move {
                let failure = follow(&url, channel, form, &tally).await.err();
                lock(&tally).failure = failure;
            });
        }
        Ok(Self { tally, _runtime: runtime })
    }

    /// Reports delivered since the last [`Self::take_delays`]. Fails if any client has.
    pub fn deliveries(&self) -> Result<usize> {
        let mut tally = lock(&self.tally);
        tally.failure.take().map_or(Ok(tally.delays.len()), Err)
    }

    /// Milliseconds from each delivered report's timestamp to its arrival.
    pub fn take_delays(&self) -> Vec<u32> {
        lock(&self.tally).delays.drain(..).collect()
    }
}

fn lock(tally: &Mutex<Tally>) -> MutexGuard<'_, Tally> {
    tally.lock().unwrap_or_else(PoisonError::into_inner)
}

async fn follow(url: &str, name: String, form: Form, tally: &Mutex<Tally>) -> Result<()> {
    let config = WebSocketConfig::default().read_buffer_size(32 << 10);
    let (mut socket, _) =
        tokio_tungstenite::connect_async_with_config(url, Some(config), true).await?;
    let open = Open { name, flow: "INGRESS".into(), ..Open::default() };
    let request = Envelope::new("open", Operation::ChannelOpen(open));
    socket.send(Message::binary(request.encode_to_vec())).await?;
    while let Some(message) = socket.next().await {
        if let Message::Binary(bytes) = message?
            && let Some(Data { bytes }) = Delivery::decode(bytes)?.payload
        {
            lock(tally).count(form, &bytes)?;
        }
    }
    bail!("the gateway closed a connection")
}

impl Tally {
    fn count(&mut self, form: Form, data: &[u8]) -> Result<()> {
        let timestamps = match form {
            Form::Plain => &[timestamp(data).context("a payload has no timestamp")?][..],
            Form::Batched => {
                let of_its_size = self.batches.entry(data.len()).or_default();
                let known = of_its_size.iter().position(|(bytes, _)| bytes == data);
                if known.is_none() {
                    of_its_size.push((Bytes::copy_from_slice(data), unpack(data)?));
                }
                &of_its_size[known.unwrap_or(of_its_size.len() - 1)].1
            }
        };
        let now = now_millis();
        self.delays.extend(timestamps.iter().map(|timestamp| (now - timestamp) as u32));
        Ok(())
    }
}

/// The second field of a position, which parsing all the JSON would take longer to find.
fn timestamp(json: &[u8]) -> Option<i64> {
    let field = json.split(|&byte| byte == b',').nth(1)?.strip_prefix(b"\"timestamp\":")?;
    str::from_utf8(field).ok()?.parse().ok()
}

fn unpack(gzip: &[u8]) -> Result<Vec<i64>> {
    #[derive(Deserialize)]
    struct Batch {
        fields: Vec<String>,
        rows: Vec<Vec<serde_json::Value>>,
    }
    let mut json = Vec::new();
    GzDecoder::new(gzip).read_to_end(&mut json)?;
    let Batch { fields, rows } = serde_json::from_slice(&json)?;
    let column = fields.iter().position(|name| name == "timestamp");
    let timestamps = rows.iter().map(|row| row.get(column?)?.as_i64());
    timestamps.collect::<Option<_>>().context("a row has no timestamp")
}
