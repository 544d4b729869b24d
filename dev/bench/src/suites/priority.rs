//! Two throttled subscribers of one Mosquitto, one of them behind the relay, each offered twice
//! what it can take.

use std::fmt::Write;
use std::io::ErrorKind;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use rtd_e2e::{Mosquitto, Relay, SlowSubscriber, Version};
use rumqttc::{Client, MqttOptions, NetworkOptions, PublishOptions, QoS};
use serde::Serialize;
use serde_json::json;

use super::Report;
use crate::statistics::percentile;
use crate::usage::Usage;

const TAKEN_PER_SECOND: u32 = 500;
const OFFERED_PER_SECOND: u32 = 2 * TAKEN_PER_SECOND;
const OFFERED: u32 = 8 * OFFERED_PER_SECOND;
/// One message in this many is FLASH, and the rest are ROUTINE.
const FLASH_EVERY: u32 = 10;
const PAYLOAD_BYTES: usize = 1000;
/// Mosquitto's default.
const BROKER_QUEUE: &str = "max_queued_messages 1000\n";
/// After this long without a message, the rest count as lost.
const SILENCE: Duration = Duration::from_secs(2);

type Variables = &'static [(&'static str, &'static str)];

/// The relay's settings are its defaults, except at QoS 2 and where its queue is to overflow.
const CASES: [(Version, QoS, Variables); 5] = [
    (Version::V311, QoS::AtMostOnce, &[]),
    (Version::V311, QoS::AtLeastOnce, &[]),
    (Version::V5, QoS::AtLeastOnce, &[]),
    (Version::V5, QoS::ExactlyOnce, &[("RELAY_ACK_AT_ONCE", "true")]),
    (Version::V5, QoS::AtMostOnce, &[("RELAY_QUEUE_MESSAGES", "1000")]),
];

#[derive(Serialize)]
struct Delivery {
    flash_p50_ms: f64,
    flash_p99_ms: f64,
    flash_lost: usize,
    routine_lost: usize,
}

#[derive(Serialize)]
struct Case {
    name: String,
    relay: Delivery,
    mosquitto: Delivery,
    flash_p99_ratio: f64,
    relay_peak_memory_mib: f64,
}

pub fn run() -> Result<Report> {
    let cases = CASES.into_iter().map(run_case).collect::<Result<Vec<_>>>()?;
    let mut text = format!(
        "## Topic priorities\n\n{OFFERED} messages at {OFFERED_PER_SECOND} a second, one in \
         {FLASH_EVERY} FLASH, to subscribers that take {TAKEN_PER_SECOND} a second. Each pair is \
         through the relay / Mosquitto alone.\n\n\
         | Case | FLASH p50 (ms) | FLASH p99 (ms) | p99 ratio | FLASH lost | ROUTINE lost | Relay memory (MiB) |\n\
         |---|--:|--:|--:|--:|--:|--:|\n"
    );
    for Case { name, relay, mosquitto, flash_p99_ratio, relay_peak_memory_mib } in &cases {
        let pair = |figure: fn(&Delivery) -> f64| {
            format!("{:.0} / {:.0}", figure(relay), figure(mosquitto))
        };
        writeln!(
            text,
            "| {name} | {} | {} | {flash_p99_ratio:.3} | {} | {} | {relay_peak_memory_mib:.0} |",
            pair(|it| it.flash_p50_ms),
            pair(|it| it.flash_p99_ms),
            pair(|it| it.flash_lost as f64),
            pair(|it| it.routine_lost as f64),
        )?;
    }
    let worst = cases.iter().map(|case| case.flash_p99_ratio).fold(0.0, f64::max);
    let lost: usize = cases.iter().map(|case| case.relay.flash_lost).sum();
    let figures = [
        ("priority_flash_p99_vs_mosquitto", json!(worst)),
        ("priority_flash_lost", json!(lost)),
        ("priority", json!(cases)),
    ];
    Ok(Report { text, figures: figures.into_iter().map(|(name, it)| (name.into(), it)).collect() })
}

