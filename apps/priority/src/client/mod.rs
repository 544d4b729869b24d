//! The test client's commands. They speak MQTT 5, to a broker or a relay.

mod connection;
mod load;
mod report;
mod resume;
mod stamp;

use std::io::Write;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use rumqttc5::QoS;

use connection::{Broker, Session};
use rtd_mqtt::{Filter, Lane, Rule, Rules};

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Send one message
    Publish(Publish),
    /// Print `TOPIC: PAYLOAD` for each message
    Subscribe(Subscribe),
    /// Remove a subscription from a client's session
    Unsubscribe(Unsubscribe),
    /// Flood some topics, and report each one's delay and loss
    Synthetic(load::Synthetic),
    /// Send timestamps at an interval
    Periodic(load::Periodic),
    /// Receive timestamps, and report each topic's delay and loss
    Analyze(load::Analyze),
}

impl Command {
    pub fn run(self) -> Result<()> {
        tokio::runtime::Runtime::new()?.block_on(async {
            match self {
                Self::Publish(command) => command.run().await,
                Self::Subscribe(command) => command.run().await,
                Self::Unsubscribe(command) => command.run().await,
                Self::Synthetic(command) => command.run().await,
                Self::Periodic(command) => command.run().await,
                Self::Analyze(command) => command.run().await,
            }
        })
    }
}

#[derive(Debug, Args)]
struct Delivery {
    #[command(flatten)]
    broker: Broker,
    /// 0, 1 or 2
    #[arg(short, long, default_value = "0", value_parser = qos)]
    qos: QoS,
}

#[derive(Debug, Args)]
struct Marks {
    /// Mark the packets of topics that match FILTER as CLASS; repeatable
    #[arg(short = 'p', long, num_args = 2, value_names = ["FILTER", "CLASS"])]
    topic_priority: Vec<String>,
}

impl Marks {
    fn lane(&self, topic: &str) -> Result<Lane> {
        let rule = |pair: &[String]| -> Result<Rule> {
            Ok(Rule { filter: pair[0].parse()?, class: pair[1].parse()?, number: 0 })
        };
        let rules = (self.topic_priority.chunks_exact(2))
            .map(|pair| rule(pair).with_context(|| format!("--topic-priority {}", pair.join(" "))));
        Ok(rules.collect::<Result<Rules>>()?.lane(topic))
    }
}

#[derive(Debug, Args)]
pub struct Publish {
    message: String,
    /// The topic to publish on
    #[arg(short, long, value_parser = topic)]
    topic: String,
    /// [default: a random one]
    #[arg(short, long, value_name = "ID")]
    client_id: Option<String>,
    /// Have the broker keep it for later subscribers
    #[arg(short, long, overrides_with = "no_retain")]
    retain: bool,
    /// Do not, which is the default
    #[arg(short = 'R', long)]
    no_retain: bool,
    #[command(flatten)]
    marks: Marks,
    #[command(flatten)]
    delivery: Delivery,
}

impl Publish {
    async fn run(self) -> Result<()> {
        let session = Session { client_id: self.client_id, ..self.marks.lane(&self.topic)?.into() };
        let client = self.delivery.broker.connect(session).await?;
        let options = rumqttc5::PublishOptions::new(self.delivery.qos).retain(self.retain);
        client.publish(&self.topic, self.message, options).await?.await?;
        client.close().await;
        Ok(())
    }
}

#[derive(Debug, Args)]
pub struct Subscribe {
    filter: Filter,
    /// Resume this client's session, and have the broker keep it for an hour [default: a random
    /// id, and no session]
    #[arg(short, long, value_name = "ID")]
    client_id: Option<String>,
    #[command(flatten)]
    delivery: Delivery,
}

impl Subscribe {
    async fn run(self) -> Result<()> {
        let mut client = self.delivery.broker.connect(Session::kept(self.client_id)).await?;
        client.subscribe(self.filter.as_str(), self.delivery.qos).await?;
        loop {
            let message = client.receive().await?;
            let payload = String::from_utf8_lossy(&message.payload);
            writeln!(std::io::stdout(), "{}: {payload}", message.topic)?;
        }
    }
}

#[derive(Debug, Args)]
pub struct Unsubscribe {
    filter: Filter,
    /// The client whose subscription it is. If connected, it is disconnected.
    #[arg(short, long, value_name = "ID")]
    client_id: String,
    #[command(flatten)]
    broker: Broker,
}

impl Unsubscribe {
    async fn run(self) -> Result<()> {
        let session = Session { leaves_messages: true, ..Session::kept(Some(self.client_id)) };
        let client = self.broker.connect(session).await?;
        let was_subscribed = client.unsubscribe(self.filter.as_str()).await?;
        client.close().await;
        ensure!(was_subscribed, "that client has no subscription to {}", self.filter);
        Ok(())
    }
}

fn qos(text: &str) -> Result<QoS, &'static str> {
    text.parse().ok().and_then(|number| rumqttc5::qos(number).ok()).ok_or("expected 0, 1 or 2")
}

fn topic(text: &str) -> Result<String, &'static str> {
    let is_legal = text.parse::<Filter>().is_ok() && !rumqttc5::has_wildcards(text);
    is_legal.then(|| text.to_owned()).ok_or("expected a topic, without + and #")
}
