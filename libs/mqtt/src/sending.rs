//! Feeds a connection from the outbox and tracks its confirmations.
//!
//! Each connection gets a new client, so the client never replays anything by itself: what is
//! sent again is the outbox's decision.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rumqttc::{
    AsyncClient, Event, EventLoop, NetworkOptions, Outgoing, Packet, PublishNoticeError,
    PublishOptions, QoS,
};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::marker::Marker;
use crate::outbox::{Job, Outbox};
use crate::proof::Proof;
use crate::publisher::Shared;
use crate::{
    Endpoint, Lane, Link, Message, Outcome, PublisherOptions, Session, next_message, stay_connected,
};

const KEEP_ALIVE_SECONDS: u16 = 30;
/// For connecting, for a greeting, and for a write to a broker that has stopped reading.
const TIMEOUT: Duration = Duration::from_secs(10);
/// How often deadlines are checked while a message waits.
const TICK: Duration = Duration::from_millis(50);

struct InFlight<M> {
    confirmation: Pin<Box<dyn Future<Output = Result<(), PublishNoticeError>>>>,
    completes: Option<Job<M>>,
}

/// How far the client has got with the publishes that it was given.
#[derive(Default)]
struct Wire {
    marker: Arc<OnceLock<Marker>>,
    written: watch::Sender<u64>,
}

impl Wire {
    fn suits(&self, lane: Lane) -> bool {
        self.marker.get().is_none_or(|marker| marker.suits(lane))
    }

    /// Changes the mark once `given` publishes have left with the old one.
    async fn mark(&self, lane: Option<Lane>, given: u64) -> Result<(), String> {
        let Some((lane, marker)) = lane.zip(self.marker.get()) else {
            return std::future::pending().await;
        };
        self.written.subscribe().wait_for(|written| *written >= given).await.map_err(text)?;
        marker.drained().await.and_then(|()| marker.mark(lane)).map_err(text)
    }
}

/// Runs until the publisher is stopped.
pub(crate) async fn maintain<M: Message>(shared: &Shared<M>, link: &mut impl Link) {
    if shared.stop_by.get().is_none() {
        stay_connected(&Sending(shared), link).await;
    }
    shared.set_problem(Some("stopped".into()));
    shared.with_outbox(Outbox::close);
}

struct Sending<'a, M>(&'a Shared<M>);

impl<M: Message> Session for Sending<'_, M> {
    const LONGEST_RETRY: Duration = Duration::from_secs(5);
    const LASTING: Duration = Duration::from_secs(10);

    async fn run(
        &self,
        endpoint: &Endpoint,
        link: &mut impl Link,
        ready_at: &mut Option<Instant>,
    ) -> anyhow::Result<()> {
        connect_and_send(self.0, endpoint, link, ready_at).await.map_err(anyhow::Error::msg)
    }

    async fn recover(&self, problem: String, pause: Duration) -> bool {
        if self.0.set_problem(Some(problem.clone())) {
            tracing::warn!("broker {}: {problem}; trying again", self.0.options.name);
        }
        expiring(self.0, sleep(pause)).await;
        self.0.stop_by.get().is_none()
    }
}

