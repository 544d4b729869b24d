//! Grouping and tables for streams that need no more said about them.

use std::marker::PhantomData;

use super::{Grouped, KGroupedStream, KStream, KTable};
use crate::Headers;
use crate::processor::Data;
use crate::serdes::{Place, Serde, SerdeError};
use crate::state::Store;

impl<K: Data, V: Data> KStream<K, V> {
    /// As [`group_by_key`](Self::group_by_key), for a stream that still has the keys of its topic.
    /// Nothing is repartitioned, so it needs no serdes. If the keys may have changed, `build` fails.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// let visits = Store::in_memory("visits", Utf8, Long);
    /// builder.stream("in", Consumed::with(Utf8, Utf8)).grouped().count(&visits);
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// driver.input("in", Utf8, Utf8).pipe("ann", "/home")?;
    /// assert_eq!(driver.store(&visits)?.get(&"ann".into())?, Some(1));
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn grouped(&self) -> KGroupedStream<K, V> {
        if self.is_rekeyed {
            self.report(
                "the keys may have changed, so grouping has to write the records to a topic; in \
                 place of grouped(), call group_by_key(Grouped::with(key_serde, value_serde))",
            );
        }
        self.group_by_key(Grouped::with(NoSerde(PhantomData), NoSerde(PhantomData)))
    }
}

/// [`KStream::to_table`] for a stream whose values are no `Option`. It is in the prelude.
pub trait ToTable<K, V> {
    /// Reads the stream as updates of a table. It is repartitioned first if its keys have changed.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// let prices = Store::in_memory("prices", Utf8, Long);
    /// builder.stream("in", Consumed::with(Utf8, Long)).to_table(&prices);
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for price in [3, 4] {
    ///     driver.input("in", Utf8, Long).pipe("tea", price)?;
    /// }
    /// assert_eq!(driver.store(&prices)?.get(&"tea".into())?, Some(4));
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    fn to_table(&self, store: &Store<K, V>) -> KTable<K, V>;
}

// A trait, so that a stream of `Option`s still tells its store what the rows are.
impl<K: Data, V: Data> ToTable<K, V> for KStream<K, V> {
    fn to_table(&self, store: &Store<K, V>) -> KTable<K, V> {
        self.map_values(|_, value| Some(value)).to_table(store)
    }
}

/// It refuses to write, so the dead letter of a late record holds the input.
#[derive(Clone)]
struct NoSerde<T>(PhantomData<fn() -> T>);

impl<T: Data> Serde for NoSerde<T> {
    type Item = T;

    fn serialize(&mut self, _: Place<'_>, _: &T, _: &mut Vec<u8>) -> Result<(), SerdeError> {
        Err(no_serde())
    }

    fn deserialize(&mut self, _: Place<'_>, _: &[u8], _: &mut Headers) -> Result<T, SerdeError> {
        Err(no_serde())
    }
}

fn no_serde() -> SerdeError {
    SerdeError::invalid("grouped() has no serdes; call group_by_key, which takes them")
}
