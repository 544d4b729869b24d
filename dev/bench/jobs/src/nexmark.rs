//! Nexmark's queries 0 to 8. Each peer has them in a class `Nexmark`.

use std::cmp::Reverse;
use std::time::Duration;

use kstreams::prelude::*;
use kstreams_job::{Auction, Bid, Event, Person};
use serde::{Deserialize, Serialize};

const WINDOW: Duration = Duration::from_secs(10);
const HOP: Duration = Duration::from_secs(2);
/// The generator's sellers registered less than this long before their auctions.
const SELLER_AGE: Duration = Duration::from_secs(10);
/// The generator's auctions are shorter than this.
const AUCTION_LENGTH: Duration = Duration::from_secs(1);
const RECENT_SALES: usize = 10;

type Events = KStream<(), Event>;

/// An auction with a price that was bid for it.
#[derive(Clone, Serialize, Deserialize)]
struct Sale {
    expires: i64,
    auction: i64,
    seller: i64,
    category: i64,
    price: i64,
}

pub fn query(name: &str) -> Option<fn(&Events, &str)> {
    Some(match name {
        "q0" => pass_through,
        "q1" => currency_conversion,
        "q2" => selection,
        "q3" => local_item_suggestion,
        "q4" => average_price_by_category,
        "q5" => hot_items,
        "q6" => average_price_by_seller,
        "q7" => highest_bid,
        "q8" => new_users,
        _ => return None,
    })
}

fn pass_through(events: &Events, output: &str) {
    bids(events)
        .map_values(|_, bid| (bid.auction, bid.bidder, bid.price, bid.time, bid.extra))
        .to(output, Produced::with(Ignored, Postcard::new()));
}

fn currency_conversion(events: &Events, output: &str) {
    bids(events)
        .map_values(|_, bid| (bid.auction, bid.bidder, bid.price * 908 / 1000, bid.time, bid.extra))
        .to(output, Produced::with(Ignored, Postcard::new()));
}

fn selection(events: &Events, output: &str) {
    bids(events)
        .filter(|_, bid| bid.auction % 123 == 0)
        .map_values(|_, bid| (bid.auction, bid.price))
        .to(output, Produced::with(Ignored, Postcard::new()));
}

fn local_item_suggestion(events: &Events, output: &str) {
    let split = events.split();
    let sellers = persons(&split)
        .filter(|_, person| matches!(person.state.as_str(), "or" | "id" | "ca"))
        .map(|_, person| (person.id, (person.name, person.city, person.state)));
    let items = auctions(&split)
        .filter(|_, auction| auction.category == 10)
        .map(|_, auction| (auction.seller, auction.id));
    let store = StreamJoined::persistent("sellers", Long, Postcard::new(), Long);
    sellers
        .join(&items, |seller, item| (seller, item), JoinWindows::within(SELLER_AGE), store)
        .to(output, Produced::with(Long, Postcard::new()));
}

fn average_price_by_category(events: &Events, output: &str) {
    winning_bids(events)
        .group_by(|_, sale| (sale.category, sale.price), Grouped::with(Long, Long))
        .aggregate(
            || (0, 0),
            |_, price, (sum, count): (i64, i64)| (sum + price, count + 1),
            |_, price, (sum, count)| (sum - price, count - 1),
            &Store::persistent("totals", Long, Postcard::new()),
        )
        .merge_updates()
        .to_value_stream()
        .map_values(|_, (sum, count)| sum / count.max(1))
        .to(output, Produced::with(Long, Long));
}

fn hot_items(events: &Events, output: &str) {
    bids(events)
        .map(|_, bid| (bid.auction, 0))
        .group_by_key(Grouped::with(Long, Long))
        .combined()
        .windowed_by(Windows::hopping(WINDOW, HOP))
        .emit_final()
        .count(&Store::persistent("bids", Long, Long).windowed())
        .to_value_stream()
        .map(|auction, count| (auction.window.start, (count, auction.key)))
        .group_by_key(Grouped::with(Long, Postcard::new()))
        .combined()
        .reduce(Ord::max, &Store::persistent("hottest", Long, Postcard::new()))
        .to_value_stream()
        .to(output, Produced::with(Long, Postcard::new()));
}

