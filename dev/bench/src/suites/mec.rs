//! BSMs at a fixed rate through Kafka and `mec-sink` to two brokers, beside a bare MQTT publisher.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use rand::{RngExt, SeedableRng};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rtd_e2e::{Depositor, Mosquitto, Subscriber, wait_until};
use rumqttc::{Client, MqttOptions, NetworkOptions, PublishOptions};
use serde::Serialize;
use serde_json::json;

use super::Report;
use crate::options::MecOptions;
use crate::statistics::percentile;
use crate::usage::Usage;

const WARM_UP_SECONDS: u32 = 5;
/// The size of a real BSM with a full path history.
const PAYLOAD_BYTES: usize = 188;
const TOPIC: &str = "v1/g32/9/x/j/q/c/b/y/20";

/// Over both brokers, after the warm-up.
#[derive(Serialize)]
struct Delays {
    offered_per_second: f64,
    missing: usize,
    p50_ms: f64,
    p99_ms: f64,
    max_ms: f64,
}

#[derive(Serialize)]
struct Figures {
    mec_sink: Delays,
    bare_publisher: Delays,
    /// These three include the warm-up.
    stale: f64,
    peak_memory_mb: f64,
    cpu_micros_per_bsm: f64,
}

pub fn run(options: &MecOptions) -> Result<Report> {
    let mut brokers = [Mosquitto::start()?, Mosquitto::start()?];
    let subscribers = [brokers[0].subscribe("#")?, brokers[1].subscribe("#")?];
    eprintln!("mec: running the bare publisher");
    let bare_publisher = run_bare(options, &brokers, &subscribers)?;

    eprintln!("mec: running mec-sink");
    let mut depositor = Depositor::new("bench-mec", &["BSM_MQTT"])?;
    let mut sink =
        depositor.add_broker("NMI", &brokers[0]).add_broker("AV", &brokers[1]).start_healthy()?;
    let sent = produce(options, &depositor)?;
    let outcomes = "mec_deposit_mqtt_outcome_total";
    wait_until("every BSM has ended", || Ok(sink.metric(outcomes)? >= 2.0 * sent.len() as f64))?;
    let mut successes = [0; 2];
    for (count, name) in successes.iter_mut().zip(["nmi", "av"]) {
        let series =
            format!(r#"mec_deposit_mqtt_publish_total{{broker="{name}",outcome="success""#);
        *count = sink.metric(&series)? as usize;
    }
    let usage = Usage::of(&sink)?;
    let figures = Figures {
        mec_sink: delays(options, &sent, &subscribers, successes)?,
        bare_publisher,
        stale: sink.metric("mec_deposit_etx_mqtt_stale_total")?,
        peak_memory_mb: usage.peak_mb(),
        cpu_micros_per_bsm: usage.cpu_seconds * 1e6 / sent.len() as f64,
    };
    sink.stop()?;
    brokers.iter_mut().try_for_each(|broker| broker.process.stop())?;
    Ok(Report {
        text: figures.to_string(),
        figures: [("mec".into(), json!(figures))].into_iter().collect(),
    })
}

/// Calls `send` with each payload when it is due. Returns when each was handed over.
fn pace(options: &MecOptions, mut send: impl FnMut(Vec<u8>) -> Result<()>) -> Result<Vec<Instant>> {
    let (started, mut sent) = (Instant::now(), Vec::new());
    for number in 0..options.bsm_rate * (WARM_UP_SECONDS + options.bsm_seconds) {
        let due = started + Duration::from_secs(number.into()) / options.bsm_rate;
        if Instant::now() < due {
            std::thread::sleep(Duration::from_millis(1).max(due - Instant::now()));
        }
        sent.push(Instant::now());
        send(payload(number))?;
    }
    Ok(sent)
}

/// Its number, then bytes that follow from it and do not compress.
fn payload(number: u32) -> Vec<u8> {
    let mut bytes = vec![0; PAYLOAD_BYTES];
    let mut state = number;
    for word in bytes.chunks_exact_mut(4) {
        word.copy_from_slice(&state.to_be_bytes());
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
    }
    bytes
}

fn run_bare(
    options: &MecOptions,
    brokers: &[Mosquitto; 2],
    subscribers: &[Subscriber; 2],
) -> Result<Delays> {
    let mut clients = Vec::new();
    for broker in brokers {
        let mut settings = MqttOptions::new("bare", ("127.0.0.1", broker.port));
        settings.set_max_request_batch(100);
        let (client, mut connection) = Client::builder(settings).capacity(10_000).try_build()?;
        let mut network = NetworkOptions::new();
        network.set_tcp_nodelay(true);
        connection.eventloop.set_network_options(network);
        std::thread::spawn(move || connection.iter().take_while(Result::is_ok).count());
        clients.push(client);
    }
    let sent = pace(options, |payload| {
        let publish = |client: &Client| {
            client.publish(TOPIC, payload.clone(), PublishOptions::at_most_once())
        };
        Ok(clients.iter().try_for_each(publish)?)
    })?;
    delays(options, &sent, subscribers, [sent.len(); 2])
}

fn produce(options: &MecOptions, depositor: &Depositor) -> Result<Vec<Instant>> {
    let mut config = depositor.pipeline.servers.connection()?.client_config();
    config.set("compression.type", "lz4").set("linger.ms", "2").set("acks", "1");
    let producer: ThreadedProducer<DefaultProducerContext> = config.create()?;
    let topic = depositor.topic("BSM_MQTT");
    producer.client().fetch_metadata(Some(&topic), Duration::from_secs(60))?;
    let bodies: Vec<_> = (0..1000).map(body).collect();
    let mut bodies = bodies.iter().cycle();
    let sent = pace(options, |payload| {
        let (asn1, now) = (hex::encode_upper(payload), jiff::Timestamp::now());
        let body = bodies.next().context("no vehicles")?;
        let json = format!(r#"{{"metadata":{{"odeReceivedAt":"{now}","asn1":"{asn1}",{body}"#);
        producer
            .send(BaseRecord::<(), _>::to(&topic).payload(&json))
            .map_err(|(error, _)| anyhow!(error))
    })?;
    producer.flush(Duration::from_secs(60))?;
    Ok(sent)
}

/// The rest of one vehicle's record, about as long and as deeply nested as the ODE's.
fn body(vehicle: u64) -> String {
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(vehicle);
    let mut number = || random.random_range(0..5000);
    let crumb = |_| json!({"latOffset": number(), "lonOffset": number(), "elevationOffset": number(), "timeOffset": number()});
    let crumbs: Vec<_> = (0..15).map(crumb).collect();
    let mut fields = |count| -> serde_json::Map<_, _> {
        (0..count).map(|n| (format!("describedField{n}"), json!(number()))).collect()
    };
    let (metadata, mut core) = (json!(fields(30)).to_string(), fields(30));
    core.insert("lat".into(), json!(395_000_000 + number() * 1000));
    core.insert("long".into(), json!(-1_052_000_000 + number() * 1000));
    let part_two = json!([{"partII-Value": {"VehicleSafetyExtensions": {"pathHistory": {"crumbData": crumbs}}}}]);
    let data = json!({"messageId": 20, "value": {"BasicSafetyMessage": {"coreData": core, "partII": part_two}}});
    format!(r#"{},"payload":{{"data":{data}}}}}"#, &metadata[1..])
}

/// Waits for `expected` messages at each subscriber, and checks their bytes and order.
fn delays(
    options: &MecOptions,
    sent: &[Instant],
    subscribers: &[Subscriber; 2],
    expected: [usize; 2],
) -> Result<Delays> {
    let warm_up = (options.bsm_rate * WARM_UP_SECONDS) as usize;
    let mut millis = Vec::new();
    for (subscriber, count) in subscribers.iter().zip(expected) {
        let mut previous = None;
        for message in subscriber.take(count)? {
            let number = u32::from_be_bytes(*message.payload.first_chunk().context("no number")?);
            ensure!(message.payload == payload(number), "BSM {number} was changed");
            ensure!(previous.replace(number) < Some(number), "BSM {number} came out of order");
            if number as usize >= warm_up {
                millis.push((message.at - sent[number as usize]).as_secs_f64() * 1000.0);
            }
        }
    }
    ensure!(!millis.is_empty(), "nothing arrived");
    millis.sort_by(f64::total_cmp);
    let measured = &sent[warm_up..];
    Ok(Delays {
        offered_per_second: measured.len() as f64
            / (measured[measured.len() - 1] - measured[0]).as_secs_f64(),
        missing: 2 * measured.len() - millis.len(),
        p50_ms: percentile(&millis, 50),
        p99_ms: percentile(&millis, 99),
        max_ms: percentile(&millis, 100),
    })
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { mec_sink, bare_publisher, stale, peak_memory_mb, cpu_micros_per_bsm } = self;
        writeln!(f, "BSMs to two Mosquitto brokers.\n")?;
        writeln!(f, "| {:<20} | Kafka and mec-sink | Bare publisher | Ratio |", "")?;
        writeln!(f, "|{:-<22}|{:->20}|{:->16}|{:->7}|", "", ":", ":", ":")?;
        let mut row = |name: &str, digits: usize, figure: fn(&Delays) -> f64| {
            let (ours, bare) = (figure(mec_sink), figure(bare_publisher));
            let ratio = if bare > 0.0 { format!("{:.1}", ours / bare) } else { String::new() };
            writeln!(f, "| {name:<20} | {ours:>18.digits$} | {bare:>14.digits$} | {ratio:>5} |")
        };
        row("BSMs per second", 0, |run| run.offered_per_second)?;
        row("Deliveries missing", 0, |run| run.missing as f64)?;
        row("Delay, p50 (ms)", 2, |run| run.p50_ms)?;
        row("Delay, p99 (ms)", 2, |run| run.p99_ms)?;
        row("Delay, longest (ms)", 2, |run| run.max_ms)?;
        writeln!(
            f,
            "\nmec-sink: {stale} stale, {peak_memory_mb:.0} MB at the peak, {cpu_micros_per_bsm:.0} µs of CPU a BSM."
        )
    }
}
