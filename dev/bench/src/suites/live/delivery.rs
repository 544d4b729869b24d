//! How long a position takes from Kafka's producer to each of many clients.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kstreams::kafka::Writer;
use kstreams::serdes::{Avro, Serde};
use kstreams::{RawRecord, now_millis};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rtd_e2e::{Pipeline, Process, wait_until};
use rtd_feed::Simulator;
use rtd_model::{BusPositionSpeed, Match};
use serde::Serialize;
use serde_json::json;

use super::VEHICLES;
use super::clients::{Clients, Form};
use crate::statistics::percentile;
use crate::usage::Usage;

const REPORT_INTERVAL: Duration = Duration::from_secs(30);

/// Polls that bring every report at once. Their delays are pooled.
const POLLS: usize = 3;
const BETWEEN_POLLS: Duration = Duration::from_secs(1);

#[derive(Serialize)]
pub struct Figures {
    clients: usize,
    vehicles: usize,
    forms: Vec<OfForm>,
}

#[derive(Serialize)]
struct OfForm {
    form: Form,
    seconds_to_current_state: f64,
    spread: Round,
    all_at_once: Round,
    /// Since the gateway's start, so the later form's includes the earlier's.
    peak_memory_mb: f64,
}

/// Reports of every vehicle, delivered to every client.
#[derive(Serialize)]
struct Round {
    deliveries: usize,
    p50_millis: u32,
    p99_millis: u32,
    max_millis: u32,
    /// For one report of every vehicle.
    gateway_cpu_seconds: f64,
}

struct Run {
    gateway: Process,
    fleet: Vec<BusPositionSpeed>,
    writer: Writer,
    serde: Avro<BusPositionSpeed>,
    pipeline: Pipeline,
}

pub fn measure(count: usize) -> Result<Figures> {
    rlimit::increase_nofile_limit(count as u64 + 1024)?;
    let mut run = Run::start(count)?;
    let log = run.gateway.wait_for_log("the map is following")?;
    let address = log.split("the map is at http").nth(1).and_then(|rest| rest.lines().next());
    let url = format!("ws{}mirrorcache", address.context("the log names no address")?);
    run.report_fleet(Duration::ZERO)?;
    wait_until("the gateway has the fleet", || {
        Ok(run.gateway.metric("rtd_live_vehicles")? == VEHICLES as f64)
    })?;

    let forms = [Form::Batched, Form::Plain].map(|form| run.measure(&url, count, form));
    let forms = forms.into_iter().collect::<Result<_>>()?;
    run.gateway.stop()?;
    Ok(Figures { clients: count, vehicles: VEHICLES, forms })
}

impl Run {
    fn start(clients: usize) -> Result<Self> {
        let pipeline = Pipeline::new("bench-live")?;
        pipeline.create_topics()?;
        let mut command = pipeline.command("rtd-live")?;
        Ok(Self {
            gateway: Process::spawn(
                command.env("LIVE_MAX_CONNECTIONS", (2 * clients).min(u16::MAX.into()).to_string()),
            )?,
            fleet: fleet()?,
            writer: Writer::new(&pipeline.servers.connection()?)?,
            serde: Avro::new(&pipeline.servers.registry()?),
            pipeline,
        })
    }

    fn measure(&mut self, url: &str, count: usize, form: Form) -> Result<OfForm> {
        eprintln!(
            "live: {count} clients connect, then reports come spread out and at once: {}",
            form.name()
        );
        let started = Instant::now();
        let clients = Clients::connect(url, count, form, None)?;
        await_deliveries(&clients, count * VEHICLES)?;
        Ok(OfForm {
            form,
            seconds_to_current_state: started.elapsed().as_secs_f64(),
            spread: self.round(&clients, count, REPORT_INTERVAL, 1)?,
            all_at_once: self.round(&clients, count, Duration::ZERO, POLLS)?,
            peak_memory_mb: Usage::of(&self.gateway)?.peak_mb(),
        })
    }

    fn round(
        &mut self,
        clients: &Clients,
        count: usize,
        period: Duration,
        polls: usize,
    ) -> Result<Round> {
        let (cpu_before, mut delays) = (Usage::of(&self.gateway)?.cpu_seconds, Vec::new());
        for _ in 0..polls {
            std::thread::sleep(BETWEEN_POLLS);
            self.report_fleet(period)?;
            delays.extend(await_deliveries(clients, count * VEHICLES)?);
        }
        let gateway_cpu_seconds =
            (Usage::of(&self.gateway)?.cpu_seconds - cpu_before) / polls as f64;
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

/// Simulated vehicles with what a timetable adds, and with numbers that differ as real ones do, so
/// that payloads have their real size, also when compressed.
fn fleet() -> Result<Vec<BusPositionSpeed>> {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    // A few have no fix.
    let snapshot = Simulator::new(VEHICLES * 2, 1, REPORT_INTERVAL).snapshot_at(now_millis());
    let enriched = snapshot.positions.iter().take(VEHICLES).map(|position| {
        let (meters, seconds) =
            (random.random_range(0.0..500.0), f64::from(random.random_range(20..40)));
        let mut fields = json!(position);
        fields["h3"] = json!("8c268cd8d171dff");
        let route = position.route_id.as_deref().unwrap_or_default();
        Ok(BusPositionSpeed {
            miles_per_hour: Some(rtd_model::miles_per_hour(meters, seconds)),
            meters: Some(meters),
            seconds: Some(seconds),
            matching: Some(Match::Matched),
            along_meters: Some(random.random_range(0.0..20_000.0)),
            delay_seconds: Some(random.random_range(-120.0..600.0)),
            next_stop_id: Some(random.random_range(10_000..35_000).to_string()),
            route_name: Some(route.into()),
            headsign: Some(format!("{route} to Union Station")),
            service_date: Some("2026-10-05".into()),
            layover: Some(false),
            ..serde_json::from_value(fields)?
        })
    });
    enriched.collect()
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { clients, vehicles, forms } = self;
        writeln!(f, "{clients} clients, each following all of {vehicles} vehicles.")?;
        writeln!(
            f,
            "Batched clients open rtd/batches, as the map does. Plain ones open rtd/fleet."
        )?;
        for OfForm { form, seconds_to_current_state: seconds, peak_memory_mb, .. } in forms {
            write!(f, "{}: all had current state in {seconds:.1} s; ", form.name())?;
            writeln!(f, "peak memory of the gateway {peak_memory_mb:.0} MB.")?;
        }
        writeln!(
            f,
            "\n| Clients | Reports          | Deliveries | p50 (ms) | p99 (ms) | Max (ms) | CPU (s) |"
        )?;
        writeln!(
            f,
            "|---------|------------------|-----------:|---------:|---------:|---------:|--------:|"
        )?;
        for OfForm { form, spread, all_at_once, .. } in forms {
            for (name, round) in [("Spread over 30 s", spread), ("All at once", all_at_once)] {
                let Round { deliveries, p50_millis, p99_millis, max_millis, .. } = round;
                let delays = format!("{p50_millis:>8} | {p99_millis:>8} | {max_millis:>8}");
                let (form, cpu) = (form.name(), round.gateway_cpu_seconds);
                writeln!(
                    f,
                    "| {form:<7} | {name:<16} | {deliveries:>10} | {delays} | {cpu:>7.1} |"
                )?;
            }
        }
        Ok(())
    }
}
