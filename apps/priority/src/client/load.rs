//! The commands that send and measure timestamps.

use std::collections::{BTreeSet, HashMap};
use std::io::Write;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Args, value_parser};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt, future};
use jiff::tz::Offset;
use rtd_service::settings::positive_duration;
use rumqttc5::{PublishOptions, QoS};
use tokio::time::{Instant, sleep, timeout_at};
use uuid::Uuid;

use super::connection::{Connection, Session};
use super::report::{Report, Tally};
use super::{Delivery, Marks, stamp, topic};

async fn send_stamp(
    client: &Connection,
    topic: &str,
    qos: QoS,
    (sender, number): (&str, u32),
) -> Result<impl Future<Output = Result<()>> + use<>> {
    let options = PublishOptions::new(qos).properties(stamp::numbered(sender, number));
    client.publish(topic, stamp::now(), options).await
}

#[derive(Debug, Args)]
pub struct Synthetic {
    /// A topic to flood; repeatable
    #[arg(short, long, required = true, value_parser = topic)]
    topic: Vec<String>,
    /// Messages from each publisher
    #[arg(short, long, value_name = "N", default_value = "100")]
    num_messages: u32,
    /// Connections that publish on each topic
    #[arg(short = 'p', long, value_name = "N", default_value = "10")]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    num_publishers_per_topic: u16,
    /// How long to publish for at most, and how long a silence ends the test after that
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = positive_duration)]
    timeout: Duration,
    #[command(flatten)]
    delivery: Delivery,
}

impl Synthetic {
    pub(super) async fn run(self) -> Result<()> {
        let Delivery { broker, qos } = &self.delivery;
        let topics: BTreeSet<_> = self.topic.iter().collect();
        let mut subscriber = broker.connect(Session::default()).await?;
        let (mut publishers, mut topic_of) = (Vec::new(), HashMap::new());
        for topic in topics {
            subscriber.subscribe(&format!("{topic}/#"), *qos).await?;
            for _ in 0..self.num_publishers_per_topic {
                let sender = Uuid::new_v4().to_string();
                topic_of.insert(sender.clone(), topic);
                publishers.push((broker.connect(Session::default()).await?, topic, sender));
            }
        }

        let end = Instant::now() + self.timeout;
        let floods = publishers.iter().map(|(client, topic, sender)| {
            self.flood(client, topic, sender, end).map(move |sent| anyhow::Ok((*topic, sent?)))
        });
        let mut floods: FuturesUnordered<_> = floods.collect();
        let mut report = Report::default();
        let is_whole = |tally: &Tally| tally.sent <= Some(tally.received());
        while !(floods.is_empty() && report.0.values().all(is_whole)) {
            tokio::select! {
                Some(flood) = floods.next() => {
                    let (topic, sent) = flood?;
                    *report.0.entry(topic.clone()).or_default().sent.get_or_insert(0) += sent;
                }
                message = subscriber.receive() => {
                    let message = message?;
                    // Others may be publishing on these topics too.
                    let topic = message.sequence.as_ref().and_then(|(it, _)| topic_of.get(it));
                    let Some(&topic) = topic else { continue };
                    if let Some(sent) = stamp::read(&message.payload, None)? {
                        let tally = report.0.entry(topic.clone()).or_default();
                        tally.add(message.at.duration_since(sent), message.sequence);
                    }
                }
                () = sleep(self.timeout), if floods.is_empty() => break,
            }
        }
        drop(floods);
        future::join_all(publishers.into_iter().map(|it| it.0.close())).await;
        subscriber.close().await;
        Ok(write!(std::io::stdout(), "{report}")?)
    }

