//! Shares an instance's partitions among its workers, and keeps track of what they still have.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::Partitions;
use crate::runtime::Instance;
use crate::runtime::ports::Group;

/// A worker that takes no step for this long is stuck, as in Kafka's `max.poll.interval.ms`.
const STUCK_AFTER: Duration = Duration::from_secs(300);
/// The most that one look counts towards that, since the whole process may have been frozen.
const LONGEST_LOOK: Duration = Duration::from_secs(10);

/// Passes between the steward and one worker.
#[derive(Default)]
pub(in crate::runtime) struct Duty {
    order: Option<Order>,
    /// The worker may still commit for these.
    pub owned: Partitions,
    /// Its standbys that have caught up.
    pub warm: Partitions,
    has_stepped: bool,
}

pub(in crate::runtime) enum Order {
    Work(Work),
    /// The instance has lost its place in the group, so others may have had its tasks.
    Dismissal,
}

/// All that a worker is to have.
pub(in crate::runtime) struct Work {
    pub active: Partitions,
    pub standby: Partitions,
    /// `None` for a topology of global tables alone.
    pub group: Option<Box<dyn Group>>,
}

impl Duty {
    /// The partitions of an order count as the worker's from the moment that it takes it.
    pub fn take_order(&mut self) -> Option<Order> {
        if let Some(Order::Work(work)) = &self.order {
            self.owned.extend(&work.active);
        }
        self.has_stepped = true;
        self.order.take()
    }

    /// For an order that cannot be followed just now, unless a later one has come.
    pub fn put_back(&mut self, order: Order) {
        self.order.get_or_insert(order);
    }
}

/// By partition, the index of its worker.
type Seats = BTreeMap<i32, usize>;

pub(super) struct Crew {
    instance: Arc<Instance>,
    /// The active partitions and the standbys. `None` while the workers have no orders.
    seats: Option<(Seats, Seats)>,
    /// For each worker, how long it has taken no step.
    still_for: Vec<Duration>,
    looked_at: Duration,
}

impl Crew {
    pub fn new(instance: &Arc<Instance>) -> Self {
        Self {
            instance: instance.clone(),
            seats: None,
            still_for: vec![Duration::ZERO; instance.config.threads],
            looked_at: instance.clock.uptime(),
        }
    }

    pub fn has_orders(&self) -> bool {
        self.seats.is_some()
    }

    /// Tells the workers if anything has changed for them, or if `is_news` anyway.
    pub fn assign(
        &mut self,
        (active, standby): (&Partitions, &Partitions),
        group: impl Fn() -> Option<Box<dyn Group>>,
        is_news: bool,
    ) {
        let (none, threads) = (Default::default(), self.still_for.len());
        let (was_active, was_standby) = self.seats.as_ref().unwrap_or(&none);
        let seats = (
            spread(active, [was_active, was_standby], threads),
            spread(standby, [was_standby, was_active], threads),
        );
        let part = |(active, standby): &(Seats, Seats), worker| {
            [active, standby].map(|seats| {
                Partitions::from_iter(seats.iter().filter(|it| *it.1 == worker).map(|it| *it.0))
            })
        };
        for worker in 0..threads {
            let own = part(&seats, worker);
            if is_news || self.seats.as_ref().is_none_or(|before| part(before, worker) != own) {
                let [active, standby] = own;
                self.give(worker, Order::Work(Work { active, standby, group: group() }));
            }
        }
        self.seats = Some(seats);
    }

    /// Has the workers drop all their tasks without a commit.
    pub fn dismiss(&mut self) {
        if self.seats.take().is_some() {
            (0..self.still_for.len()).for_each(|worker| self.give(worker, Order::Dismissal));
        }
    }

    /// For an instance that stops: its workers take on nothing more.
    pub fn withdraw_orders(&mut self) {
        self.seats = None;
        self.instance.duties.iter().for_each(|duty| duty.lock().order = None);
    }

    /// What the workers may commit for, now or once they have their orders.
    pub fn held(&self) -> Partitions {
        let mut held: Partitions = self.seats.iter().flat_map(|it| it.0.keys()).copied().collect();
        self.instance.duties.iter().for_each(|duty| held.extend(&duty.lock().owned));
        held
    }

    /// The standbys, each with whether it has caught up.
    pub fn standbys(&self) -> impl Iterator<Item = (i32, bool)> {
        self.seats.iter().flat_map(|it| &it.1).map(|(&partition, &worker)| {
            (partition, self.instance.duties[worker].lock().warm.contains(&partition))
        })
    }

    /// Closes the stores that a worker has put down and no other is to pick up.
    pub fn close_unwanted_stores(&self) {
        let Some((active, standby)) = &self.seats else { return };
        let is_wanted = |number| active.contains_key(&number) || standby.contains_key(&number);
        let mut parked = self.instance.parked.lock();
        let unwanted: Vec<_> = parked.extract_if(.., |id, _| !is_wanted(id.partition)).collect();
        // Closing takes time, and workers need the lock.
        drop(parked);
        drop(unwanted);
    }

    pub fn has_stuck_worker(&mut self) -> bool {
        let now = self.instance.clock.uptime();
        let passed = (now - std::mem::replace(&mut self.looked_at, now)).min(LONGEST_LOOK);
        for (still_for, duty) in self.still_for.iter_mut().zip(&self.instance.duties) {
            let has_stepped = std::mem::take(&mut duty.lock().has_stepped);
            *still_for = if has_stepped { Duration::ZERO } else { *still_for + passed };
        }
        self.still_for.iter().any(|still_for| *still_for >= STUCK_AFTER)
    }

    fn give(&self, worker: usize, order: Order) {
        self.instance.duties[worker].lock().order = Some(order);
        self.instance.bells[worker].ring();
    }
}

/// Gives the workers equal parts. As far as that allows, a partition keeps its seat in the first of
/// `before`, and otherwise takes the one that it had in the second.
pub(super) fn spread(partitions: &Partitions, before: [&Seats; 2], threads: usize) -> Seats {
    let (least, mut extras) = (partitions.len() / threads, partitions.len() % threads);
    let (mut seats, mut loads) = (Seats::new(), vec![0; threads]);
    for (&partition, &worker) in before.into_iter().flatten() {
        let has_room = loads[worker] < least || (loads[worker] == least && extras > 0);
        if has_room && partitions.contains(&partition) && !seats.contains_key(&partition) {
            extras -= usize::from(loads[worker] == least);
            loads[worker] += 1;
            seats.insert(partition, worker);
        }
    }
    for &partition in partitions {
        seats.entry(partition).or_insert_with(|| {
            let worker = (0..threads).min_by_key(|&it| loads[it]).unwrap_or_default();
            loads[worker] += 1;
            worker
        });
    }
    seats
}
