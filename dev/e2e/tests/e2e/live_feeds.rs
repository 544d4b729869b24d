//! `rtd run` on a feed that goes on, embedded and on Kafka.

use anyhow::Result;
use rtd_e2e::{Pipeline, Process, Search, wait_until};
use rtd_model::topics;
use serde_json::{Value, json};

/// In seconds, the start of a window.
const START: i64 = 1_700_000_100;
const DEGREES_PER_MILE: f64 = 1.0 / 69.09;

/// A run that polls a file, which the test replaces.
struct Run {
    process: Process,
    search: Search,
    pipeline: Pipeline,
}

impl Run {
    fn start(is_embedded: bool) -> Result<Self> {
        let pipeline = Pipeline::new("live-feeds")?;
        let search = Search::new(&pipeline.servers, &pipeline)?;
        std::fs::write(pipeline.path("feed"), r#"{"header": {}}"#)?;
        let mut command = search.command(&pipeline, "rtd")?;
        command.args(["run", "--no-live", "--poll-interval=50ms"]);
        command.env("FEED_URL", pipeline.path("feed"));
        if is_embedded {
            command.env_remove("BOOTSTRAP_SERVERS");
        }
        let mut process = Process::spawn(&mut command)?;
        wait_until("the run is healthy", || Ok(process.get("/health")?.0 == 200))?;
        Ok(Self { process, search, pipeline })
    }

    /// Shows a snapshot until it has been polled. Each of its vehicles has gone `miles` north.
    fn show(&mut self, second: i64, vehicles: usize, miles: f64) -> Result<()> {
        let entity = |id: usize| {
            json!({"vehicle": {
                "vehicle": {"id": id.to_string()},
                "trip": {"route_id": "15"},
                "position": {"latitude": 39.0 + miles * DEGREES_PER_MILE, "longitude": -105},
                "timestamp": START + second,
            }})
        };
        let entities = Value::from_iter((0..vehicles).map(entity));
        let message = json!({"header": {"timestamp": START + second}, "entity": entities});
        std::fs::write(self.pipeline.path("next"), message.to_string())?;
        std::fs::rename(self.pipeline.path("next"), self.pipeline.path("feed"))?;
        let mut polls = || self.process.metric("rtd_feed_polls_total");
        // One may have been under way.
        let enough = polls()? + 2.0;
        wait_until("the snapshot has been polled", || Ok(polls()? >= enough))
    }

    fn await_failing_health(&mut self, cause: &str) -> Result<()> {
        wait_until("health names the cause", || {
            let (status, body) = self.process.get("/health")?;
            Ok(status == 503 && body.contains(cause))
        })?;
        self.process.wait_for_log(cause)?;
        self.process.stop()
    }
}

#[test]
fn a_night_without_vehicles_closes_the_evenings_windows() -> Result<()> {
    for is_embedded in [true, false] {
        let mut run = Run::start(is_embedded)?;
        run.show(0, 2, 0.0)?;
        run.show(30, 2, 0.1)?;
        [450, 900].into_iter().try_for_each(|second| run.show(second, 0, 0.0))?;
        let routes = topics::beside(topics::ROUTE_SPEED, &run.pipeline.enriched);
        wait_until("the window is indexed", || {
            Ok(run.search.count_where(&routes, json!({"term": {"samples": 2}}))? == 1)
        })?;
        run.process.stop()?;
    }
    Ok(())
}

#[test]
fn a_clock_that_is_set_back_fails_health_with_the_cause() -> Result<()> {
    for is_embedded in [true, false] {
        let mut run = Run::start(is_embedded)?;
        [3600, 0].into_iter().try_for_each(|second| run.show(second, 5, 0.0))?;
        run.await_failing_health("clock has gone back")?;
    }
    Ok(())
}

#[test]
fn a_fleet_that_is_too_fast_fails_health_with_the_setting() -> Result<()> {
    for is_embedded in [true, false] {
        let mut run = Run::start(is_embedded)?;
        run.show(0, 5, 0.0)?;
        run.show(60, 5, 3.1)?;
        run.await_failing_health("MAX_SPEED_MPH")?;
    }
    Ok(())
}