/// One connection's whole life. `Ok` means that the publisher was stopped.
async fn connect_and_send<M: Message>(
    shared: &Shared<M>,
    endpoint: &Endpoint,
    link: &mut impl Link,
    ready_at: &mut Option<Instant>,
) -> Result<(), String> {
    let wire = Wire::default();
    let (client, mut events) = client(endpoint, &shared.options, &wire)?;
    let (mut in_flight, mut proof) = (VecDeque::new(), Proof::new());
    let ending = async {
        let opening = open(shared, endpoint, link, &client, &mut events);
        let Some(opened) = expiring(shared, opening).await else { return Ok(()) };
        opened?;
        *ready_at = Some(Instant::now());
        shared.with_outbox(|outbox| outbox.obstacle = Outcome::Backlog);
        shared.set_problem(None);
        tracing::info!("broker {}: connected to {}", shared.options.name, endpoint.url);
        // Polling the client is not safe to cancel, so it gets one future for good.
        let listening = async {
            loop {
                match events.poll().await {
                    // The client reports a publish after it has flushed it to the socket.
                    Ok(Event::Outgoing(Outgoing::Publish(_))) => {
                        wire.written.send_modify(|written| *written += 1);
                    }
                    Ok(Event::Incoming(Packet::Publish(message))) => {
                        link.accept_greeting(&message.payload);
                    }
                    Ok(_) => {}
                    Err(cause) => break text(cause),
                }
            }
        };
        tokio::pin!(listening);
        tokio::select! {
            biased;
            cause = &mut listening => return Err(cause),
            fed = feed(shared, &client, &wire, &mut in_flight, &mut proof) => fed?,
        }
        if client.try_disconnect_now().is_ok() {
            // The goodbye is a courtesy, so a broker that does not read it is not waited for.
            let _ = timeout(TICK, listening).await;
        }
        Ok(())
    }
    .await;

    // With the client gone, every confirmation resolves at once.
    drop((client, events, wire));
    let mut unconfirmed = Vec::new();
    let mut is_unbroken = true;
    for mut publish in in_flight {
        is_unbroken &= publish.confirmation.as_mut().await.is_ok();
        if is_unbroken {
            confirm(shared, publish, &mut proof);
        } else {
            unconfirmed.extend(publish.completes);
        }
    }
    proof.written.append(&mut unconfirmed);
    shared.with_outbox(|outbox| outbox.connection_lost(proof.written));
    ending
}

fn client(
    endpoint: &Endpoint,
    publisher: &PublisherOptions,
    wire: &Wire,
) -> Result<(AsyncClient, EventLoop), String> {
    let in_flight = publisher.in_flight.max(1);
    let mut options = endpoint.client_options().map_err(text)?;
    options.set_keep_alive(KEEP_ALIVE_SECONDS).set_inflight(in_flight);
    options.set_max_request_batch(in_flight.into());
    let (slot, marks_packets) = (Arc::clone(&wire.marker), publisher.marks_packets);
    options.set_socket_connector(move |host, network| {
        let slot = Arc::clone(&slot);
        async move {
            let stream = rumqttc::default_socket_connect(host, network).await?;
            let marker = Marker::new(&stream, marks_packets)?;
            slot.get_or_init(|| marker);
            Ok(stream)
        }
    });
    let builder = AsyncClient::builder(options).capacity(in_flight.into());
    let (client, mut events) = builder.try_build().map_err(text)?;
    let mut network = NetworkOptions::new();
    network.set_tcp_nodelay(true);
    network.set_connection_timeout(TIMEOUT.as_secs());
    events.set_network_options(network);
    Ok((client, events))
}

/// Connects, and waits for the greeting if one is required.
async fn open<M: Message>(
    shared: &Shared<M>,
    endpoint: &Endpoint,
    link: &mut impl Link,
    client: &AsyncClient,
    events: &mut EventLoop,
) -> Result<(), String> {
    events.poll().await.map_err(text)?;
    let Some(greeting) = &endpoint.greeting else { return Ok(()) };
    client.try_subscribe(greeting.topic.as_str(), QoS::AtMostOnce).map_err(text)?;
    if !greeting.is_required {
        return Ok(());
    }
    shared.with_outbox(|outbox| outbox.obstacle = Outcome::NoGreeting);
    let greeted = async {
        while !link.accept_greeting(&next_message(events).await.map_err(text)?.payload) {}
        Ok(())
    };
    timeout(TIMEOUT, greeted).await.map_err(|_| format!("nothing came on {}", greeting.topic))?
}

