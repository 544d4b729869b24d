//! How a value joins an aggregate. Count, reduce and aggregate are all of this form.

use std::sync::Arc;

use crate::processor::{Attempts, Context, Data};
use crate::{Failure, OnError, Result};

type Add<K, V, A, Out> = Arc<dyn Fn(&K, V, Option<A>) -> Out + Send + Sync>;

/// Adds a value to an aggregate, which is `None` for the first.
pub(super) enum Adder<K, V, A> {
    Infallible(Add<K, V, A, A>),
    Fallible(Add<K, V, A, Result<A, Failure>>, Attempts),
}

impl<K, V, A> Clone for Adder<K, V, A> {
    fn clone(&self) -> Self {
        match self {
            Self::Infallible(add) => Self::Infallible(add.clone()),
            Self::Fallible(add, attempts) => Self::Fallible(add.clone(), attempts.clone()),
        }
    }
}

impl<K, V, A> Adder<K, V, A> {
    pub fn new(add: impl Fn(&K, V, Option<A>) -> A + Send + Sync + 'static) -> Self {
        Self::Infallible(Arc::new(add))
    }

    pub fn fallible(
        add: impl Fn(&K, V, Option<A>) -> Result<A, Failure> + Send + Sync + 'static,
        on_error: OnError,
        store: &str,
    ) -> Self {
        let node = format!("the aggregation into {store}");
        Self::Fallible(Arc::new(add), Attempts::new(on_error, &node))
    }

    pub fn may_fail(&self) -> bool {
        matches!(self, Self::Fallible(..))
    }
}

impl<K, V: Clone, A: Clone> Adder<K, V, A> {
    /// The new aggregate. `None` if the record has failed and is dealt with: it must then change
    /// nothing.
    #[inline]
    pub fn add<KOut, VOut>(
        &self,
        context: &mut Context<'_, KOut, VOut>,
        key: &K,
        value: V,
        so_far: Option<A>,
    ) -> Result<Option<A>> {
        match self {
            Self::Infallible(add) => Ok(Some(add(key, value, so_far))),
            Self::Fallible(add, attempts) => {
                attempts.run(context, (value, so_far), |(value, so_far)| add(key, value, so_far))
            }
        }
    }
}

pub(super) fn counting<K, V>() -> Adder<K, V, i64> {
    Adder::new(|_, _, count| count.unwrap_or(0) + 1)
}

pub(super) fn reducing<K, V: Data>(
    reduce: impl Fn(V, V) -> V + Send + Sync + 'static,
) -> Adder<K, V, V> {
    Adder::new(move |_, value, so_far| match so_far {
        Some(so_far) => reduce(so_far, value),
        None => value,
    })
}

pub(super) fn aggregating<K, V, A>(
    start: impl Fn() -> A + Send + Sync + 'static,
    add: impl Fn(&K, V, A) -> A + Send + Sync + 'static,
) -> Adder<K, V, A> {
    Adder::new(move |key, value, so_far| add(key, value, so_far.unwrap_or_else(&start)))
}

pub(super) fn try_reducing<K, V: Data>(
    reduce: impl Fn(V, V) -> Result<V, Failure> + Send + Sync + 'static,
    on_error: OnError,
    store: &str,
) -> Adder<K, V, V> {
    let add = move |_: &K, value, so_far| match so_far {
        Some(so_far) => reduce(so_far, value),
        None => Ok(value),
    };
    Adder::fallible(add, on_error, store)
}

pub(super) fn try_aggregating<K, V, A>(
    start: impl Fn() -> A + Send + Sync + 'static,
    add: impl Fn(&K, V, A) -> Result<A, Failure> + Send + Sync + 'static,
    on_error: OnError,
    store: &str,
) -> Adder<K, V, A> {
    let add =
        move |key: &K, value, so_far: Option<A>| add(key, value, so_far.unwrap_or_else(&start));
    Adder::fallible(add, on_error, store)
}