    /// Returns how many messages were sent before `end`.
    async fn flood(
        &self,
        client: &Connection,
        topic: &str,
        sender: &str,
        end: Instant,
    ) -> Result<usize> {
        let (mut unconfirmed, mut sent) = (FuturesUnordered::new(), 0);
        for number in (0..self.num_messages).take_while(|_| Instant::now() < end) {
            let sending = send_stamp(client, topic, self.delivery.qos, (sender, number));
            let Ok(delivery) = timeout_at(end, sending).await else { break };
            unconfirmed.push(delivery?);
            sent += 1;
            while let Some(Some(confirmed)) = unconfirmed.next().now_or_never() {
                confirmed?;
            }
        }
        while unconfirmed.next().await.transpose()?.is_some() {}
        Ok(sent)
    }
}

#[derive(Debug, Args)]
pub struct Periodic {
    /// The topic to publish on
    #[arg(short, long, value_parser = topic)]
    topic: String,
    /// The pause after each message
    #[arg(short, long, value_name = "MILLISECONDS", default_value = "1000")]
    interval: u32,
    /// Messages to send
    #[arg(short, long, value_name = "N", default_value = "1000")]
    num_messages: u32,
    #[command(flatten)]
    marks: Marks,
    #[command(flatten)]
    delivery: Delivery,
}

impl Periodic {
    pub(super) async fn run(self) -> Result<()> {
        let Delivery { broker, qos } = &self.delivery;
        let client = broker.connect(self.marks.lane(&self.topic)?.into()).await?;
        let sender = Uuid::new_v4().to_string();
        for number in 1..=self.num_messages {
            send_stamp(&client, &self.topic, *qos, (&sender, number)).await?.await?;
            writeln!(std::io::stdout(), "sent {number} of {}", self.num_messages)?;
            if number < self.num_messages {
                sleep(Duration::from_millis(self.interval.into())).await;
            }
        }
        client.close().await;
        Ok(())
    }
}

#[derive(Debug, Args)]
pub struct Analyze {
    /// Takes in the topics under it too
    #[arg(value_parser = topic)]
    topic: String,
    /// Timestamps to receive, those discarded included
    #[arg(short, long, value_name = "N", default_value = "100")]
    num_messages: u32,
    /// How many of the first to leave out
    #[arg(long, value_name = "N", default_value = "10")]
    discard_start: u32,
    /// How many of the last to leave out
    #[arg(long, value_name = "N", default_value = "10")]
    discard_end: u32,
    /// Report what there is, and fail, after this long without a timestamp
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = positive_duration)]
    timeout: Duration,
    /// The sender's offset from UTC, such as +02:00, for timestamps that name none
    #[arg(long, value_name = "OFFSET", allow_hyphen_values = true, value_parser = stamp::offset)]
    utc_offset: Option<Offset>,
    #[command(flatten)]
    delivery: Delivery,
}

impl Analyze {
    pub(super) async fn run(self) -> Result<()> {
        let [wanted, first, last] =
            [self.num_messages, self.discard_start, self.discard_end].map(|count| count as usize);
        ensure!(
            wanted > first + last,
            "--num-messages must be more than --discard-start and --discard-end together"
        );
        let mut client = self.delivery.broker.connect(Session::default()).await?;
        client.subscribe(&format!("{}/#", self.topic), self.delivery.qos).await?;

        let (mut samples, mut end) = (Vec::new(), Instant::now() + self.timeout);
        while samples.len() < wanted {
            let Ok(message) = timeout_at(end, client.receive()).await else { break };
            let message = message?;
            // A retained message was sent before anybody was listening.
            if !message.is_retained
                && let Some(sent) = stamp::read(&message.payload, self.utc_offset)?
            {
                samples.push((message.topic, message.at.duration_since(sent), message.sequence));
                end = Instant::now() + self.timeout;
            }
        }
        client.close().await;

        let (count, mut report) = (samples.len(), Report::default());
        let kept = samples.into_iter().take(count.saturating_sub(last)).skip(first);
        for (topic, delay, sequence) in kept {
            report.0.entry(topic).or_default().add(delay, sequence);
        }
        write!(std::io::stdout(), "{report}")?;
        ensure!(count == wanted, "only {count} of {wanted} timestamps came before --timeout");
        Ok(())
    }
}
