//! Joins. Both sides of one run in the same task, so their topics need equal partition counts,
//! which the Kafka runtime checks at start.

mod as_of;
mod bundles;
mod foreign;
mod grace;
mod lookup;
mod operator;
mod streams;
mod tables;
mod waiting;

pub use grace::JoinGrace;
pub use streams::StreamJoined;

use super::KStream;
use crate::processor::{Data, Processor, Setup};

/// A value from one side of a join.
#[derive(Clone)]
enum Side<L, R> {
    Left(L),
    Right(R),
}

/// The two inputs of a join, as its processor gets them.
type Sides<K, L, R> = [KStream<K, Side<L, R>>; 2];

/// Feeds both streams into one processor.
fn attach_both<K: Data, L: Data, R: Data, V: Data, P: Processor<K, Side<L, R>, K, V>>(
    left: &KStream<K, L>,
    right: &KStream<K, R>,
    kind: &str,
    supplier: impl Fn(&mut Setup<'_>) -> P + Send + Sync + 'static,
) -> (KStream<K, V>, Sides<K, L, R>) {
    let left = left.step(&format!("{kind}THIS"), |context, record| {
        context.forward(record.map_value(Side::Left))
    });
    let right = right.step(&format!("{kind}OTHER"), |context, record| {
        context.forward(record.map_value(Side::<L, R>::Right))
    });
    let joined = left.attach(kind, supplier);
    joined.also_from(&right);
    joined.check_placement([left.is_windowed, right.is_windowed]);
    (joined, [left, right])
}
