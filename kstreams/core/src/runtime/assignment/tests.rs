//! Plans are followed to their end by members that do as they are told, in any order.

use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;

use super::Partitions;
use super::crew::spread;
use super::plan::Plan;
use super::post::{Freshness, Post, Shape};

struct Fleet {
    members: Vec<Post>,
    template: Post,
    /// Since the last event: how often a partition has changed hands, and gone to a cold member.
    moves: usize,
    cold_starts: usize,
}

impl Fleet {
    fn new(counts: &[i32], stateful: i32, standbys: usize) -> Self {
        let mut template = Post::default();
        template.shape = Shape { inputs: 0, counts: counts.iter().copied().collect(), stateful };
        template.standbys = standbys;
        Self { members: Vec::new(), template, moves: 0, cold_starts: 0 }
    }

    fn join(&mut self, name: usize, threads: usize) -> &mut Post {
        let mut post = self.template.clone();
        (post.member, post.instance, post.threads) = (name.to_string(), name.to_string(), threads);
        self.members.push(post);
        self.members.last_mut().unwrap()
    }

    /// One member follows the plan, and one of its standbys catches up. Says whether it has changed.
    fn act(&mut self, index: usize) -> bool {
        let before = self.members[index].clone();
        let share = Plan::new(self.members.iter()).unwrap().share(&before.member).unwrap();
        let is_free = |it: &i32| self.members.iter().filter(|post| post.claims(*it)).count() == 1;
        let is_granted = |it: &i32| before.held.contains(it) || (before.claims(*it) && is_free(it));
        let held: Partitions = share.owned.iter().copied().filter(is_granted).collect();
        let own = &mut self.members[index];
        self.moves += (&held - &before.held).len();
        self.cold_starts += (&held - &before.held).iter().filter(|it| !own.is_warm(**it)).count();
        own.asked = &(&share.claimed - &held) - &before.held;
        own.former = &(&own.former & &share.targeted) - &held;
        let is_kept = |it: &i32| before.asked.contains(it) || own.asked.contains(it);
        let kept = before.copies.keys().copied().filter(|it| before.follows(*it)).filter(is_kept);
        own.copies = before.copies.keys().map(|&it| (it, Freshness::Stored)).collect();
        let mut warms_up = true;
        for partition in share.followed.iter().copied().chain(kept) {
            let is_warm = before.is_warm(partition)
                || (before.follows(partition) && std::mem::take(&mut warms_up));
            let freshness = if is_warm { Freshness::Warm } else { Freshness::Following };
            own.copies.insert(partition, freshness);
        }
        own.copies.retain(|partition, _| !held.contains(partition));
        own.held = held;
        *own != before
    }

    fn settle(&mut self, order: &[usize]) {
        (self.moves, self.cold_starts) = (0, 0);
        let count = self.members.len();
        let turns = || order.iter().map(move |it| it % count).chain(0..count);
        let rests = (0..200).any(|_| turns().filter(|&index| self.act(index)).count() == 0);
        assert!(rests, "the plan never comes to rest: {:#?}", self.members);
    }

    fn held(&self) -> Vec<Partitions> {
        self.members.iter().map(|post| post.held.clone()).collect()
    }

