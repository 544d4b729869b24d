//! At default settings, results must depend on the input alone, however long anything stands still.

use std::time::Duration;

use anyhow::Result;
use rtd_e2e::chained::{self, INPUTS, ORDERS, OUTPUTS};
use rtd_e2e::{Process, wait_until};

use super::App;

/// Waits for as many results as the job should give, and compares them.
pub(super) fn expect_results(app: &App, mut is_sound: impl FnMut() -> Result<()>) -> Result<()> {
    for (topic, expected) in OUTPUTS.into_iter().zip(chained::results()) {
        wait_until("the results are out", || {
            is_sound().and(Ok(app.lines(topic)?.len() >= expected.len()))
        })?;
        let found = app.lines(topic)?;
        assert_eq!(found.iter().zip(&expected).find(|(a, b)| a != b), None, "{topic}");
        assert_eq!(found.len(), expected.len(), "{topic}");
    }
    assert_eq!(app.lines("dead-letters")?, [""; 0]);
    Ok(())
}

#[test]
fn chained_windows_and_a_join_survive_sigkill_a_rebalance_and_a_two_minute_pause() -> Result<()> {
    let app = App::new("pauses", &[&INPUTS[..], &OUTPUTS].concat())?;
    let start = |state: &str| {
        Process::spawn(app.0.command("chained-windows")?.env("STATE_DIR", app.0.path(state)))
    };
    let write = |orders| app.write(chained::input(&app.0.name, orders));
    let orders = app.0.offsets(&app.topic("orders"))?;
    let await_more_than =
        |count| wait_until("orders are committed", || Ok(orders.consumed()? > count));

    let mut first = start("first")?;
    write(0..450)?;
    await_more_than(0)?;
    write(450..850)?;
    first.kill()?;
    let mut first = start("first")?;
    await_more_than(849)?;

    let mut second = start("second")?;
    let state = app.0.path("second").join(&app.0.name);
    let mut written = 850;
    wait_until("the second instance has tasks", || {
        written += 1;
        write(written - 1..written).map(|()| (0..4).any(|n| state.join(format!("0_{n}")).exists()))
    })?;
    // In the middle of a window of each length. The producer pauses, and so does one instance.
    write(written..2050)?;
    second.freeze()?;
    std::thread::sleep(Duration::from_secs(120));
    second.thaw()?;

    write(2050..ORDERS)?;
    expect_results(&app, || first.ensure_running().and(second.ensure_running()))
}
