//! The job's counters, for each feed.

use kstreams::Counts;
use kstreams::processor::Context;

/// Says which feed a record belongs to that has just been counted under `name`.
pub(crate) fn credit<K, V>(context: &mut Context<'_, K, V>, name: &'static str, feed: &str) {
    if !feed.is_empty() {
        context.count_labelled(name, feed);
    }
}

pub(crate) fn count<K, V>(context: &mut Context<'_, K, V>, name: &'static str, feed: &str) {
    context.count(name);
    credit(context, name, feed);
}

pub(crate) fn count_dropped<K, V>(context: &mut Context<'_, K, V>, name: &'static str, feed: &str) {
    context.count_dropped(name);
    credit(context, name, feed);
}

/// The counters `names` of each feed. The one without a name is first, and has what no other has.
pub(crate) fn by_feed<'a, const N: usize>(
    counts: &'a Counts,
    names: [&str; N],
) -> Vec<(&'a str, [u64; N])> {
    let mut rest = names.map(|name| counts.get(name));
    let mut feeds = vec![("", rest)];
    for feed in counts.labels() {
        let own = names.map(|name| counts.get_labelled(name, feed));
        rest.iter_mut().zip(own).for_each(|(rest, own)| *rest = rest.saturating_sub(own));
        feeds.push((feed, own));
    }
    feeds[0].1 = rest;
    feeds
}
