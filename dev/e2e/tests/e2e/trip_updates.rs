//! The TripUpdates feed before an independent validator, and the departures beside it.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use prost::Message;
use rtd_e2e::{Pipeline, Process, binary, root, wait_until};
use rtd_feed::Simulator;
use rtd_service::http::client_builder;
use serde_json::Value;
use tempfile::TempDir;

const VEHICLES: u32 = 100;

/// Of a `FeedMessage`, what the test itself needs.
#[derive(prost::Message)]
struct Outline {
    #[prost(message, required, tag = "1")]
    header: Header,
    #[prost(bytes = "vec", repeated, tag = "2")]
    entities: Vec<Vec<u8>>,
}

#[derive(prost::Message)]
struct Header {
    #[prost(uint64, tag = "3")]
    timestamp: u64,
}

/// A running gateway, with the messages that it has served.
struct Map {
    process: Process,
    url: String,
    messages: Vec<Vec<u8>>,
}

impl Map {
    fn start(command: &mut Command) -> Result<Self> {
        let mut process = Process::spawn(command)?;
        let log = process.wait_for_log("the map is at ")?;
        let url = log.split("the map is at ").nth(1).and_then(|rest| rest.lines().next());
        Ok(Self {
            url: url.context("the log names no address")?.into(),
            process,
            messages: Vec::new(),
        })
    }

    fn get(&mut self, path: &str) -> Result<(u16, Vec<u8>)> {
        self.process.ensure_running()?;
        let client = client_builder(Duration::from_secs(60), None)?.build()?;
        let response = client.get(format!("{}{path}", self.url)).send()?;
        Ok((response.status().as_u16(), response.bytes()?.into()))
    }

    fn json(&mut self, path: &str) -> Result<Value> {
        let mut answer = (503, Vec::new());
        wait_until(&format!("{path} is ready"), || {
            answer = self.get(path)?;
            Ok(answer.0 != 503)
        })?;
        ensure!(answer.0 == 200, "{path}: {}", String::from_utf8_lossy(&answer.1));
        Ok(serde_json::from_slice(&answer.1)?)
    }

    /// Keeps each new message until there is one with trips and `is_enough` says so.
    fn collect(
        &mut self,
        query: &str,
        is_enough: impl Fn(&mut Self) -> Result<bool>,
    ) -> Result<()> {
        wait_until("enough TripUpdates have been served", || {
            std::thread::sleep(Duration::from_millis(500));
            let (status, message) = self.get(&format!("gtfs-rt/trip-updates.pb{query}"))?;
            let has_trips = || Outline::decode(&*message).map(|it| !it.entities.is_empty());
            if status == 200
                && (!self.messages.is_empty() || has_trips()?)
                && self.messages.last() != Some(&message)
            {
                self.messages.push(message);
            }
            Ok(!self.messages.is_empty() && is_enough(self)?)
        })
    }

    /// The validator reads them in order, and so also checks each against the one before.
    fn validate(&self, timetable: &Path) -> Result<()> {
        let (messages, out) = (TempDir::new()?, TempDir::new()?);
        for (number, message) in self.messages.iter().enumerate() {
            let mut file = File::create(messages.path().join(format!("{number:04}.pb")))?;
            file.write_all(message)?;
            // The validator takes that for the present.
            file.set_modified(
                UNIX_EPOCH + Duration::from_secs(Outline::decode(&**message)?.header.timestamp),
            )?;
        }
        let mut validator = Command::new(root().join("x"));
        validator.args(["python", "-m", "gtfs_rt_validator.cli", "--sort", "name", "-gtfs"]);
        Process::run(
            validator.arg(timetable).arg("-rt").arg(messages.path()).arg("--out").arg(out.path()),
        )?;
        let report: Value =
            serde_json::from_slice(&std::fs::read(out.path().join("report.json"))?)?;
        assert_eq!(report["summary"]["messagesValidated"], self.messages.len());
        let notices = report["notices"].as_array().context("the report has no notices")?;
        println!(
            "{} messages, with {:?}",
            self.messages.len(),
            Vec::from_iter(notices.iter().map(|it| &it["code"]))
        );
        let errors: Vec<_> =
            notices.iter().filter(|notice| notice["severity"] == "ERROR").collect();
        assert!(errors.is_empty(), "{errors:#?}");
        Ok(())
    }

    fn validate_simulated(&self, interval: Duration) -> Result<()> {
        let zip = Simulator::new(VEHICLES as usize, 1, interval).timetable();
        let file = tempfile::Builder::new().suffix(".zip").tempfile()?;
        std::fs::write(&file, zip.context("the fleet has no timetable")?)?;
        self.validate(file.path())
    }

