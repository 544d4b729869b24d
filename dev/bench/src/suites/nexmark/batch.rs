//! Each query's results, from its definition and with all of the input at hand.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::Hash;

use kstreams_job::{Auction, Event, Person};
use serde::Serialize;

use super::Query;
use super::input::{Entry, encode};
use crate::results::Results;

const WINDOW: i64 = 10_000;
const HOP: i64 = 2_000;

pub fn results(query: Query, input: &[Entry]) -> Results {
    let bids = || events(input).filter_map(Event::into_bid);
    match query {
        Query::Q0 => unkeyed(bids().map(|it| (it.auction, it.bidder, it.price, it.time, it.extra))),
        Query::Q1 => unkeyed(
            bids().map(|it| (it.auction, it.bidder, it.price * 908 / 1000, it.time, it.extra)),
        ),
        Query::Q2 => {
            unkeyed(bids().filter(|it| it.auction % 123 == 0).map(|it| (it.auction, it.price)))
        }
        Query::Q3 => with_sellers(input, |seller, auction| {
            let is_local = ["or", "id", "ca"].contains(&seller.state.as_str());
            (is_local && auction.category == 10)
                .then(|| encode(&(&seller.name, &seller.city, &seller.state, auction.id)))
        }),
        Query::Q4 => {
            let sales = grouped(sales(input).map(|(auction, price)| (auction.category, price)));
            table(sales, |prices| average(&prices))
        }
        Query::Q5 => {
            let mut counts = HashMap::<_, i64>::new();
            bids().for_each(|bid| {
                *counts.entry((bid.time / HOP * HOP, bid.auction)).or_default() += 1
            });
            let mut windows = HashMap::<_, i64>::new();
            for ((hop, auction), count) in counts {
                for start in (0..WINDOW / HOP).map(|back| hop - back * HOP) {
                    *windows.entry((start, auction)).or_default() += count;
                }
            }
            highest(windows.into_iter().map(|((start, auction), count)| (start, (count, auction))))
        }
        Query::Q6 => {
            let sales = sales(input).map(|(it, price)| (it.seller, (it.expires, it.id, price)));
            table(grouped(sales), |mut sales| {
                sales.sort_by_key(|sale| Reverse(*sale));
                average(&sales.iter().take(10).map(|(.., price)| *price).collect::<Vec<_>>())
            })
        }
        Query::Q7 => highest(
            bids()
                .map(|it| (it.time / WINDOW * WINDOW, (it.price, it.auction, it.bidder, it.time))),
        ),
        Query::Q8 => with_sellers(input, |seller, auction| {
            (seller.time / WINDOW == auction.time / WINDOW)
                .then(|| encode(&(&seller.name, auction.reserve)))
        }),
        Query::Words => {
            let (mut counts, mut results) = (HashMap::<_, i64>::new(), Results::table());
            let words = input.iter().flat_map(|(_, line)| line.split(|byte| *byte == b' '));
            words.for_each(|word| *counts.entry(word).or_default() += 1);
            counts.into_iter().for_each(|(word, count)| results.add(word, &count.to_be_bytes()));
            results
        }
    }
}

fn events(input: &[Entry]) -> impl Iterator<Item = Event> {
    input.iter().map(|(_, bytes)| postcard::from_bytes(bytes).expect("this program wrote it"))
}

/// Each auction that had a bid while it was open, with the highest.
fn sales(input: &[Entry]) -> impl Iterator<Item = (Auction, i64)> {
    let (mut auctions, mut bids) = (Vec::new(), HashMap::<_, Vec<_>>::new());
    for event in events(input) {
        match event {
            Event::Auction(auction) => auctions.push(auction),
            Event::Bid(bid) => bids.entry(bid.auction).or_default().push((bid.time, bid.price)),
            Event::Person(_) | Event::End => {}
        }
    }
    auctions.into_iter().filter_map(move |auction| {
        let open = auction.time..=auction.expires;
        let valid = bids.get(&auction.id)?.iter().filter(|(time, _)| open.contains(time));
        Some((auction, valid.map(|(_, price)| *price).max()?))
    })
}

/// Joins auctions to their sellers, however far apart they are.
fn with_sellers(input: &[Entry], join: impl Fn(&Person, &Auction) -> Option<Box<[u8]>>) -> Results {
    let (mut persons, mut auctions) = (HashMap::new(), Vec::new());
    for event in events(input) {
        match event {
            Event::Person(person) => drop(persons.insert(person.id, person)),
            Event::Auction(auction) => auctions.push(auction),
            Event::Bid(_) | Event::End => {}
        }
    }
    let mut results = Results::stream();
    for auction in auctions {
        if let Some(value) = persons.get(&auction.seller).and_then(|seller| join(seller, &auction))
        {
            results.add(&auction.seller.to_be_bytes(), &value);
        }
    }
    results
}

fn grouped<K: Hash + Eq, V>(pairs: impl Iterator<Item = (K, V)>) -> HashMap<K, Vec<V>> {
    let mut groups = HashMap::<_, Vec<_>>::new();
    pairs.for_each(|(key, value)| groups.entry(key).or_default().push(value));
    groups
}

fn average(prices: &[i64]) -> Box<[u8]> {
    (prices.iter().sum::<i64>() / prices.len() as i64).to_be_bytes().into()
}

fn highest<V: Copy + Ord + Serialize>(pairs: impl Iterator<Item = (i64, V)>) -> Results {
    let mut highest = HashMap::new();
    for (key, value) in pairs {
        highest.entry(key).and_modify(|best| *best = value.max(*best)).or_insert(value);
    }
    table(highest, |value| encode(&value))
}

fn table<V>(rows: HashMap<i64, V>, value: impl Fn(V) -> Box<[u8]>) -> Results {
    let mut results = Results::table();
    rows.into_iter().for_each(|(key, row)| results.add(&key.to_be_bytes(), &value(row)));
    results
}

fn unkeyed(values: impl Iterator<Item = impl Serialize>) -> Results {
    let mut results = Results::stream();
    values.for_each(|value| results.add(&[], &encode(&value)));
    results
}
