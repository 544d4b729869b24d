//! Lets a stream's records wait for the versions of a table that come late.

use std::time::Duration;

use crate::clock::millis;
use crate::dsl::parked::{Envelope, Silence, pack, private, unpack};
use crate::processor::{Context, Data, EventTime, Processor, Punctuation, Setup, WORK_SLICE};
use crate::serdes::Place;
use crate::state::{Queue, Store, Timeline};
use crate::topology::Timing;
use crate::{KStream, KTable, Record, Result};

/// The note with the number of records that have waited, which keeps those of one time in order.
const SEQUENCE: &str = "sequence";

/// How long a record waits before it is joined to a table. See [`KStream::join_table_with_grace`].
#[derive(Clone, Copy, Debug)]
pub struct JoinGrace {
    grace: i64,
    idle_timeout: Option<i64>,
}

impl JoinGrace {
    /// Until the stream's time is `grace` past the record's. The table's updates do not move that
    /// time.
    pub fn of(grace: Duration) -> Self {
        Self { grace: millis(grace), idle_timeout: None }
    }

    /// Also joins all that wait once the stream has had no record and no backlog for `timeout`.
    /// Without this, the last records wait until later ones come.
    #[must_use]
    pub fn release_when_idle(self, timeout: Duration) -> Self {
        Self { idle_timeout: Some(millis(timeout)), ..self }
    }
}

impl<K: Data, V: Data> KStream<K, V> {
    /// As [`join_table`](Self::join_table), for a [versioned table](crate::StreamsBuilder::versioned_table)
    /// whose updates may come after the records that need them. Each record first waits in `store`,
    /// and they are joined in the order of their timestamps. The table's history must be at least
    /// as long as the grace. A stream whose keys have changed is repartitioned first.
    ///
    /// ```
    /// # use {kstreams::{prelude::*, testing::TestDriver}, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// # let orders = builder.stream("orders", Consumed::with(Utf8, Long));
    /// # let history = Store::in_memory("prices", Utf8, Long).versioned(Duration::from_secs(3600));
    /// # let prices = builder.versioned_table("prices", Consumed::with(Utf8, Long), &history);
    /// let (grace, waiting) = (JoinGrace::of(Duration::from_secs(1)), Store::in_memory("waiting", Utf8, Long));
    /// let joined = orders.join_table_with_grace(&prices, |count, price| count * price, grace, &waiting);
    /// # joined.to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// driver.input("orders", Utf8, Long).pipe_at("tea", 2, 150)?;
    /// driver.input("prices", Utf8, Long).pipe_at("tea", 3, 100)?;
    /// driver.input("orders", Utf8, Long).pipe_at("tea", 1, 1150)?;
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [6]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn join_table_with_grace<T: Data, R: Data>(
        &self,
        table: &KTable<K, T>,
        join: impl Fn(V, T) -> R + Send + Sync + 'static,
        grace: JoinGrace,
        store: &Store<K, V>,
    ) -> KStream<K, R> {
        self.wait_for(table, grace, store).join_table(table, join)
    }

    /// As [`join_table_with_grace`](Self::join_table_with_grace), but keeps the records that have no
    /// row. One with a null key does not wait.
    ///
    /// ```
    /// # use {kstreams::{prelude::*, testing::TestDriver}, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// # let orders = builder.stream("orders", Consumed::with(Utf8, Long));
    /// # let history = Store::in_memory("prices", Utf8, Long).versioned(Duration::from_secs(3600));
    /// # let prices = builder.versioned_table("prices", Consumed::with(Utf8, Long), &history);
    /// # let waiting = Store::in_memory("waiting", Utf8, Long);
    /// let grace = JoinGrace::of(Duration::from_secs(1)).release_when_idle(Duration::from_secs(5));
    /// let joined = orders.left_join_table_with_grace(&prices, |_, price| price.unwrap_or(-1), grace, &waiting);
    /// # joined.to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// driver.input("orders", Utf8, Long).pipe("tea", 2)?;
    /// driver.advance_wall_clock(Duration::from_secs(5))?;
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [-1]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn left_join_table_with_grace<T: Data, R: Data>(
        &self,
        table: &KTable<K, T>,
        join: impl Fn(V, Option<T>) -> R + Send + Sync + 'static,
        grace: JoinGrace,
        store: &Store<K, V>,
    ) -> KStream<K, R> {
        self.wait_for(table, grace, store).left_join_table(table, join)
    }

