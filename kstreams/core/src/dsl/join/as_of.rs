//! Joining a stream to a versioned table: each record looks up the row of its own time.

use std::sync::Arc;

use crate::dsl::view::{History, PastLookup};
use crate::processor::{Context, Data, Processor};
use crate::state::AsOf;
use crate::{KStream, Record, Result};

const KIND: &str = "KSTREAM-JOIN";

struct EnrichAsOf<K, T, J> {
    lookup: PastLookup<K, T>,
    join: Arc<J>,
}

impl<K: Data, V: Data, T: Data, R: Data, J> Processor<K, V, K, R> for EnrichAsOf<K, T, J>
where
    J: Fn(V, Option<T>) -> Option<R> + 'static,
{
    fn process(&mut self, context: &mut Context<'_, K, R>, record: Record<K, V>) -> Result<()> {
        let Record { key, value, timestamp, headers } = record;
        // To join it with nothing would be a wrong result that nobody could tell from a right one.
        let AsOf::Known(row) = (self.lookup)(&key, timestamp)? else {
            let message = format_args!(
                "its time is {timestamp}, and the table's history no longer has the row of that time"
            );
            return context.refuse_as_late(KIND, message);
        };
        (self.join)(value, row)
            .map_or(Ok(()), |value| context.forward(Record { key, value, timestamp, headers }))
    }
}

impl<K: Data, V: Data> KStream<K, V> {
    pub(super) fn look_up_as_of<T: Data, R: Data>(
        &self,
        history: &History<K, T>,
        join: impl Fn(V, Option<T>) -> Option<R> + Send + Sync + 'static,
    ) -> KStream<K, R> {
        let (past, join) = (history.past.clone(), Arc::new(join));
        let joined =
            self.attach(KIND, move |setup| EnrichAsOf { lookup: past(setup), join: join.clone() });
        joined.check_same_builder(&history.versions);
        joined
    }
}
