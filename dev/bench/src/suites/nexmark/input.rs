//! The two inputs: Nexmark's events, and lines of words. Both are the same in every run.
//!
//! Record `n` is in partition `n % partitions` with no key, so every partition is in order of time,
//! and starting each at one offset leaves out exactly the first records.

use std::cell::OnceCell;
use std::time::Duration;

use anyhow::{Result, ensure};
use kstreams_job::{Auction, Bid, Event, Person};
use nexmark::EventGenerator;
use nexmark::config::NexmarkConfig;
use rand::distr::weighted::WeightedIndex;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rtd_e2e::Pipeline;

use super::NexmarkOptions;
use crate::contenders;

/// The start of 2025.
const START: i64 = 1_735_689_600_000;
const END_MARK_DELAY: i64 = 60_000;
const VOCABULARY: u32 = 100_000;
const WORDS_PER_LINE: usize = 10;
const EVENTS_PER_LINE: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Events,
    Lines,
}

/// A timestamp and a value.
pub type Entry = (i64, Box<[u8]>);

pub struct Input {
    pub kind: Kind,
    pub pipeline: Pipeline,
    count: usize,
    entries: OnceCell<Vec<Entry>>,
}

impl Input {
    /// With `--keep`, takes the topic of an earlier run if there is one, and leaves it behind.
    pub fn load(kind: Kind, options: &NexmarkOptions) -> Result<Self> {
        let events = options.events as usize;
        let count = if kind == Kind::Events { events } else { events / EVENTS_PER_LINE };
        let mut pipeline = Pipeline::new("bench")?;
        if options.keep {
            pipeline.positions =
                format!("kept-{kind:?}-{count}-in-{}-partitions", options.partitions)
                    .to_lowercase();
        }
        let pipeline = contenders::with_topics(pipeline, options.partitions)?;
        let mut input = Self { kind, pipeline, count, entries: OnceCell::new() };
        let offsets = input.pipeline.offsets(&input.pipeline.positions)?;
        // Under this name, a failure deletes the topic.
        let name = std::mem::replace(&mut input.pipeline.name, input.pipeline.positions.clone());
        let marks = if kind == Kind::Events { options.partitions as usize } else { 0 };
        if offsets.end()? == 0 {
            eprintln!("nexmark: loading {count} records into {}", input.pipeline.positions);
            input.write(marks)?;
        }
        ensure!(
            offsets.end()? as usize == count + marks,
            "the input was incomplete: run this again"
        );
        input.pipeline.name = name;
        Ok(input)
    }

    pub fn entries(&self) -> &[Entry] {
        self.entries.get_or_init(|| match self.kind {
            Kind::Events => events().take(self.count).collect(),
            Kind::Lines => lines().take(self.count).collect(),
        })
    }

    fn write(&self, marks: usize) -> Result<()> {
        let producer: BaseProducer = (self.pipeline.servers.connection()?.producer_config())
            .set("enable.idempotence", "true")
            .create()?;
        let last_time = self.entries().last().map_or(START, |(time, _)| *time);
        let mark = (last_time + END_MARK_DELAY, encode(&Event::End));
        let entries = self.entries().iter().chain(std::iter::repeat_n(&mark, marks));
        for ((time, value), partition) in entries.zip((0..self.pipeline.partitions).cycle()) {
            let record = BaseRecord::<(), [u8]>::to(&self.pipeline.positions).payload(value);
            let mut record = record.partition(partition).timestamp(*time);
            while let Err((error, refused)) = producer.send(record) {
                ensure!(error == KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), error);
                producer.poll(Duration::from_millis(2));
                record = refused;
            }
        }
        Ok(producer.flush(Duration::from_secs(60))?)
    }
}

pub fn encode(value: &impl serde::Serialize) -> Box<[u8]> {
    postcard::to_stdvec(value).expect("plain data can be serialized").into()
}

/// At the generator's defaults: 10,000 a second, of which 92% are bids.
fn events() -> impl Iterator<Item = Entry> {
    let config = NexmarkConfig { base_time: START as u64, ..NexmarkConfig::default() };
    EventGenerator::new(config).map(|event| (event.timestamp() as i64, encode(&convert(event))))
}

fn convert(event: nexmark::event::Event) -> Event {
    let time = event.timestamp() as i64;
    match event {
        nexmark::event::Event::Person(person) => Event::Person(Person {
            id: person.id as i64,
            name: person.name,
            email_address: person.email_address,
            credit_card: person.credit_card,
            city: person.city,
            state: person.state,
            time,
            extra: person.extra,
        }),
        nexmark::event::Event::Auction(auction) => Event::Auction(Auction {
            id: auction.id as i64,
            item_name: auction.item_name,
            description: auction.description,
            initial_bid: auction.initial_bid as i64,
            reserve: auction.reserve as i64,
            time,
            expires: auction.expires as i64,
            seller: auction.seller as i64,
            category: auction.category as i64,
            extra: auction.extra,
        }),
        nexmark::event::Event::Bid(bid) => Event::Bid(Bid {
            auction: bid.auction as i64,
            bidder: bid.bidder as i64,
            price: bid.price as i64,
            channel: bid.channel,
            url: bid.url,
            time,
            extra: bid.extra,
        }),
    }
}

/// By Zipf's law, as in a natural language: the word of rank `n` is `n` times rarer than the first.
fn lines() -> impl Iterator<Item = Entry> {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut word = |_| -> String {
        (0..random.random_range(3..=10)).map(|_| random.random_range('a'..='z')).collect()
    };
    let words: Vec<_> = (0..VOCABULARY).map(&mut word).collect();
    let ranks = WeightedIndex::new((1..=VOCABULARY).map(|rank| 1.0 / f64::from(rank)));
    let ranks = ranks.expect("the weights are positive");
    (0..).map(move |number| {
        let line = [(); WORDS_PER_LINE].map(|()| words[random.sample(&ranks)].as_str());
        (START + number / 10, line.join(" ").into_bytes().into())
    })
}
