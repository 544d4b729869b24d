#[allow(dead_code)]
#[path = "../../../../../kstreams/examples/rest_service.rs"]
mod example;

use anyhow::Result;
use kstreams::kafka::{KafkaStreams, Writer};
use kstreams::{Config, RawRecord, now_millis};
use rtd_e2e::{Pipeline, http_client, wait_until};

#[test]
fn either_instance_answers_for_every_word_and_passes_a_question_on_only_once() -> Result<()> {
    let (app, runtime) = (Pipeline::new("rest")?, tokio::runtime::Runtime::new()?);
    let (connection, topology) = (app.servers.connection()?, example::topology(&app.positions)?);
    let start = |state| {
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
        let address = format!("http://{}", listener.local_addr()?);
        let mut config = Config::new(&app.name, app.path(state));
        config.advertised_address = Some(address.clone());
        let streams = KafkaStreams::start(&topology, &config, &connection)?;
        runtime.spawn(axum::serve(listener, example::routes(streams.handle())?).into_future());
        anyhow::Ok((address, streams))
    };
    let (instances, mut writer) = ([start("first")?, start("second")?], Writer::new(&connection)?);
    // Word n comes n times, so word 0 is one that nobody has.
    for n in 1..20 {
        writer.send(&RawRecord::new(
            &app.positions,
            "",
            format!("R&D{n} ").repeat(n),
            now_millis(),
        ))?;
    }
    writer.flush()?;

    let client = http_client()?;
    let right_answers = |address: &str, more: &str| {
        let answers = (0..20).map(|n| {
            let response = client.get(format!("{address}/count?word=r%26d{n}{more}")).send()?;
            Ok(usize::from(response.status().is_success() && response.text()? == n.to_string()))
        });
        answers.sum::<Result<usize>>()
    };
    wait_until("each instance has some of the words, and answers for all", || {
        let [(first, _), (second, _)] = &instances;
        let own =
            [right_answers(first, "&passed_on=true")?, right_answers(second, "&passed_on=true")?];
        let is_shared = !own.contains(&0) && own[0] + own[1] == 20;
        Ok(is_shared && right_answers(first, "")? == 20 && right_answers(second, "")? == 20)
    })
}