fn average_price_by_seller(events: &Events, output: &str) {
    let add = |_: &i64, sale: Sale, mut recent: Vec<Sale>| {
        recent.retain(|other| other.auction != sale.auction);
        recent.push(sale);
        recent.sort_by_key(|sale| Reverse((sale.expires, sale.auction)));
        recent.truncate(RECENT_SALES);
        recent
    };
    winning_bids(events)
        .to_value_stream()
        .group_by(|_, sale| sale.seller, Grouped::with(Long, Postcard::new()))
        .aggregate(Vec::new, add, &Store::persistent("recent", Long, Postcard::new()))
        .merge_updates()
        .to_value_stream()
        .map_values(|_, sales| {
            sales.iter().map(|sale| sale.price).sum::<i64>() / sales.len() as i64
        })
        .to(output, Produced::with(Long, Long));
}

fn highest_bid(events: &Events, output: &str) {
    bids(events)
        .map(|_, bid| (0, (bid.price, bid.auction, bid.bidder, bid.time)))
        .group_by_key(Grouped::with(Long, Postcard::new()))
        .combined()
        .windowed_by(Windows::tumbling(WINDOW))
        .emit_final()
        .reduce(Ord::max, &Store::persistent("highest", Long, Postcard::new()).windowed())
        .to_value_stream()
        .select_key(|all, _| all.window.start)
        .to(output, Produced::with(Long, Postcard::new()));
}

fn new_users(events: &Events, output: &str) {
    let window = |time: i64| time / WINDOW.as_millis() as i64;
    let split = events.split();
    let users = persons(&split).map(|_, person| (person.id, (person.name, person.time)));
    let items = auctions(&split).map(|_, item| (item.seller, (item.reserve, item.time)));
    let store = StreamJoined::persistent("users", Long, Postcard::new(), Postcard::new());
    users
        .join(&items, |user, item| (user, item), JoinWindows::within(WINDOW), store)
        .filter(move |_, ((_, registered), (_, opened))| window(*registered) == window(*opened))
        .map_values(|_, ((name, _), (reserve, _))| (name, reserve))
        .to(output, Produced::with(Long, Postcard::new()));
}

/// The highest bid that each auction had while it was open.
fn winning_bids(events: &Events) -> KTable<i64, Sale> {
    let split = events.split();
    let offers = bids(&split.branch(|_, event| matches!(event, Event::Bid(_))))
        .map(|_, bid| (bid.auction, (bid.price, bid.time)));
    let items = auctions(&split).map(|_, Auction { id, expires, seller, category, .. }| {
        (id, Sale { expires, auction: id, seller, category, price: 0 })
    });
    let while_open =
        |sale: Sale, (price, time)| (time <= sale.expires).then_some(Sale { price, ..sale });
    let store = StreamJoined::persistent("open", Long, Postcard::new(), Postcard::new());
    items
        .join(&offers, while_open, JoinWindows::between(Duration::ZERO, AUCTION_LENGTH), store)
        .flat_map_values(|_, sale| sale)
        .group_by_key(Grouped::with(Long, Postcard::new()))
        .combined()
        .reduce(
            |best, next| if next.price > best.price { next } else { best },
            &Store::persistent("winners", Long, Postcard::new()),
        )
}

fn bids(events: &Events) -> KStream<(), Bid> {
    events.flat_map_values(|_, event| event.into_bid())
}

fn persons(events: &Split<(), Event>) -> KStream<(), Person> {
    let branch = events.branch(|_, event| matches!(event, Event::Person(_)));
    branch.flat_map_values(|_, event| event.into_person())
}

fn auctions(events: &Split<(), Event>) -> KStream<(), Auction> {
    let branch = events.branch(|_, event| matches!(event, Event::Auction(_)));
    branch.flat_map_values(|_, event| event.into_auction())
}
