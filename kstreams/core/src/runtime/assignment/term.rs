//! An instance's time in the group under one member id: what it claims, and what it then runs.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::Partitions;
use super::board::Board;
use super::crew::Crew;
use super::plan::Plan;
use super::post::{Freshness, Post};
use crate::runtime::Instance;
use crate::runtime::hosts::{Holders, Host};
use crate::runtime::output::producer_name;
use crate::runtime::ports::Membership;
use crate::{Error, Guarantee, Result, TaskId};

const ROLL_TIMEOUT: Duration = Duration::from_secs(5);
/// While the group rebalances. The end of that is announced anyway.
const ROLL_INTERVAL: Duration = Duration::from_millis(500);
/// Calls to a producer that fences another. If they do not suffice, the broker's timeout does it.
const FENCE_ATTEMPTS: usize = 40;

const STRANGER: &str = "a member of the group does not say which tasks it has, so it runs \
                        another release or another program; stop it";
const OTHER_TOPOLOGY: &str = "a member of the group runs another topology; stop it";

pub(super) struct Term {
    instance: Arc<Instance>,
    /// What it has to say. Its serial is that of the last post.
    pub own: Post,
    /// That post, unless it has to be made again.
    posted: Option<Post>,
    /// `None` while it is alone.
    pub board: Option<Board>,
    /// Whether no post of its own shows less than everything, so that it needs no board when alone.
    may_skip_board: bool,
    /// On the clock's uptime.
    pub roll_due: Option<Duration>,
    /// Whether the roll has changed since the workers last had orders.
    has_new_roll: bool,
    /// The partitions that have a folder.
    stored: Partitions,
    /// What keeps it from taking on tasks.
    pub obstacle: Option<Error>,
}

impl Term {
    /// `serial` is that of its last post under this member id, or 0.
    pub fn begin(instance: &Arc<Instance>, member: String, serial: u64) -> Self {
        let mut own = Post::new(instance, member);
        own.serial = serial;
        Self {
            instance: instance.clone(),
            own,
            posted: None,
            board: None,
            may_skip_board: serial == 0,
            roll_due: Some(Duration::ZERO),
            has_new_roll: false,
            stored: Partitions::new(),
            obstacle: None,
        }
    }

    /// After an error the board is read afresh. The workers keep what they have meanwhile.
    pub fn step(&mut self, membership: &dyn Membership, crew: &mut Crew) -> Result<()> {
        self.work(membership, crew).inspect_err(|_| {
            (self.board, self.posted, self.roll_due) = (None, None, Some(Duration::ZERO));
        })
    }

    /// From now on it only tells the others what its workers have let go of.
    pub fn leave(&mut self, crew: &mut Crew) {
        if !std::mem::replace(&mut self.own.is_leaving, true) {
            self.own.former.extend(crew.held());
            self.own.asked.clear();
        }
    }

    fn work(&mut self, membership: &dyn Membership, crew: &mut Crew) -> Result<()> {
        if let Some(board) = &mut self.board {
            board.read(&self.own)?;
            if !board.has_read_history() {
                return Ok(());
            }
            self.roll_due = self.roll_due.or(board.needs_roll().then_some(Duration::ZERO));
        }
        let now = self.instance.clock.uptime();
        if !self.own.is_leaving && self.roll_due.is_some_and(|due| due <= now) {
            self.roll_due = Some(now + ROLL_INTERVAL);
            let roll = membership.roll(ROLL_TIMEOUT)?;
            if let Some(roll) = roll.filter(|roll| roll.contains(&self.own.member)) {
                self.take_roll(roll, membership, crew)?;
            }
        }
        self.fence()?;
        let Some(board) = self.board.as_mut().filter(|board| board.has_roll()) else {
            return Ok(());
        };
        if self.posted.as_ref().is_some_and(|posted| board.shows(posted))
            && !self.own.is_leaving
            && std::mem::take(&mut board.has_news)
        {
            self.decide(membership, crew);
        }
        self.post(crew)
    }

    fn take_roll(
        &mut self,
        roll: BTreeSet<String>,
        membership: &dyn Membership,
        crew: &mut Crew,
    ) -> Result<()> {
        self.roll_due = None;
        match &mut self.board {
            None => {
                let is_alone = roll.len() == 1 && self.may_skip_board;
                if is_alone {
                    self.take_all(membership, crew);
                }
                // With transactions it looks once even if alone: to learn whom to fence, and to
                // tell its own successor.
                if !is_alone || (self.own.serial == 0 && self.has_transactions()) {
                    self.board = Some(Board::open(&self.instance, membership)?);
                    self.instance.steward_bell.ring();
                }
            }
            Some(board) => {
                if board.set_roll(roll) {
                    // A newcomer may find that the board no longer holds the last post.
                    (self.posted, self.has_new_roll) = (None, true);
                    self.stored = stored(&self.instance);
                    self.inherit(crew);
                }
            }
        }
        Ok(())
    }

