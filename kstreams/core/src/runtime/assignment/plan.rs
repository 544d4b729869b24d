//! Where each partition should be, worked out from the members' posts alone.
//!
//! Nothing moves unless that evens the load by threads, or brings a partition back to an instance
//! that has restarted. A partition moves only once its target has a warm copy. One without an owner
//! goes at once to the best copy there is.

use std::cmp::Reverse;

use super::Partitions;
use super::post::{Freshness, Post};

/// A place in the list of members.
type Member = usize;

pub(super) struct Plan<'a> {
    /// Those that are not leaving, in the order of their instance ids.
    members: Vec<&'a Post>,
    /// By partition: who runs it now or next, and who should in the end.
    owners: Vec<Member>,
    targets: Vec<Member>,
}

/// One member's part in a plan.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Share {
    /// What it should hold or ask for.
    pub claimed: Partitions,
    /// What it should run, once nobody else claims it.
    pub owned: Partitions,
    /// What it should keep a standby of.
    pub followed: Partitions,
    /// What it should have in the end.
    pub targeted: Partitions,
}

/// How many partitions each member has, to be compared by threads.
struct Loads(Vec<(usize, usize)>);

impl Loads {
    fn new(members: &[&Post], of: impl Iterator<Item = Member>) -> Self {
        let mut loads = Self(members.iter().map(|it| (0, it.threads.max(1))).collect());
        of.for_each(|member| loads.0[member].0 += 1);
        loads
    }

    /// For each thread, with `more` partitions. The unit is fine enough for the most threads.
    fn with(&self, member: Member, more: usize) -> u64 {
        let (partitions, threads) = self.0[member];
        (((partitions + more) as u64) << 32) / threads as u64
    }
}

impl<'a> Plan<'a> {
    /// Members that read other topics cannot share the work, so those that already have it go on.
    /// `None` if all are leaving.
    pub fn new(posts: impl Iterator<Item = &'a Post>) -> Option<Self> {
        let mut members: Vec<_> = posts.filter(|post| !post.is_leaving).collect();
        members.sort_by_key(|post| (&post.instance, &post.member));
        let shape = &members.iter().copied().min_by_key(|post| post.held.is_empty())?.shape;
        members.retain(|post| post.shape == *shape);
        let owners = owners(&members);
        Some(Self { targets: targets(&members, &owners), owners, members })
    }

    /// `None` for a member that has no part in it.
    pub fn share(&self, member: &str) -> Option<Share> {
        let me = self.members.iter().position(|post| post.member == member)?;
        let (own, mut share) = (self.members[me], Share::default());
        for (partition, (&owner, &target)) in (0..).zip(self.owners.iter().zip(&self.targets)) {
            let is_wanted = target == me && own.is_warm(partition);
            if owner == me || (is_wanted && self.members[owner].held.contains(&partition)) {
                share.claimed.insert(partition);
            }
            share.owned.extend((owner == me).then_some(partition));
            share.targeted.extend((target == me).then_some(partition));
        }
        let followers = (0..).zip(self.followers());
        share.followed = followers.filter(|(_, all)| all.contains(&me)).map(|it| it.0).collect();
        Some(share)
    }

    /// By partition: its standbys, and its target while that warms up.
    fn followers(&self) -> Vec<Vec<Member>> {
        let (members, stateful) = (&self.members, self.members[0].shape.stateful);
        let wanted = members.iter().map(|it| it.standbys).max().unwrap_or(0).min(members.len() - 1);
        let threads: usize = members.iter().map(|it| it.threads).sum();
        let fair = |member: Member| {
            (stateful as usize * wanted * members[member].threads).div_ceil(threads.max(1))
        };
        let mut loads = Loads::new(members, std::iter::empty());
        let followers = |(partition, (&owner, &target)): (i32, (&Member, &Member))| {
            let mut others: Vec<_> = (0..members.len()).filter(|&it| it != target).collect();
            others.sort_by_key(|&it| {
                let freshness = members[it].freshness(partition).min(Some(Freshness::Following));
                (loads.0[it].0 >= fair(it), Reverse(freshness), loads.with(it, 1))
            });
            let spare = others.split_off(wanted);
            others.iter().for_each(|&it| loads.0[it].0 += 1);
            let mut chosen: Vec<_> =
                others.into_iter().chain([target]).filter(|&it| it != owner).collect();
            // A warm copy is given up only for another.
            let is_warm = |it: &Member| *it != owner && members[*it].is_warm(partition);
            let lacking = wanted.saturating_sub(chosen.iter().filter(|it| is_warm(it)).count());
            chosen.extend(spare.into_iter().filter(is_warm).take(lacking));
            chosen
        };
        (0..stateful).zip(self.owners.iter().zip(&self.targets)).map(followers).collect()
    }
}

/// A holder gives way to whoever asks.
fn owners(members: &[&Post]) -> Vec<Member> {
    let claimant = |partition| {
        let asker = members.iter().position(|it| it.asked.contains(&partition));
        asker.or_else(|| members.iter().position(|it| it.held.contains(&partition)))
    };
    let claimants: Vec<_> = members[0].shape.partitions().map(claimant).collect();
    let mut loads = Loads::new(members, claimants.iter().flatten().copied());
    let owner = |(partition, claimant): (i32, Option<Member>)| {
        claimant.unwrap_or_else(|| {
            let best = (0..members.len()).min_by_key(|&it| {
                let post = members[it];
                let (is_warm, has_copy) =
                    (post.is_warm(partition), post.freshness(partition).is_some());
                (!is_warm, !has_copy, !post.former.contains(&partition), loads.with(it, 1))
            });
            best.inspect(|&it| loads.0[it].0 += 1).unwrap_or_default()
        })
    };
    (0..).zip(claimants).map(owner).collect()
}

/// The low numbers have a task of every sub-topology and the high ones only of the widest, so each
/// band between two task counts is evened out in turn.
fn targets(members: &[&Post], owners: &[Member]) -> Vec<Member> {
    let former = |partition| members.iter().position(|it| it.former.contains(&partition));
    let mut targets: Vec<_> = (0..).zip(owners).map(|(n, &it)| former(n).unwrap_or(it)).collect();
    let mut start = 0;
    for &end in &members[0].shape.counts {
        let band = std::mem::replace(&mut start, end)..end;
        let mut loads = Loads::new(members, targets[..end as usize].iter().copied());
        while let Some(taker) = (0..members.len()).min_by_key(|&it| loads.with(it, 1))
            && let Some(partition) = band.clone().min_by_key(|&partition| {
                let (giver, owner) = (targets[partition as usize], owners[partition as usize]);
                let freshness = members[taker].freshness(partition);
                (Reverse(loads.with(giver, 0)), owner != taker, Reverse(freshness))
            })
            && loads.with(targets[partition as usize], 0) > loads.with(taker, 1)
        {
            loads.0[std::mem::replace(&mut targets[partition as usize], taker)].0 -= 1;
            loads.0[taker].0 += 1;
        }
    }
    targets
}
