//! One archive, given in every way, leaves the same documents in OpenSearch.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rtd_e2e::{Pipeline, Process, Search, wait_until};
use rtd_feed::Simulator;
use rtd_model::{BusPositionFeed, RouteSpeed, topics};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const START: i64 = 1_700_000_000_000;
const PAGE: usize = 10_000;

/// A folder of snapshots, and the same files as two parts.
pub struct Archive(TempDir);

impl Archive {
    fn of(files: impl IntoIterator<Item = Vec<u8>>) -> Result<Self> {
        let (archive, files) = (Self(TempDir::new()?), Vec::from_iter(files));
        for (number, bytes) in files.iter().enumerate() {
            for part in ["whole", if number < files.len() * 3 / 7 { "first" } else { "second" }] {
                std::fs::create_dir_all(archive.part(part))?;
                std::fs::write(archive.part(part).join(format!("{number:04}")), bytes)?;
            }
        }
        Ok(archive)
    }

    /// 50 minutes of so few vehicles that a partition has none. After 10, one breaks down and
    /// another is switched off; after 45, none is left.
    fn simulated() -> Result<Self> {
        Self::simulated_from(1, START)
    }

    pub fn simulated_from(seed: u64, start: i64) -> Result<Self> {
        let fleet = Simulator::new(5, seed, Duration::from_secs(30));
        let mut place = None;
        Self::of(fleet.snapshots(start).take(100).enumerate().map(|(poll, mut snapshot)| {
            snapshot.positions.retain(|it| poll < 20 || (poll < 90 && it.id != "sim-2"));
            for it in snapshot.positions.iter_mut().filter(|it| poll >= 20 && it.id == "sim-1") {
                it.location = *place.get_or_insert(it.location);
            }
            let entities: Vec<_> = snapshot.positions.iter().map(entity).collect();
            let message = json!({"header": {"timestamp": snapshot.timestamp}, "entity": entities});
            message.to_string().into_bytes()
        }))
    }

    pub fn part(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }
}

pub fn entity(it: &BusPositionFeed) -> Value {
    json!({"vehicle": {
        "vehicle": {"id": it.id},
        "trip": {"trip_id": it.trip_id, "route_id": it.route_id, "direction_id": it.direction_id},
        "position": {"latitude": it.location.lat, "longitude": it.location.lon},
        "timestamp": it.timestamp,
    }})
}

/// The documents of each topic, by their id without the topic.
#[derive(PartialEq)]
pub struct Documents(pub [BTreeMap<String, Value>; 4]);

impl Documents {
    fn assert_same(&self, expected: &Self, how: &str) {
        for (found, expected) in self.0.iter().zip(&expected.0) {
            let difference = found.iter().zip(expected).find(|(a, b)| a != b);
            assert_eq!((found.len(), difference), (expected.len(), None), "{how}");
        }
    }

    fn assert_every_sample_is_in_a_window(&self) {
        let [positions, cells, routes, _] = &self.0;
        let samples = || positions.values().filter(|position| position["seconds"].is_number());
        let sum = |windows: &BTreeMap<_, Value>| {
            windows.values().filter_map(|window| window["samples"].as_u64()).sum::<u64>() as usize
        };
        let on_routes = samples().filter(|position| position["routeId"].is_string()).count();
        assert_eq!((sum(cells), sum(routes)), (samples().count(), on_routes));
    }

    fn alarms(&self) -> Vec<(&Value, &Value)> {
        let alarms = self.0[3].values().filter(|event| event["kind"] != "recovered");
        alarms.map(|event| (&event["id"], &event["kind"])).collect()
    }
}

pub struct Trial {
    pub pipeline: Pipeline,
    pub search: Search,
}

impl Trial {
    pub fn new() -> Result<Self> {
        let mut pipeline = Pipeline::new("replays")?;
        pipeline.partitions = 6;
        Ok(Self { search: Search::new(&pipeline.servers, &pipeline)?, pipeline })
    }