/// Keeps the window of publishes full, until the publisher is stopped.
async fn feed<M: Message>(
    shared: &Shared<M>,
    client: &AsyncClient,
    wire: &Wire,
    in_flight: &mut VecDeque<InFlight<M>>,
    proof: &mut Proof<M>,
) -> Result<(), String> {
    let window = usize::from(shared.options.in_flight.max(1));
    let mut given = 0;
    loop {
        let now = Instant::now();
        let mut to_mark = None;
        let (publishes, pause, unfinished) = shared.with_outbox(|outbox| {
            let room = window - in_flight.len();
            if room == 0 {
                outbox.obstacle = Outcome::Backlog;
                outbox.expire(now);
            }
            let next = || {
                if shared.options.marks_packets {
                    to_mark = outbox.next_lane(now).filter(|lane| !wire.suits(*lane));
                }
                if to_mark.is_some() { None } else { outbox.next(now) }
            };
            let publishes: Vec<_> = std::iter::from_fn(next).take(room).collect();
            (publishes, outbox.pause(now), outbox.unfinished())
        });
        given += publishes.len() as u64;
        for publish in publishes {
            let options = PublishOptions::new(shared.options.qos);
            let notice = client.try_publish_tracked(publish.topic, publish.payload, options);
            let confirmation = Box::pin(async {
                notice.map_err(|_| PublishNoticeError::Recv)?.wait_completion_async().await
            });
            in_flight.push_back(InFlight { confirmation, completes: publish.completes });
        }
        let is_idle = unfinished == 0 && in_flight.is_empty();
        if shared.stop_by.get().is_some_and(|deadline| is_idle || *deadline <= now) {
            return Ok(());
        }
        tokio::select! {
            biased;
            read = proof.next(client) => {
                let read = read?;
                shared.with_outbox(|outbox| read.into_iter().for_each(|job| outbox.confirm(job)));
            }
            confirmed = oldest(in_flight) => confirm(shared, confirmed?, proof),
            marked = wire.mark(to_mark, given) => marked?,
            () = shared.wake.notified() => {}
            () = sleep(pause.map_or(TICK, |pause| pause.min(TICK))), if !is_idle => {}
        }
    }
}

/// The oldest publish, once it is confirmed. One that failed stays, to be taken back.
async fn oldest<M>(in_flight: &mut VecDeque<InFlight<M>>) -> Result<InFlight<M>, String> {
    let Some(first) = in_flight.front_mut() else { return std::future::pending().await };
    if let Err(error) = first.confirmation.as_mut().await {
        let cause = format!("a publish failed: {error}");
        first.confirmation = Box::pin(std::future::ready(Err(error)));
        return Err(cause);
    }
    Ok(in_flight.pop_front().expect("it was there a moment ago"))
}

fn confirm<M: Message>(shared: &Shared<M>, publish: InFlight<M>, proof: &mut Proof<M>) {
    shared.published.fetch_add(1, Ordering::Relaxed);
    match publish.completes {
        // At QoS 0 it has only reached the socket, which a frozen broker's does too.
        Some(job) if job.message.is_kept() && shared.options.qos == QoS::AtMostOnce => {
            proof.written.push(job);
        }
        Some(job) => shared.with_outbox(|outbox| outbox.confirm(job)),
        None => {}
    }
}

/// Awaits `work` while dropping messages that expire. `None` if the publisher is stopped first.
async fn expiring<M: Message, T>(shared: &Shared<M>, work: impl Future<Output = T>) -> Option<T> {
    tokio::pin!(work);
    while shared.stop_by.get().is_none() {
        let is_waiting = shared.with_outbox(|outbox| outbox.unfinished() > 0);
        tokio::select! {
            result = &mut work => return Some(result),
            () = shared.wake.notified(), if !is_waiting => {}
            () = sleep(TICK), if is_waiting => {}
        }
        shared.with_outbox(|outbox| outbox.expire(Instant::now()));
    }
    None
}

fn text(error: impl std::fmt::Display) -> String {
    error.to_string()
}
