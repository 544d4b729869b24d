//! A value of any of a cogroup's inputs, together with the function that adds it.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use crate::processor::{Context, Data, Processor};
use crate::serdes::{Codec, Place, Serde, SerdeError};
use crate::{Headers, Record, Result};

type Add<K, V, A> = Arc<dyn Fn(&K, V, A) -> A + Send + Sync>;

#[derive(Clone)]
pub(super) struct Contribution<K, A>(Rc<dyn Value<K, A>>);

impl<K, A> Contribution<K, A> {
    pub fn add(key: &K, contribution: Self, aggregate: A) -> A {
        contribution.0.add_to(key, aggregate)
    }
}

trait Value<K, A> {
    fn add_to(self: Rc<Self>, key: &K, aggregate: A) -> A;
    fn is_null(&self) -> bool;
    fn serialize(&self, place: Place<'_>, out: &mut Vec<u8>) -> Result<(), SerdeError>;
}

/// One input's processor, in one task.
pub(super) struct Input<K, V, A>(Rc<Rules<K, V, A>>);

struct Rules<K, V, A> {
    number: usize,
    add: Add<K, V, A>,
    codec: RefCell<Codec<V>>,
}

impl<K, V, A> Input<K, V, A> {
    pub fn new(number: usize, add: Add<K, V, A>, codec: Codec<V>) -> Self {
        Self(Rc::new(Rules { number, add, codec: codec.into() }))
    }
}

impl<K: Data, V: Data, A: Data> Processor<K, V, K, Contribution<K, A>> for Input<K, V, A> {
    fn process(
        &mut self,
        context: &mut Context<'_, K, Contribution<K, A>>,
        record: Record<K, V>,
    ) -> Result<()> {
        context.forward(record.map_value(|value| Contribution(Rc::new((value, self.0.clone())))))
    }
}

impl<K, V: Clone, A> Value<K, A> for (V, Rc<Rules<K, V, A>>) {
    fn add_to(self: Rc<Self>, key: &K, aggregate: A) -> A {
        let (value, rules) = Rc::unwrap_or_clone(self);
        (rules.add)(key, value, aggregate)
    }

    fn is_null(&self) -> bool {
        self.1.codec.borrow().is_null(&self.0)
    }

    fn serialize(&self, place: Place<'_>, out: &mut Vec<u8>) -> Result<(), SerdeError> {
        // The inputs' schemas differ, so each needs a registry subject of its own.
        let (topic, mut codec) =
            (format!("{}-{}", place.topic, self.1.number), self.1.codec.borrow_mut());
        out.extend(codec.try_encode(Place::value(&topic), &self.0)?.unwrap_or_default());
        Ok(())
    }
}

/// Writes a late record's dead letter with the serde of its own input.
#[derive(Clone)]
pub(super) struct LateSerde<K, A>(PhantomData<fn() -> (K, A)>);

impl<K, A> LateSerde<K, A> {
    pub fn new() -> Self {
        Self(PhantomData)
    }
}

impl<K: Data, A: Data> Serde for LateSerde<K, A> {
    type Item = Contribution<K, A>;

    fn serialize(
        &mut self,
        place: Place<'_>,
        item: &Self::Item,
        out: &mut Vec<u8>,
    ) -> Result<(), SerdeError> {
        item.0.serialize(place, out)
    }

    fn deserialize(
        &mut self,
        _: Place<'_>,
        _: &[u8],
        _: &mut Headers,
    ) -> Result<Self::Item, SerdeError> {
        Err(SerdeError::invalid("a cogroup's merged input is never read"))
    }

    fn is_null(&self, item: &Self::Item) -> bool {
        item.0.is_null()
    }
}