    fn wait_for<T>(&self, table: &KTable<K, T>, grace: JoinGrace, store: &Store<K, V>) -> Self {
        let (input, store) = (self.by_key(store.name(), &store.key, &store.value), private(store));
        let open_for = grace.grace.saturating_add(grace.idle_timeout.unwrap_or(0));
        let waited = input
            .attach("KSTREAM-GRACE", move |setup| Wait::new(setup, grace, &store))
            .timed(Timing::Holds { open_for, grace: None });
        match &table.view.history {
            None => waited.report("a grace needs a versioned table; see Store::versioned"),
            Some(history) if history.retention < grace.grace => {
                waited.report("the grace is longer than the table's history");
            }
            Some(_) => {}
        }
        waited
    }
}

/// A record's key, value and the rest, as it waits.
type Waiting<'a> = (&'a [u8], Option<&'a [u8]>, Envelope<'a>);

struct Wait<K, V> {
    grace: i64,
    store: Store<K, V>,
    changelog: String,
    queue: Queue,
    notes: Timeline,
    time: EventTime,
    silence: Silence,
}

impl<K: Data, V: Data> Wait<K, V> {
    fn new(setup: &mut Setup<'_>, grace: JoinGrace, store: &Store<K, V>) -> Self {
        let (bytes, _) = setup.bytes(&store.spec);
        let (changelog, notes) =
            (bytes.borrow().changelog.clone(), Timeline::new(bytes.clone(), 0));
        Self {
            grace: grace.grace,
            store: store.clone(),
            changelog,
            queue: Queue::new(bytes),
            time: EventTime::new(setup, notes.clone(), None),
            notes,
            silence: Silence::new(grace.idle_timeout),
        }
    }

    fn keep(&mut self, context: &Context<'_, K, V>, record: &Record<K, V>) -> Result<()> {
        let before = self.notes.note(SEQUENCE, |bytes| bytes.try_into().map(u64::from_be_bytes))?;
        let number = (before.and_then(Result::ok).unwrap_or(0) + 1).to_be_bytes();
        self.notes.set_note(SEQUENCE, &number, record.timestamp);
        let waiting: Waiting<'_> = (
            self.store.key.encode(Place::key(&self.changelog), &record.key)?.unwrap_or_default(),
            self.store.value.encode(Place::value(&self.changelog), &record.value)?,
            Envelope::new(record.timestamp, &record.headers, context.origin()),
        );
        self.queue.push(record.timestamp, &number, &pack(&waiting)?);
        Ok(())
    }

    fn has_due(&mut self, through: i64) -> Result<bool> {
        Ok(self.queue.first_time()?.is_some_and(|time| time <= through))
    }

    /// Sends a slice of the records up to `through`. The task comes back for the rest.
    fn release(&mut self, context: &mut Context<'_, K, V>, through: i64) -> Result<()> {
        let mut sent = 0;
        while self.has_due(through)? {
            if sent == WORK_SLICE || (sent > 0 && context.is_overdue()) {
                context.ask_for_more_time();
                return Ok(());
            }
            let Some(entry) = self.queue.pop()? else { break };
            let (key, value, envelope): Waiting<'_> = unpack(&entry.value, &self.changelog)?;
            let decoded = (
                self.store.key.decode(Place::key(&self.changelog), Some(key))?,
                self.store.value.decode(Place::value(&self.changelog), value)?,
            );
            let stored = context.stored(&self.changelog, (Some(key), value), envelope.timestamp);
            envelope.send(context, &self.time, decoded, stored)?;
            sent += 1;
        }
        self.time.pass_on(|now| now.saturating_sub(self.grace));
        Ok(())
    }
}

impl<K: Data, V: Data> Processor<K, V, K, V> for Wait<K, V> {
    fn process(&mut self, context: &mut Context<'_, K, V>, record: Record<K, V>) -> Result<()> {
        self.silence.interrupt();
        self.time.observe(record.timestamp, context.clock())?;
        let through = self.time.now().saturating_sub(self.grace);
        let is_next = record.timestamp <= through && !self.has_due(record.timestamp)?;
        match is_next || self.store.key.is_null(&record.key) {
            true => self.time.forward(context, record, None)?,
            false => self.keep(context, &record)?,
        }
        self.release(context, through)
    }

    fn punctuate(&mut self, context: &mut Context<'_, K, V>, _: Punctuation) -> Result<()> {
        self.time.tick(context.clock())?;
        let through = match self.silence.has_lasted(context) {
            true => i64::MAX,
            false => self.time.now().saturating_sub(self.grace),
        };
        self.release(context, through)
    }
}