fn run_case((version, qos, variables): (Version, QoS, Variables)) -> Result<Case> {
    let mut name =
        format!("MQTT {}, QoS {}", if version == Version::V5 { "5" } else { "3.1.1" }, qos as u8);
    name.extend(variables.iter().map(|(variable, value)| format!(", {variable}={value}")));
    eprintln!("priority: {name}");
    let mut broker = Mosquitto::with_configuration(|_| BROKER_QUEUE.into())?;
    let mut relay = Relay::start(&broker.url(), variables)?;
    let subscribe =
        |address, id| SlowSubscriber::connect(address, version, id)?.subscribe("#", qos);
    let relayed = subscribe(relay.address, "relayed")?;
    let direct = subscribe(([127, 0, 0, 1], broker.port).into(), "direct")?;

    let start = Instant::now() + Duration::from_millis(200);
    let (through_relay, mosquitto) = std::thread::scope(|scope| {
        let takers = [relayed, direct].map(|it| scope.spawn(move || take(it, start)));
        let _publisher = offer(broker.port, qos, start)?;
        let [one, other] = takers.map(|it| it.join().map_err(|_| anyhow!("a subscriber panicked")));
        anyhow::Ok((one??, other??))
    })?;
    let relay_peak_memory_mib = Usage::of(&relay.process)?.peak_mib;
    relay.process.stop()?;
    broker.process.stop()?;
    Ok(Case {
        name,
        flash_p99_ratio: through_relay.flash_p99_ms / mosquitto.flash_p99_ms,
        relay: through_relay,
        mosquitto,
        relay_peak_memory_mib,
    })
}

fn due(start: Instant, number: u32) -> Instant {
    start + Duration::from_secs(1) * number / OFFERED_PER_SECOND
}

fn sleep_until(time: Instant) {
    std::thread::sleep(time.saturating_duration_since(Instant::now()));
}

/// Returns the client, which must be kept until it has sent everything.
fn offer(port: u16, qos: QoS, start: Instant) -> Result<Client> {
    let mut options = MqttOptions::new("publisher", ("127.0.0.1", port));
    // Mosquitto takes no more unfinished QoS 2 exchanges than 20.
    options.set_inflight(10);
    let (client, mut connection) =
        Client::builder(options).capacity(OFFERED as usize).try_build()?;
    let mut network = NetworkOptions::new();
    network.set_tcp_nodelay(true);
    connection.eventloop.set_network_options(network);
    std::thread::spawn(move || connection.iter().take_while(Result::is_ok).count());
    for number in 0..OFFERED {
        sleep_until(due(start, number));
        let topic = if number.is_multiple_of(FLASH_EVERY) { "flash/a" } else { "routine/a" };
        let payload = format!("{number:0PAYLOAD_BYTES$}").into_bytes();
        client.publish(topic, payload, PublishOptions::new(qos))?;
    }
    Ok(client)
}

/// Fails if a message comes twice or out of its topic's order.
fn take(mut subscriber: SlowSubscriber, start: Instant) -> Result<Delivery> {
    subscriber.stream.set_read_timeout(Some(SILENCE))?;
    let (mut flash, mut routine, mut delays) = (Vec::new(), Vec::new(), Vec::new());
    for turn in 0..OFFERED {
        sleep_until(start + Duration::from_secs(1) * turn / TAKEN_PER_SECOND);
        let payload = match subscriber.take() {
            Ok((_, payload)) => payload,
            Err(error)
                if error.downcast_ref().map(std::io::Error::kind)
                    == Some(ErrorKind::WouldBlock) =>
            {
                break;
            }
            Err(error) => return Err(error),
        };
        let number: u32 = std::str::from_utf8(&payload)?.parse()?;
        if number.is_multiple_of(FLASH_EVERY) {
            delays.push(due(start, number).elapsed().as_secs_f64() * 1000.0);
            flash.push(number);
        } else {
            routine.push(number);
        }
    }
    let is_ordered = |numbers: &[u32]| numbers.is_sorted_by(|one, next| one < next);
    ensure!(is_ordered(&flash) && is_ordered(&routine), "a message came twice or out of order");
    ensure!(!delays.is_empty(), "no FLASH message came");
    delays.sort_by(f64::total_cmp);
    let offered_flash = OFFERED.div_ceil(FLASH_EVERY) as usize;
    Ok(Delivery {
        flash_p50_ms: percentile(&delays, 50),
        flash_p99_ms: percentile(&delays, 99),
        flash_lost: offered_flash - flash.len(),
        routine_lost: OFFERED as usize - offered_flash - routine.len(),
    })
}
