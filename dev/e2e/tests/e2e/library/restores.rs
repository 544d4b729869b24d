//! A long restore beside short ones on the same thread.

use std::sync::mpsc;

use anyhow::{Context, Result};
use kstreams::RestoreStage;
use kstreams::prelude::*;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::{App, TIMEOUT, catch_up};

#[test]
fn a_task_with_little_to_restore_does_not_wait_for_one_with_much() -> Result<()> {
    const LARGE: usize = 60_000;
    const SMALL: usize = 2000;
    let (app, builder) = (App::new("restores", &[])?, StreamsBuilder::new());
    // The large one is in the middle, whichever end the client begins at.
    let tables = [("a", SMALL), ("b", SMALL), ("c", LARGE), ("d", SMALL), ("e", SMALL)];
    let stores = tables.map(|(name, _)| Store::persistent(name, Utf8, Bytes));
    let mut random = StdRng::seed_from_u64(1);
    for ((name, rows), store) in tables.into_iter().zip(&stores) {
        app.create(name, 1)?;
        builder.table(&app.topic(name), Consumed::with(Utf8, Bytes), store);
        app.write((0..rows).map(|row| {
            // They compress so well that one fetch fills the client's queue.
            let mut value = vec![0; 1000];
            random.fill_bytes(&mut value[..100]);
            app.record(name, &row.to_string(), value, 1)
        }))?;
    }
    let topology = builder.build()?;
    catch_up(&app.start(&topology, &app.config("first"))?)?;

    let (mut config, (tell, heard)) = (app.config("second"), mpsc::channel());
    config.on_restore(move |progress| tell.send(progress).unwrap());
    let streams = app.start(&topology, &config)?;
    catch_up(&streams)?;
    let heard = std::iter::from_fn(|| heard.recv_timeout(TIMEOUT).ok());
    let mut finished = heard.filter(|it| it.stage == RestoreStage::Finished);
    let last = finished.nth(tables.len() - 1).context("a restore has not finished")?;
    assert!(last.total >= LARGE as u64, "the last to finish was {last:?}");
    let handle = streams.handle();
    for ((_, rows), store) in tables.into_iter().zip(&stores) {
        assert_eq!(handle.range(store, .., LARGE)?.entries.len(), rows);
    }
    assert_eq!(handle.metrics().restored_records, (LARGE + 4 * SMALL) as u64);
    Ok(())
}