    fn assert_is_even_and_covered(&self) {
        let Post { shape, standbys, .. } = &self.template;
        for partition in shape.partitions() {
            let count =
                |has: &dyn Fn(&Post) -> bool| self.members.iter().filter(|it| has(it)).count();
            assert_eq!(count(&|post| post.held.contains(&partition)), 1);
            let wanted = if partition < shape.stateful { *standbys } else { 0 };
            assert_eq!(count(&|post| post.follows(partition)), wanted.min(self.members.len() - 1));
        }
        for (a, b) in self.members.iter().flat_map(|a| self.members.iter().map(move |b| (a, b))) {
            for &end in &shape.counts {
                let [many, few] = [a, b].map(|post| post.held.range(..end).count());
                assert!(many * b.threads <= (few + 1) * a.threads, "{:#?}", self.members);
            }
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn plans_come_to_an_even_rest_and_move_no_task_to_a_cold_member(
        counts in vec(1..14, 1..3),
        standbys in 0..3usize,
        events in vec((any::<bool>(), 1..4usize), 1..8),
        order in vec(0..7usize, 0..5),
    ) {
        let mut fleet = Fleet::new(&counts, counts[0], standbys);
        fleet.join(50, 1);
        fleet.settle(&order);
        for (index, (is_join, number)) in events.into_iter().enumerate() {
            let is_join = is_join || fleet.members.len() == 1;
            match is_join {
                true => drop(fleet.join(number * 20 + index + 1, number)),
                false => drop(fleet.members.remove(number % fleet.members.len())),
            }
            fleet.settle(&order);
            fleet.assert_is_even_and_covered();
            prop_assert!(fleet.cold_starts == 0 || (!is_join && standbys == 0));
        }
    }

    #[test]
    fn threads_get_equal_parts_and_keep_what_they_can(
        before in proptest::collection::btree_map(0..12, 0..3usize, 0..12),
        partitions in proptest::collection::btree_set(0..12, 0..12),
    ) {
        let seats = spread(&partitions, [&before, &BTreeMap::new()], 3);
        prop_assert!(seats.keys().eq(&partitions));
        let loads = [0, 1, 2].map(|worker| seats.values().filter(|it| **it == worker).count());
        prop_assert!(loads.iter().max().unwrap() - loads.iter().min().unwrap() <= 1);
        prop_assert_eq!(spread(&partitions, [&seats, &before], 3), seats);
    }
}

fn fleet_of(count: usize) -> Fleet {
    let mut fleet = Fleet::new(&[12], 12, 1);
    for name in 0..count {
        fleet.join(name, 1);
        fleet.settle(&[]);
    }
    fleet
}

#[test]
fn a_join_moves_only_the_newcomers_share() {
    assert_eq!([2, 3, 4].map(|count| fleet_of(count).moves), [6, 4, 3]);
}

#[test]
fn a_member_that_restarts_gets_back_what_it_had() {
    for (count, index) in [(2, 0), (3, 1), (4, 3), (5, 2)] {
        let mut fleet = fleet_of(count);
        let (before, stopped) = (fleet.held(), fleet.members.remove(index));
        fleet.settle(&[]);
        let restarted = fleet.join(index, 1);
        restarted.copies = stopped.held.iter().map(|&it| (it, Freshness::Stored)).collect();
        restarted.former = stopped.held;
        fleet.settle(&[]);
        assert_eq!(fleet.members.last().unwrap().held, before[index]);
    }
}

#[test]
fn a_task_without_an_owner_goes_to_its_folder_before_an_idle_member() {
    let mut fleet = Fleet::new(&[4], 4, 0);
    fleet.join(0, 1);
    fleet.join(1, 1).copies = (0..3).map(|it| (it, Freshness::Stored)).collect();
    let share = Plan::new(fleet.members.iter()).unwrap().share("1").unwrap();
    assert_eq!(share.owned, [0, 1, 2].into());
}

#[test]
fn the_stored_form_is_fixed_and_another_format_is_passed_over() {
    let text = r#"{"format":1,"member":"m","serial":3,"instance":"i","address":null,"threads":2,"standbys":1,"shape":{"inputs":7,"counts":[4],"stateful":4},"is_leaving":false,"held":[0],"asked":[1],"former":[2],"copies":{"1":"Warm","2":"Following","3":"Stored"}}"#;
    assert_eq!(Post::from_bytes(text.as_bytes()).unwrap().to_bytes(), text.as_bytes());
    assert_eq!(Post::from_bytes(text.replace(r#""format":1"#, r#""format":2"#).as_bytes()), None);
}
