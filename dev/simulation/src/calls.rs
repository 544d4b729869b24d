//! The stage with async calls, to a service that is slow and does not always answer.

use std::collections::BTreeSet;
use std::future::{pending, poll_fn};
use std::sync::Mutex;
use std::task::Poll;

use kstreams_core::prelude::*;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use crate::topology::{Stream, millis};

#[derive(Clone, Copy, Debug)]
pub struct CallJob {
    concurrency: usize,
    capacity: usize,
    overlaps: bool,
}

impl CallJob {
    pub fn random(random: &mut ChaCha8Rng) -> Self {
        let [concurrency, capacity] = [(); 2].map(|()| [3, 500][random.random_range(0..2)]);
        Self { concurrency, capacity, overlaps: random.random() }
    }

    /// Adds 1 to each value. For some values the first call fails, or never ends.
    pub fn build(&self, stream: &Stream, name: &str) -> Stream {
        let calls = Calls::persistent(name, Utf8, Long).timeout(millis(20_000));
        let calls = calls.concurrency(self.concurrency).capacity(self.capacity);
        let asked = Mutex::new(BTreeSet::new());
        let call = async move |_, value: i64| {
            let is_first = asked.lock().is_ok_and(|mut asked| asked.insert(value));
            match value % 40 {
                0 if is_first => pending().await,
                1..4 if is_first => return Err("unavailable".into()),
                turns @ 4..8 => take_turns(turns - 3).await,
                _ => {}
            }
            Ok(value + 1)
        };
        stream
            .map_values_async(call, if self.overlaps { calls.overlap_within_key() } else { calls })
    }
}

/// Lets the worker go round, and perhaps commit, so many times.
async fn take_turns(mut turns: i64) {
    poll_fn(|context| {
        if turns == 0 {
            return Poll::Ready(());
        }
        turns -= 1;
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
