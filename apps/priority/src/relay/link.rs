//! One client's two sockets: opens the broker's, and moves bytes between them and the session.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bytes::BytesMut;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, split};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::timeout;

use super::Relay;
use super::dialect::{Dialect, Opening};
use super::frames::{DISCONNECT, Frame, fill};
use super::session::Session;
use rtd_mqtt::Marker;

/// For a client's CONNECT, for the broker's answer, and for last words to either.
const TIMEOUT: Duration = Duration::from_secs(10);
/// Fits the longest id, login and will together.
const MAX_CONNECT_BYTES: usize = 512 << 10;
/// Finds a client that vanished while the broker, which would notice, is not being read.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(300));

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// A connection, with what has been read from it and not yet used.
struct Peer<S = Box<dyn Stream>> {
    stream: S,
    input: BytesMut,
}

impl Peer {
    /// `None` if the stream ends first.
    async fn first_frame(&mut self) -> Result<Option<Frame>> {
        loop {
            let frame = Frame::take(&mut self.input, MAX_CONNECT_BYTES)?;
            if frame.is_some() || !fill(&mut self.stream, &mut self.input).await? {
                return Ok(frame);
            }
        }
    }
}

pub(super) async fn serve(relay: &Relay, socket: TcpStream) -> Result<()> {
    let marker = Marker::new(&socket, relay.marks_packets)?;
    SockRef::from(&socket).set_tcp_keepalive(&KEEPALIVE)?;
    let greeting = timeout(TIMEOUT, greet(relay, socket)).await.context("no CONNECT came")?;
    let (client, Some(connect)) = greeting? else { return Ok(()) };
    let opening = Opening::new(&connect)?;
    let opened = timeout(TIMEOUT, open(relay, opening, &connect)).await;
    let opened = opened.context("no answer").flatten();
    let opened = opened.with_context(|| format!("broker {}", relay.broker));
    *relay.problem() = opened.as_ref().err().map(|error| format!("{error:#}"));
    let (broker, opening, Some(answer)) = opened? else { return Ok(()) };

    let mut session = Session::new(Arc::clone(&relay.policy), &opening);
    session.hear_broker(answer, Instant::now())?;
    let limit = relay.policy.limits.relay_max_packet_bytes;
    Pumps { session: watch::Sender::new(session), marker, limit }.run(client, broker).await
}

async fn greet(relay: &Relay, socket: TcpStream) -> Result<(Peer, Option<Frame>)> {
    let stream: Box<dyn Stream> = match &relay.acceptor {
        Some(acceptor) => Box::new(acceptor.accept(socket).await?),
        None => Box::new(socket),
    };
    let mut client = Peer { stream, input: BytesMut::new() };
    let connect = client.first_frame().await?;
    Ok((client, connect))
}

/// Returns the broker's first packet too, unless it hung up on this client.
async fn open(
    relay: &Relay,
    opening: Opening,
    connect: &Frame,
) -> Result<(Peer, Opening, Option<Frame>)> {
    let mut broker = dial(relay, &opening).await?;
    let answer = broker.first_frame().await;
    let is_usable = matches!(&answer, Ok(Some(answer)) if opening.is_translatable(answer));
    if opening.dialect != Dialect::Upgraded || is_usable {
        return Ok((broker, opening, answer?));
    }
    tracing::info!("the broker does not take a client as MQTT 5, so its own window applies");
    // If the broker did accept, this keeps it from publishing the client's will.
    let _ = broker.stream.write_all(&[DISCONNECT << 4, 0]).await;
    while let Ok(true) = fill(&mut broker.stream, &mut BytesMut::new()).await {}
    let opening = Opening::unchanged(connect)?;
    let mut broker = dial(relay, &opening).await?;
    let answer = broker.first_frame().await?;
    Ok((broker, opening, answer))
}

async fn dial(relay: &Relay, opening: &Opening) -> Result<Peer> {
    let host = relay.broker.host.as_str();
    let socket = TcpStream::connect((host, relay.broker.port())).await?;
    socket.set_nodelay(true)?;
    SockRef::from(&socket).set_tcp_keepalive(&KEEPALIVE)?;
    let mut stream: Box<dyn Stream> = match &relay.connector {
        Some(connector) => Box::new(connector.connect(host, socket).await?),
        None => Box::new(socket),
    };
    stream.write_all(&opening.connect.0).await?;
    Ok(Peer { stream, input: BytesMut::new() })
}

