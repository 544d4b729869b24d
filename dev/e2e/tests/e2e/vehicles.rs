//! `/vehicles` on two instances of `rtd-stream`.

use anyhow::{Context, Result};
use kstreams::RawRecord;
use rtd_e2e::{Pipeline, Process, wait_until};
use serde_json::Value;

const FLEET: usize = 40;

fn get(job: &mut Process, path: &str) -> Result<(u16, Value)> {
    let (status, body) = job.get(path)?;
    Ok((status, serde_json::from_str(&body).context(body)?))
}

fn ids(page: &Value) -> Vec<String> {
    let vehicles = page["vehicles"].as_array().into_iter().flatten();
    vehicles.filter_map(|vehicle| Some(vehicle["id"].as_str()?.to_owned())).collect()
}

#[test]
fn either_instance_answers_for_the_whole_fleet_or_says_that_it_cannot() -> Result<()> {
    let pipeline = Pipeline::new("vehicles")?;
    pipeline.create_topics()?;
    let fleet = rtd_feed::Simulator::new(FLEET, 1, std::time::Duration::from_secs(30));
    let (now, registry) = (kstreams::now_millis(), pipeline.servers.registry()?);
    let mut encoder = rtd_feed::PositionEncoder::new(&pipeline.positions, &registry);
    let positions = fleet.snapshot_at(now).positions;
    // Another producer's keys put every other vehicle where its id does not lead.
    let records = positions.iter().enumerate().map(|(n, position)| {
        let record = encoder.encode(position, now)?;
        let key = if n % 2 == 0 { record.key.clone() } else { Some(n.to_string().into()) };
        anyhow::Ok(RawRecord { key, ..record })
    });
    pipeline.write_positions(&records.collect::<Result<Vec<_>>>()?)?;
    let mut all = Vec::from_iter(positions.into_iter().map(|position| position.id));
    all.sort();

    let start = |state| {
        Process::spawn(pipeline.command("rtd-stream")?.env("STATE_DIR", pipeline.path(state)))
    };
    let (mut first, mut second) = (start("first")?, start("second")?);
    let mut theirs = Vec::new();
    wait_until("each has half of the partitions, and standbys of the others", || {
        let mut is_ready = true;
        for job in [&mut first, &mut second] {
            let (_, own) = get(job, "/vehicles?local=true")?;
            is_ready &= own["allPartitions"] == false
                && job.get("/metrics")?.1.matches("\nrtd_stream_lag{task=\"0_").count() == 2
                && ids(&get(job, "/vehicles?local=true&maxLag=0")?.1) == all
                && ids(&get(job, "/vehicles")?.1) == all;
            theirs = ids(&own);
        }
        Ok(is_ready)
    })?;
    for job in [&mut first, &mut second] {
        let (mut paged, mut after) = (Vec::new(), Some(String::new()));
        while let Some(key) = after {
            let (_, page) = get(job, &format!("/vehicles?limit=7&after={key}"))?;
            assert!(page["allPartitions"] == true && page["standbyLag"].is_null(), "{page}");
            paged.extend(ids(&page));
            after = page["next"].as_str().map(str::to_owned);
        }
        assert_eq!(paged, all);
        for id in &all {
            assert_eq!(get(job, &format!("/vehicles/{id}"))?.1["id"], id.as_str());
        }
        assert_eq!(get(job, "/vehicles/unknown")?.0, 404);
    }
    let one = format!("/vehicles/{}", theirs[0]);
    assert_eq!(get(&mut first, &format!("{one}?local=true"))?.0, 421);

    // Until the group has given up on it, only standbys can stand in.
    second.kill()?;
    let (status, stale) = get(&mut first, &format!("{one}?maxLag=1000"))?;
    let (_, page) = get(&mut first, "/vehicles?maxLag=1000")?;
    let (refusal, cause) = get(&mut first, "/vehicles")?;
    if get(&mut first, "/vehicles?local=true")?.1["allPartitions"] == false {
        assert_eq!(
            (status, &stale["id"], &stale["standbyLag"]),
            (200, &theirs[0][..].into(), &0.into())
        );
        assert_eq!((ids(&page), &page["standbyLag"]), (all.clone(), &0.into()));
        assert!(
            refusal == 503 && cause["error"].to_string().contains("does not answer"),
            "{cause}"
        );
    }
    wait_until("the first has it all", || {
        let (status, page) = get(&mut first, "/vehicles")?;
        assert!(status == 503 || ids(&page) == all, "{page}");
        Ok(status == 200)
    })?;
    first.stop()
}