    pub fn rtd(&self, action: &str) -> Result<Command> {
        let mut command = self.search.command(&self.pipeline, "rtd")?;
        command.arg(action).env("NO_LIVE", "true");
        Ok(command)
    }

    fn on_kafka(&self, folder: &Path) -> Result<Command> {
        let mut command = self.rtd("run")?;
        command.env("FEED_URL", folder).env("POLL_INTERVAL", "0");
        Ok(command)
    }

    pub fn embedded(&self, folder: &Path) -> Result<Command> {
        let mut command = self.on_kafka(folder)?;
        command.env_remove("BOOTSTRAP_SERVERS");
        Ok(command)
    }

    pub fn documents(&self) -> Result<Documents> {
        let beside = |name| topics::beside(name, &self.pipeline.enriched);
        Ok(Documents([
            self.read(&self.pipeline.enriched)?,
            self.read(&beside(topics::CELL_SPEED))?,
            self.read(&beside(topics::ROUTE_SPEED))?,
            self.read(&beside(topics::VEHICLE_EVENTS))?,
        ]))
    }

    fn read(&self, topic: &str) -> Result<BTreeMap<String, Value>> {
        let mut documents = BTreeMap::new();
        let mut request = json!({"size": PAGE, "sort": "_id"});
        loop {
            let reply = self.search.search(&format!("{topic}-2*"), &request)?;
            let hits = reply["hits"]["hits"].as_array().context("no hits")?;
            for hit in hits {
                let id = hit["_id"].as_str().and_then(|id| id.strip_prefix(topic));
                let earlier = documents.insert(id.context("no id")?.into(), hit["_source"].clone());
                ensure!(earlier.is_none(), "{} is in two indices", hit["_id"]);
            }
            match hits.get(PAGE - 1) {
                Some(last) => request["search_after"] = last["sort"].clone(),
                None => return Ok(documents),
            }
        }
    }
}

/// One plain embedded replay.
fn reference(archive: &Archive) -> Result<(Trial, Documents)> {
    let trial = Trial::new()?;
    Process::run(trial.embedded(&archive.part("whole"))?.env_remove("STATE_DIR"))?;
    let documents = trial.documents()?;
    documents.assert_every_sample_is_in_a_window();
    Ok((trial, documents))
}