    /// Some vehicle's next stop lists it as predicted, among departures that have no vehicle yet.
    fn check_departures(&mut self) -> Result<()> {
        wait_until("a vehicle is among its next stop's departures", || {
            for trace in self.json("map/traces")?.as_array().context("no traces")? {
                let id = trace[0].as_str().context("no id")?;
                let vehicle = self.json(&format!("api/vehicle?id={id}"))?;
                let Some([_, call, _, ..]) = vehicle["nextStops"].as_array().map(Vec::as_slice)
                else {
                    continue;
                };
                let stop = call["stopId"].as_str().context("no stop")?;
                let answer =
                    self.json(&format!("api/departures?stop={stop}&minutes=1440&limit=200"))?;
                let rows = answer["departures"].as_array().context("no departures")?;
                assert!(rows.is_sorted_by_key(|row| row["time"].as_i64()));
                assert!(
                    rows.iter()
                        .any(|row| row["vehicleId"].is_null() && row["time"] == row["scheduled"])
                );
                return Ok(rows
                    .iter()
                    .any(|row| row["vehicleId"] == id && row["predicted"] == call["departure"]));
            }
            Ok(false)
        })
    }
}

/// It is left running, since predictions come after a repartition and may still be on their way.
fn job_past_its_input(pipeline: &Pipeline) -> Result<Process> {
    let mut job = Process::spawn(&mut pipeline.command("rtd-stream")?)?;
    pipeline.wait_for(&mut job)?;
    Ok(job)
}

#[test]
fn an_embedded_run_serves_valid_trip_updates() -> Result<()> {
    let mut run = binary("rtd")?;
    run.args(["run", "--simulate"]).env("SIMULATE_VEHICLES", VEHICLES.to_string());
    let mut map = Map::start(run.env("POLL_INTERVAL", "2s"))?;
    map.collect("", |map| Ok(map.messages.len() >= 3))?;
    map.check_departures()?;
    map.process.stop()?;
    map.validate_simulated(Duration::from_secs(2))
}

#[test]
fn a_gateway_that_starts_late_on_kafka_serves_valid_trip_updates() -> Result<()> {
    let pipeline = Pipeline::new("trip-updates")?;
    Process::run(&mut pipeline.simulated_feed(VEHICLES, 20)?)?;
    let _job = job_past_its_input(&pipeline)?;
    let mut map = Map::start(&mut pipeline.command("rtd-live")?)?;
    map.collect("", |_| Ok(true))?;
    map.check_departures()?;
    wait_until("the segments are restored", || {
        Ok(map.json("api/segments")?["segments"][0]["samples"].is_u64())
    })?;
    map.process.stop()?;
    map.validate_simulated(Duration::from_secs(30))
}

mod captures {
    use super::*;

    /// A simulated feed beside the replay keeps the run going after that has ended.
    fn replay(agency: &str) -> Result<()> {
        let (source, folder) = (rtd_e2e::capture(&format!("scheduled/{agency}"))?, TempDir::new()?);
        let (positions, timetable) = (source.join("positions"), source.join("gtfs.zip"));
        let feeds = format!(
            "[[feed]]\nname = 'agency'\nurl = {positions:?}\ngtfs_url = {timetable:?}\npoll_interval = '20ms'\n\
             [[feed]]\nname = 'other'\nsimulate = true\nsimulate_vehicles = 10\n"
        );
        let file = folder.path().join("feeds.toml");
        std::fs::write(&file, feeds)?;
        let mut map = Map::start(binary("rtd")?.arg("run").env("FEEDS_FILE", file))?;
        map.collect("?feed=agency", |map| Ok(map.json("api/feeds")?[0]["state"] == "ended"))?;
        assert_eq!(map.get("gtfs-rt/trip-updates.pb")?.0, 400);
        map.process.stop()?;
        map.validate(&timetable)
    }

    #[test]
    #[ignore = "needs SHARED_DATA"]
    fn an_old_recording_on_kafka_ends_with_its_results() -> Result<()> {
        let (source, pipeline) = (rtd_e2e::capture("scheduled/kingston")?, Pipeline::new("ended")?);
        let mut feed = pipeline.command("rtd-feed")?;
        feed.env("FEED_URL", source.join("positions")).env("GTFS_URL", source.join("gtfs.zip"));
        Process::run(feed.env("POLL_INTERVAL", "0").env("FEED_NAME", "kingston"))?;
        let _job = job_past_its_input(&pipeline)?;
        let mut map = Map::start(&mut pipeline.command("rtd-live")?)?;
        map.collect("", |map| Ok(map.json("api/feeds")?[0]["state"] == "ended"))?;
        wait_until("the segments are restored", || {
            Ok(map.json("api/segments")?["segments"][100]["samples"].is_u64())
        })?;
        map.process.stop()?;
        map.validate(&source.join("gtfs.zip"))
    }

    #[test]
    #[ignore = "needs SHARED_DATA"]
    fn real_agencies_get_valid_trip_updates() -> Result<()> {
        ["kingston", "wmata", "rtd-rail", "capmetro"]
            .into_iter()
            .try_for_each(|it| replay(it).context(it))
    }
}