/// Four loops around one session, so that neither direction can hold up the other.
struct Pumps {
    session: watch::Sender<Session>,
    marker: Marker,
    limit: usize,
}

impl Pumps {
    async fn run(&self, client: Peer, broker: Peer) -> Result<()> {
        let (client_in, mut client_out) = split(client.stream);
        let (broker_in, mut broker_out) = split(broker.stream);
        let client = Peer { stream: client_in, input: client.input };
        let broker = Peer { stream: broker_in, input: broker.input };
        let (client_gone, broker_gone) = (watch::Sender::new(false), watch::Sender::new(false));

        // Once a side has gone, the other is given what it had sent, and then a clean end.
        let hearing_client = async {
            let heard = self.hear(client, Session::can_hear_client, Session::hear_client).await;
            let _ = timeout(TIMEOUT, self.until(|session| !session.is_withholding())).await;
            client_gone.send_replace(true);
            heard.context("from the client")
        };
        let hearing_broker = async {
            let hear = |session: &mut Session, frame| session.hear_broker(frame, Instant::now());
            let heard = self.hear(broker, Session::can_hear_broker, hear).await;
            broker_gone.send_replace(true);
            heard.context("from the broker")
        };
        let telling_broker = async {
            while self.has_more(Session::has_for_broker, &client_gone).await {
                broker_out.write_all(&self.change(Session::take_for_broker)).await?;
            }
            broker_out.shutdown().await
        };
        let telling_client = async {
            while self.has_more(Session::has_for_client, &broker_gone).await {
                // The choice is made only now, so that it takes in all that came meanwhile.
                self.marker.drained().await?;
                let (bytes, lane) = self.change(|it| it.take_for_client(Instant::now()))?;
                lane.map(|lane| self.marker.mark(lane)).transpose()?;
                client_out.write_all(&bytes).await?;
            }
            anyhow::Ok(client_out.shutdown().await?)
        };
        // A failed write is left for that side's reader to find, after the packets before it.
        let (mut from_client, mut from_broker) = (Ok(()), Ok(()));
        let mut loops = FuturesUnordered::from_iter([
            hearing_client.map(|heard| from_client = heard).boxed(),
            hearing_broker.map(|heard| from_broker = heard).boxed(),
            telling_broker.map(drop).boxed(),
            telling_client.map(drop).boxed(),
        ]);
        loops.next().await;
        let _ = timeout(TIMEOUT, loops.count()).await;
        from_client.and(from_broker)
    }

    /// Feeds the session from one side, until that ends.
    async fn hear(
        &self,
        mut peer: Peer<impl AsyncRead + Unpin>,
        can_hear: fn(&Session) -> bool,
        hear: impl Fn(&mut Session, Frame) -> Result<()>,
    ) -> Result<()> {
        loop {
            self.change(|session| {
                while let Some(frame) = Frame::take(&mut peer.input, self.limit)? {
                    hear(session, frame)?;
                }
                anyhow::Ok(())
            })?;
            // Without a turn for the writers, a burst would overflow even a fast client's queue.
            tokio::task::yield_now().await;
            self.until(can_hear).await;
            if !fill(&mut peer.stream, &mut peer.input).await? {
                return Ok(());
            }
        }
    }

    /// Waits for something to write. Returns `false` if there is none and its source is `gone`.
    async fn has_more(&self, has: fn(&Session) -> bool, gone: &watch::Sender<bool>) -> bool {
        tokio::select! { () = self.until(has) => true, () = raised(gone) => has(&self.session.borrow()) }
    }

    async fn until(&self, holds: fn(&Session) -> bool) {
        let _ = self.session.subscribe().wait_for(holds).await;
    }

    fn change<T>(&self, change: impl FnOnce(&mut Session) -> T) -> T {
        let mut result = None;
        self.session.send_modify(|session| result = Some(change(session)));
        result.expect("the change has been made")
    }
}

async fn raised(flag: &watch::Sender<bool>) {
    let _ = flag.subscribe().wait_for(|is_raised| *is_raised).await;
}