/// How long a replay stands still, and the `IDLE_TIMEOUT` that this must outlast.
#[derive(Clone, Copy)]
struct Pause(Duration, Option<&'static str>);

const SHORT_PAUSE: Pause = Pause(Duration::from_secs(3), Some("1s"));

const TIME_TO_SWAP: Duration = Duration::from_secs(5);

/// The whole archive, with one file that cannot be read until the pause is over.
fn replay_with_a_pause(
    archive: &Archive,
    Pause(length, idle_timeout): Pause,
    command: impl Fn(&Path) -> Result<Command>,
) -> Result<()> {
    let (folder, files) = (TempDir::new()?, files(&archive.part("whole"))?);
    let slow = folder.path().join(format!("{:04}", files.len() / 2));
    for (number, bytes) in files.iter().enumerate() {
        std::fs::write(folder.path().join(format!("{number:04}")), bytes)?;
    }
    let pipe = folder.path().join(".pipe");
    Process::run(Command::new("mkfifo").arg(&pipe))?;
    // Each file is read to put it in order and again at its turn. In between it becomes the pipe.
    let interval = format!("{}ms", TIME_TO_SWAP.as_millis() as usize / (files.len() / 2));
    let setting = idle_timeout.map(|timeout| ("IDLE_TIMEOUT", timeout));
    let mut run =
        Process::spawn(command(folder.path())?.envs(setting).env("POLL_INTERVAL", interval))?;
    wait_until("the replay has begun", || Ok(run.metric("rtd_feed_published_total")? > 0.0))?;
    std::fs::rename(pipe, &slow)?;
    wait_until("the job has caught up with the pause", || {
        let published = run.metric("rtd_feed_published_total")?;
        let polls = run.metric(r#"rtd_feed_polls_total{outcome="ok"}"#)? as usize;
        Ok(polls == files.len() / 2 && run.metric("rtd_stream_reports_total")? == published)
    })?;
    std::thread::sleep(length);
    std::fs::write(slow, &files[files.len() / 2])?;
    run.succeed()
}

fn files(folder: &Path) -> Result<Vec<Vec<u8>>> {
    let paths = std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<Result<Vec<_>>>()?;
    paths.sort();
    paths.iter().map(|path| Ok(std::fs::read(path)?)).collect()
}

fn check_embedded(archive: &Archive, pause: Pause) -> Result<Documents> {
    let (twice, expected) = reference(archive)?;
    Process::run(twice.embedded(&archive.part("whole"))?.env_remove("STATE_DIR"))?;
    twice.documents()?.assert_same(&expected, "twice");

    let paused = Trial::new()?;
    replay_with_a_pause(archive, pause, |folder| paused.embedded(folder))?;
    paused.documents()?.assert_same(&expected, "with a pause");

    let chunked = Trial::new()?;
    for part in ["first", "second"] {
        Process::run(&mut chunked.embedded(&archive.part(part))?)?;
        chunked.documents()?.assert_every_sample_is_in_a_window();
    }
    chunked.documents()?.assert_same(&expected, "in two chunks");
    Ok(expected)
}

fn check_on_kafka(archive: &Archive, pause: Pause) -> Result<()> {
    let (_, expected) = reference(archive)?;
    let trial = Trial::new()?;
    replay_with_a_pause(archive, pause, |folder| trial.on_kafka(folder))?;
    trial.documents()?.assert_same(&expected, "with a pause");

    let mut again = Process::spawn(&mut trial.on_kafka(&archive.part("whole"))?)?;
    assert!(!again.wait()?.success() && again.log()?.contains("rtd backfill"), "{}", again.log()?);
    trial.documents()?.assert_same(&expected, "twice");
    let routes = topics::beside(topics::ROUTE_SPEED, &trial.pipeline.enriched);
    assert_eq!(trial.pipeline.committed_values::<RouteSpeed>(&routes)?.len(), expected.0[2].len());

    let chunked = Trial::new()?;
    for part in ["first", "second"] {
        Process::run(&mut chunked.on_kafka(&archive.part(part))?)?;
        chunked.documents()?.assert_every_sample_is_in_a_window();
    }
    chunked.documents()?.assert_same(&expected, "in two chunks");

    let Trial { pipeline, .. } = &chunked;
    let written = pipeline.committed_records(&pipeline.enriched)?.len();
    Process::run(chunked.rtd("reset")?.arg("--yes"))?;
    let nothing = pipeline.path("empty.json");
    std::fs::write(&nothing, r#"{"header": {}}"#)?;
    Process::run(&mut chunked.on_kafka(&nothing)?)?;
    assert_eq!(pipeline.committed_records(&pipeline.enriched)?.len(), 2 * written);
    chunked.documents()?.assert_same(&expected, "after a reset");
    Ok(())
}

#[test]
fn embedded_a_pause_two_chunks_and_a_second_replay_change_no_document() -> Result<()> {
    let documents = check_embedded(&Archive::simulated()?, SHORT_PAUSE)?;
    assert_eq!(json!(documents.alarms()), json!([["sim-1", "stuck"], ["sim-2", "silent"]]));
    Ok(())
}

#[test]
fn on_kafka_a_pause_two_chunks_a_second_replay_and_a_reset_change_no_document() -> Result<()> {
    check_on_kafka(&Archive::simulated()?, SHORT_PAUSE)
}

#[test]
fn a_backfill_can_be_split_and_repeated_beside_a_live_job() -> Result<()> {
    let archive = Archive::simulated()?;
    let (_, expected) = reference(&archive)?;
    let trial = Trial::new()?;
    // The same state folder, application id and vehicle ids.
    let mut live = trial.pipeline.command("rtd")?;
    live.args(["run", "--simulate", "--simulate-vehicles=5", "--poll-interval=1s", "--no-live"]);
    let mut live = Process::spawn(&mut live)?;
    wait_until("the live job runs", || Ok(live.get("/health")?.0 == 200))?;

    for parts in [&["first", "second"][..], &["second"], &["first"], &["whole"]] {
        for part in parts {
            Process::run(trial.rtd("backfill")?.arg(archive.part(part)))?;
        }
        let found = trial.documents()?;
        found.assert_same(&expected, &format!("after {parts:?}"));
    }
    assert_eq!(live.get("/health")?.0, 200);
    live.stop()?;
    let Trial { pipeline, .. } = &trial;
    let positions = pipeline.committed_values::<BusPositionFeed>(&pipeline.enriched)?;
    assert!(!positions.is_empty() && positions.iter().all(|it| it.timestamp > START + 86_400_000));
    Ok(())
}

mod captures {
    use super::*;

    const PAUSE_AT_DEFAULTS: Pause = Pause(Duration::from_secs(120), None);

    fn denver() -> Result<Archive> {
        Archive::of(files(&rtd_e2e::capture("gtfs-rt/rtd-denver/sequence-30s")?)?)
    }

    #[test]
    #[ignore = "reads SHARED_DATA"]
    fn embedded_denver_has_few_alarms_and_the_same_documents_in_every_way() -> Result<()> {
        let documents = check_embedded(&denver()?, PAUSE_AT_DEFAULTS)?;
        let (alarms, counts) = (documents.alarms(), documents.0.each_ref().map(BTreeMap::len));
        let silent = alarms.iter().filter(|(_, kind)| *kind == "silent").count();
        println!("{} alarms, {silent} of them silent; {counts:?} documents", alarms.len());
        assert!((1..=120).contains(&alarms.len()));
        Ok(())
    }

    #[test]
    #[ignore = "reads SHARED_DATA"]
    fn on_kafka_denver_has_the_same_documents_in_every_way() -> Result<()> {
        check_on_kafka(&denver()?, PAUSE_AT_DEFAULTS)
    }

    #[test]
    #[ignore = "reads SHARED_DATA"]
    fn the_open_windows_of_a_released_state_folder_are_completed() -> Result<()> {
        const SNAPSHOTS_IN_STATE: usize = 40;
        let boston = files(&rtd_e2e::capture("gtfs-rt/mbta/sequence-30s")?)?;
        let (_, expected) = reference(&Archive::of(boston[..50].to_vec())?)?;

        let (trial, rest) = (Trial::new()?, Archive::of(boston[SNAPSHOTS_IN_STATE..50].to_vec())?);
        let state = rtd_e2e::capture("released/0d70208/embedded-state.tar.gz")?;
        Process::run(Command::new("tar").arg("-xzf").arg(state).current_dir(rest.0.path()))?;
        let mut command = trial.embedded(&rest.part("whole"))?;
        command.env("STATE_DIR", rest.0.path()).env_remove("APPLICATION_ID");
        Process::run(command.env("FORGET_AFTER", "87600h"))?;

        let found = trial.documents()?;
        for topic in [1, 2] {
            let start = |window: &Value| window["timestamp"].as_i64();
            let first_open = found.0[topic].values().map(start).min().context("no windows")?;
            let mut expected = expected.0[topic].clone();
            expected.retain(|_, window| start(window) >= first_open);
            let starts = BTreeSet::from_iter(expected.values().map(start));
            // The ten new snapshots span five minutes.
            assert!(starts.len() >= 4 && found.0[topic] == expected, "{starts:?}");
        }
        Ok(())
    }
}
