//! The live gateway: how long a position takes from Kafka's producer to each of many clients.

mod clients;

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kstreams::kafka::Writer;
use kstreams::serdes::{Avro, Serde};
use kstreams::{RawRecord, now_millis};
use rtd_e2e::{Pipeline, Process, wait_until};
use rtd_feed::Simulator;
use rtd_model::BusPositionSpeed;
use serde::Serialize;
use serde_json::json;

use super::Report;
use crate::options::Options;
use crate::statistics::percentile;
use crate::usage::Usage;
use clients::Clients;

const VEHICLES: usize = 3000;
const REPORT_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Serialize)]
struct Figures {
    clients: usize,
    vehicles: usize,
    seconds_to_current_state: f64,
    spread: Round,
    all_at_once: Round,
    peak_memory_mb: f64,
}

/// One report of every vehicle, delivered to every client.
#[derive(Serialize)]
struct Round {
    deliveries: usize,
    p50_millis: u32,
    p99_millis: u32,
    max_millis: u32,
    gateway_cpu_seconds: f64,
}

struct Run {
    gateway: Process,
    fleet: Vec<BusPositionSpeed>,
    writer: Writer,
    serde: Avro<BusPositionSpeed>,
    pipeline: Pipeline,
}

pub fn run(options: &Options) -> Result<Report> {
    let count = usize::from(options.live_clients);
    rlimit::increase_nofile_limit(count as u64 + 1024)?;
    let mut run = Run::start(count)?;
    let log = run.gateway.wait_for_log("the map is following")?;
    let address = log.split("the map is at http").nth(1).and_then(|rest| rest.lines().next());
    let url = format!("ws{}mirrorcache", address.context("the log names no address")?);
    run.report_fleet(Duration::ZERO)?;
    wait_until("the gateway has the fleet", || {
        Ok(run.gateway.metric("rtd_live_vehicles")? == VEHICLES as f64)
    })?;

    eprintln!("live: connecting {count} clients");
    let started = Instant::now();
    let clients = Clients::connect(&url, count)?;
    await_deliveries(&clients, count * VEHICLES)?;
    let seconds_to_current_state = started.elapsed().as_secs_f64();
    eprintln!("live: reports spread over {REPORT_INTERVAL:?}, then all at once");
    let spread = run.round(&clients, count, REPORT_INTERVAL)?;
    let all_at_once = run.round(&clients, count, Duration::ZERO)?;
    let peak_memory_mb = Usage::of(&run.gateway)?.peak_mb();
    drop(clients);
    run.gateway.stop()?;

    let figures = Figures {
        clients: count,
        vehicles: VEHICLES,
        seconds_to_current_state,
        spread,
        all_at_once,
        peak_memory_mb,
    };
    let figures_by_suite = serde_json::Map::from_iter([("live".into(), json!(figures))]);
    Ok(Report { text: figures.to_string(), figures: figures_by_suite })
}

impl Run {
    fn start(clients: usize) -> Result<Self> {
        let pipeline = Pipeline::new("bench-live")?;
        pipeline.create_topics()?;
        let mut command = pipeline.command("rtd-live")?;
        Ok(Self {
            gateway: Process::spawn(command.env("LIVE_MAX_CONNECTIONS", clients.to_string()))?,
            fleet: fleet()?,
            writer: Writer::new(&pipeline.servers.connection()?)?,
            serde: Avro::new(&pipeline.servers.registry()?),
            pipeline,
        })
    }

    fn round(&mut self, clients: &Clients, count: usize, period: Duration) -> Result<Round> {
        let cpu_before = Usage::of(&self.gateway)?.cpu_seconds;
        self.report_fleet(period)?;
        let mut delays = await_deliveries(clients, count * VEHICLES)?;
        let gateway_cpu_seconds = Usage::of(&self.gateway)?.cpu_seconds - cpu_before;
        delays.sort_unstable();
        Ok(Round {
            deliveries: delays.len(),
            p50_millis: percentile(&delays, 50),
            p99_millis: percentile(&delays, 99),
            max_millis: percentile(&delays, 100),
            gateway_cpu_seconds,
        })
    }

    /// Each report is dated when it was due, so a stall here counts against the delay too.
    fn report_fleet(&mut self, period: Duration) -> Result<()> {
        let (topic, start) = (&self.pipeline.enriched, now_millis());
        for (number, position) in self.fleet.iter_mut().enumerate() {
            let due = start + (period.as_millis() as usize * number / VEHICLES) as i64;
            if due > now_millis() {
                self.writer.flush()?;
                std::thread::sleep(Duration::from_millis((due - now_millis()).max(0) as u64));
            }
            position.timestamp = due;
            position.location.lat += 0.002;
            let value = self.serde.encode_value(topic, position)?;
            self.writer.send(&RawRecord::new(topic, position.id.as_str(), value, due))?;
        }
        Ok(self.writer.flush()?)
    }
}

fn await_deliveries(clients: &Clients, expected: usize) -> Result<Vec<u32>> {
    wait_until("every client has every report", || Ok(clients.deliveries()? >= expected))?;
    let delays = clients.take_delays();
    ensure!(delays.len() == expected, "{} deliveries, not {expected}", delays.len());
    Ok(delays)
}

/// Simulated vehicles with every field filled in, so that payloads have their real size.
fn fleet() -> Result<Vec<BusPositionSpeed>> {
    // A few have no fix.
    let snapshot = Simulator::new(VEHICLES * 2, 1, REPORT_INTERVAL).snapshot_at(now_millis());
    let enriched = snapshot.positions.iter().take(VEHICLES).map(|position| {
        let (meters, seconds) = (200.0 * std::f64::consts::SQRT_2, REPORT_INTERVAL.as_secs_f64());
        let mut fields = json!(position);
        fields["h3"] = json!("8c268cd8d171dff");
        Ok(BusPositionSpeed {
            miles_per_hour: Some(rtd_model::miles_per_hour(meters, seconds)),
            meters: Some(meters),
            seconds: Some(seconds),
            ..serde_json::from_value(fields)?
        })
    });
    enriched.collect()
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { clients, vehicles, seconds_to_current_state: seconds, peak_memory_mb, .. } =
            self;
        writeln!(f, "{clients} clients, each following all of {vehicles} vehicles.")?;
        writeln!(f, "All connected and had current state in {seconds:.1} s.")?;
        writeln!(f, "Peak memory of the gateway: {peak_memory_mb:.0} MB.\n")?;
        writeln!(
            f,
            "| Reports          | Deliveries | p50 (ms) | p99 (ms) | Max (ms) | CPU (s) |"
        )?;
        writeln!(
            f,
            "|------------------|-----------:|---------:|---------:|---------:|--------:|"
        )?;
        for (name, round) in
            [("Spread over 30 s", &self.spread), ("All at once", &self.all_at_once)]
        {
            let Round { deliveries, p50_millis, p99_millis, max_millis, .. } = round;
            let delays = format!("{p50_millis:>8} | {p99_millis:>8} | {max_millis:>8}");
            let cpu = round.gateway_cpu_seconds;
            writeln!(f, "| {name:<16} | {deliveries:>10} | {delays} | {cpu:>7.1} |")?;
        }
        Ok(())
    }
}