    fn take_all(&mut self, membership: &dyn Membership, crew: &mut Crew) {
        let all = self.own.shape.partitions();
        let group = || Some(membership.group(&self.own.member));
        crew.assign((&all.clone().collect(), &Partitions::new()), group, true);
        let active = Some(Host { address: self.own.address.clone(), is_this_instance: true });
        self.instance.hosts.set(vec![Holders { active, standbys: Vec::new() }; all.len()]);
        self.obstacle = None;
    }

    /// Asks at once for what it held before a crash, unless another member has that by now.
    fn inherit(&mut self, crew: &Crew) {
        let Some(board) = &mut self.board else { return };
        let Some(before) = board.predecessor.take().filter(|_| !crew.has_orders()) else { return };
        let stateful = self.own.shape.stateful;
        let has_state = |it: &i32| *it >= stateful || self.stored.contains(it);
        let is_free = |it: &i32| !board.has_rival(&self.own, *it);
        let asked = before.held.iter().copied().filter(has_state).filter(is_free).collect();
        (self.own.asked, self.own.former) = (asked, &before.held | &before.former);
    }

    fn has_transactions(&self) -> bool {
        self.instance.config.guarantee == Guarantee::ExactlyOnce
    }

    /// Ends the open transactions of members that have died, which would hide the ends of their
    /// changelogs and hold back their offsets until they time out. One member is enough for that.
    fn fence(&mut self) -> Result<()> {
        let dead = self.board.as_mut().map(Board::take_dead_workers).unwrap_or_default();
        let Instance { config, log, .. } = &*self.instance;
        let members = self.board.iter().flat_map(Board::members).filter(|it| !it.is_leaving);
        if dead.is_empty()
            || !self.has_transactions()
            || members.map(|post| &post.instance).min().is_some_and(|it| *it < self.own.instance)
        {
            return Ok(());
        }
        for (instance, worker) in dead {
            let (own_log, name) = (log.clone(), producer_name(config, &instance, worker));
            log.aside(Box::new(move || {
                let fenced = own_log.producer(&name).and_then(|mut producer| {
                    let mut attempts = (0..FENCE_ATTEMPTS).map(|_| producer.initialize());
                    attempts.find(|it| !matches!(it, Ok(false))).transpose()
                });
                if let Err(error) = fenced {
                    tracing::warn!("the transaction of {name} is left to time out: {error}");
                }
            }))?;
        }
        Ok(())
    }

    /// Follows the plan. The board shows this member's last post.
    fn decide(&mut self, membership: &dyn Membership, crew: &mut Crew) {
        let Some(board) = &self.board else { return };
        self.instance.hosts.set(board.holders(&self.own));
        let blocked =
            |cause: &str| Error::Kafka { action: "start tasks".into(), cause: cause.into() };
        if board.has_stranger() {
            self.obstacle = Some(blocked(STRANGER));
            return;
        }
        let share = Plan::new(board.members()).and_then(|plan| plan.share(&self.own.member));
        self.obstacle = share.is_none().then(|| blocked(OTHER_TOPOLOGY));
        let Some(share) = share else {
            self.own.asked.clear();
            return crew.dismiss();
        };
        let own = &self.own;
        let is_granted =
            |it: &i32| own.held.contains(it) || (own.claims(*it) && !board.has_rival(own, *it));
        let active: Partitions = share.owned.iter().copied().filter(is_granted).collect();
        let asked = &(&share.claimed - &active) - &own.held;
        let awaited = asked.iter().filter(|it| own.follows(**it));
        let standby = share.followed.iter().chain(awaited).copied().collect();
        // Until then the workers would take the instance for one that has no tasks.
        if crew.has_orders() || !active.is_empty() || asked.is_empty() {
            let group = || Some(membership.group(&own.member));
            crew.assign((&active, &standby), group, std::mem::take(&mut self.has_new_roll));
        }
        let has_all = own.held.len() == own.shape.partitions().len() && active == own.held;
        if has_all && board.members().count() == 1 && !board.needs_roll() {
            (self.board, self.posted, self.may_skip_board) = (None, None, true);
        }
        self.own.former = &(&self.own.former & &share.targeted) - &active;
        (self.own.asked, self.stored) = (asked, stored(&self.instance));
    }

    fn post(&mut self, crew: &Crew) -> Result<()> {
        let (Some(board), own) = (&mut self.board, &mut self.own) else { return Ok(()) };
        own.held = crew.held();
        let freshness = |is_warm| if is_warm { Freshness::Warm } else { Freshness::Following };
        let stored = self.stored.iter().map(|&partition| (partition, Freshness::Stored));
        let standbys = crew.standbys().map(|(partition, is_warm)| (partition, freshness(is_warm)));
        own.copies = stored.chain(standbys).filter(|it| !own.held.contains(&it.0)).collect();
        if self.posted.as_ref() != Some(own) {
            (own.serial, self.may_skip_board) = (own.serial + 1, false);
            board.post(own)?;
            self.posted = Some(own.clone());
        }
        Ok(())
    }
}

/// Only the choice among instances depends on it, so a folder that cannot be listed counts as empty.
fn stored(instance: &Instance) -> Partitions {
    let folders = instance.directory.folders().unwrap_or_default();
    let has_folder = |task: &TaskId| folders.contains(&task.to_string());
    instance.layout.tasks().filter(has_folder).map(|task| task.partition).collect()
}
