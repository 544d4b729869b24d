#[allow(dead_code)]
#[path = "../../../../../kstreams/examples/tutorial.rs"]
mod example;

use anyhow::Result;
use kstreams::kafka::{KafkaStreams, Writer};
use kstreams::processor::DeadLetter;
use kstreams::{Config, RawRecord, now_millis};
use rtd_e2e::{Pipeline, wait_until};

const GUIDE: &str = include_str!("../../../../../docs/library/tutorial.md");
const PROGRAM: &str = include_str!("../../../../../kstreams/examples/tutorial.rs");

fn blocks(language: &str) -> Vec<&'static str> {
    let blocks = GUIDE.split("```").skip(1).step_by(2);
    blocks.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

#[test]
fn the_guides_code_is_the_example() {
    assert_eq!(blocks("rust").join("\n"), PROGRAM.split_once("\n\n").unwrap().1);
}

#[test]
fn the_guides_purchases_give_its_totals_on_kafka() -> Result<()> {
    let app = Pipeline::new("tutorial")?;
    let (connection, config) =
        (app.servers.connection()?, Config::new(&app.name, app.path("state")));
    let topology = example::topology(&app.positions, &app.enriched)?;
    let streams = KafkaStreams::start(&topology, &config, &connection)?;
    let mut writer = Writer::new(&connection)?;
    for (key, value) in GUIDE.lines().filter_map(|line| line.split_once(":{")) {
        writer.send(&RawRecord::new(&app.positions, key, format!("{{{value}"), now_millis()))?;
    }
    writer.flush()?;
    wait_until("the job has caught up", || Ok(streams.is_caught_up()?))?;
    streams.close()?;

    let text = |bytes: Option<Vec<u8>>| String::from_utf8(bytes.unwrap()).unwrap();
    let totals = app.committed_records(&app.enriched)?.into_iter();
    let mut totals =
        Vec::from_iter(totals.map(|it| format!("{} {}\n", text(it.key), text(it.value))));
    totals.sort();
    assert_eq!(totals.concat(), blocks("text")[0]);
    let letters = app.committed_records(&format!("{}-dead-letters", app.name))?;
    assert_eq!(DeadLetter::of(&letters[0]).unwrap().message, "jam has no price");
    Ok(())
}
