//! The fleet analytics of `rtd-stream` on Kafka, against a plain batch over its enriched records.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use h3o::{LatLng, Resolution};
use rtd_e2e::{Pipeline, Process, wait_until};
use rtd_model::{BusPositionSpeed, CellSpeed, RouteSpeed, VehicleState, topics};

/// Metres, seconds, samples and vehicles.
type Sums = (f64, f64, i64, i64);
/// By group and window start.
type Windows = BTreeMap<(String, i64), Sums>;

fn batch(
    records: &[BusPositionSpeed],
    group: impl Fn(&BusPositionSpeed) -> Option<String>,
) -> Windows {
    let (mut windows, mut seen) = (Windows::new(), BTreeSet::new());
    for record in records {
        if let (Some(group), Some(meters), Some(seconds)) =
            (group(record), record.meters, record.seconds)
        {
            let key = (group, record.timestamp / 300_000 * 300_000);
            let is_new = i64::from(seen.insert((key.clone(), &record.id)));
            let sums = windows.entry(key).or_default();
            *sums = (sums.0 + meters, sums.1 + seconds, sums.2 + 1, sums.3 + is_new);
        }
    }
    windows
}

fn assert_equal(found: Vec<((String, i64), Sums)>, expected: &Windows) {
    assert_eq!(found.len(), expected.len());
    for ((key, found), (expected_key, expected)) in Windows::from_iter(found).iter().zip(expected) {
        assert_eq!(
            (key, found.1, found.2, found.3),
            (expected_key, expected.1, expected.2, expected.3)
        );
        // Each sample is rounded to a micrometre.
        assert!(
            (found.0 - expected.0).abs() <= 1e-6 * found.2 as f64,
            "{key:?}: {found:?} is not {expected:?}"
        );
    }
}

/// Runs the job over the pipeline's positions, and returns how many cell and route windows agree.
fn check(pipeline: &Pipeline) -> Result<(usize, usize)> {
    let mut job = Process::spawn(pipeline.command("rtd-stream")?.env("IDLE_TIMEOUT", "2s"))?;
    pipeline.wait_for(&mut job)?;
    let topic = |name| topics::beside(name, &pipeline.enriched);
    let enriched = pipeline.committed_values::<BusPositionSpeed>(&pipeline.enriched)?;
    let by_cell = batch(&enriched, |record| {
        Some(
            LatLng::new(record.location.lat, record.location.lon)
                .ok()?
                .to_cell(Resolution::Nine)
                .to_string(),
        )
    });
    let by_route = batch(&enriched, |record| {
        Some(format!("{} {:?}", record.route_id.as_ref()?, record.direction_id))
    });

    let (mut cells, mut routes) = (Vec::<CellSpeed>::new(), Vec::<RouteSpeed>::new());
    wait_until("the windows have closed", || {
        job.ensure_running()?;
        cells = pipeline.committed_values(&topic(topics::CELL_SPEED))?;
        routes = pipeline.committed_values(&topic(topics::ROUTE_SPEED))?;
        Ok(cells.len() >= by_cell.len() && routes.len() >= by_route.len())
    })?;
    assert_equal(
        cells
            .into_iter()
            .map(|c| ((c.h3, c.timestamp), (c.meters, c.seconds, c.samples, c.vehicles)))
            .collect(),
        &by_cell,
    );
    let route = |r: RouteSpeed| {
        (
            (format!("{} {:?}", r.route_id, r.direction_id), r.timestamp),
            (r.meters, r.seconds, r.samples, r.vehicles),
        )
    };
    assert_equal(routes.into_iter().map(route).collect(), &by_route);

    let last: BTreeMap<_, _> =
        enriched.iter().map(|record| (record.id.clone(), record.timestamp)).collect();
    let in_topic = pipeline.committed_values::<VehicleState>(&topic(topics::VEHICLE_LATEST))?;
    assert_eq!(
        in_topic.into_iter().map(|state| (state.id, state.timestamp)).collect::<BTreeMap<_, _>>(),
        last
    );
    let page: serde_json::Value = serde_json::from_str(&job.get("/vehicles")?.1)?;
    let listed: Vec<VehicleState> = serde_json::from_value(page["vehicles"].clone())?;
    assert!(listed.iter().map(|state| (&state.id, &state.timestamp)).eq(&last));
    let (status, one) = job.get(&format!("/vehicles/{}", listed[0].id))?;
    assert_eq!(
        (status, serde_json::from_str::<VehicleState>(&one)?.timestamp),
        (200, listed[0].timestamp)
    );
    assert_eq!(job.get("/vehicles/unknown")?.0, 404);
    job.stop()?;
    Ok((by_cell.len(), by_route.len()))
}

#[test]
fn simulated_speeds_equal_a_batch_computation() -> Result<()> {
    const HOUR: i64 = 3_600_000;
    let pipeline = Pipeline::new("analytics")?;
    pipeline.create_topics()?;
    // From two hours ago, so that the last window has ended on the wall clock as well.
    let fleet = rtd_feed::Simulator::new(100, 1, std::time::Duration::from_secs(30));
    let mut encoder =
        rtd_feed::PositionEncoder::new(&pipeline.positions, &pipeline.servers.registry()?);
    let positions = fleet
        .snapshots(kstreams::now_millis() - 2 * HOUR)
        .take(60)
        .flat_map(|snapshot| snapshot.positions);
    let records = positions.map(|position| encoder.encode(&position, kstreams::now_millis()));
    pipeline.write_positions(&records.collect::<Result<Vec<_>, _>>()?)?;
    let (cells, routes) = check(&pipeline)?;
    assert!(cells > 1000 && routes > 100, "{cells} and {routes} windows");
    Ok(())
}

mod captures {
    use super::*;

    #[test]
    #[ignore = "reads SHARED_DATA"]
    fn real_speeds_equal_a_batch_computation() -> Result<()> {
        let pipeline = Pipeline::new("analytics-mbta")?;
        let source = rtd_e2e::capture("gtfs-rt/mbta/sequence-30s")?;
        Process::run(
            pipeline.command("rtd-feed")?.env("FEED_URL", source).env("POLL_INTERVAL", "0"),
        )?;
        let (cells, routes) = check(&pipeline)?;
        println!("{cells} cell windows and {routes} route windows agree");
        assert!(cells > 10_000 && routes > 1000);
        Ok(())
    }
}
