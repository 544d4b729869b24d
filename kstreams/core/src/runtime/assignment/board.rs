//! The members' posts, as far as this instance has read them, and which of those members are alive.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::members_topic;
use super::post::Post;
use crate::Result;
use crate::runtime::Instance;
use crate::runtime::hosts::{Holders, Host};
use crate::runtime::ports::{Fetched, Fetcher, Membership, Poster};

pub(super) struct Board {
    fetcher: Box<dyn Fetcher>,
    poster: Box<dyn Poster>,
    /// The offset to read next, and the end as of opening.
    next: i64,
    history_end: i64,
    /// The latest of each member that is not known to have gone.
    posts: BTreeMap<String, Post>,
    /// `None` until it has been called after the history was read.
    roll: Option<BTreeSet<String>>,
    /// By partition, the last member to say that it holds it.
    last_holders: BTreeMap<i32, String>,
    /// The last posts of members that have gone, and may have left a transaction open.
    departed: Vec<Post>,
    /// The last post of this instance as another member.
    pub predecessor: Option<Post>,
    pub has_news: bool,
}

impl Board {
    pub fn open(instance: &Instance, membership: &dyn Membership) -> Result<Self> {
        let mut fetcher = instance.log.follower(&instance.steward_bell)?;
        let (poster, place) =
            (membership.poster()?, [(members_topic(&instance.config.application_id), 0)]);
        let (starts, ends) = (instance.log.starts(&place)?, instance.log.ends(&place)?);
        fetcher.start(&starts)?;
        Ok(Self {
            fetcher,
            poster,
            next: starts[&place[0]],
            history_end: ends[&place[0]],
            posts: BTreeMap::new(),
            roll: None,
            last_holders: BTreeMap::new(),
            departed: Vec::new(),
            predecessor: None,
            has_news: false,
        })
    }

    pub fn post(&mut self, post: &Post) -> Result<()> {
        self.poster.post(post.instance.as_bytes(), &post.to_bytes())
    }

    /// Takes in what has arrived. `own` says who this member is.
    pub fn read(&mut self, own: &Post) -> Result<()> {
        self.fetcher.fetch(Duration::ZERO, &mut |fetched| {
            (.., self.next) = fetched.progress();
            if let Fetched::Record(record) = fetched
                && let Some(post) = record.value.and_then(Post::from_bytes)
                && self.posts.get(&post.member).is_none_or(|known| known.serial < post.serial)
            {
                if post.instance == own.instance && post.member != own.member {
                    self.predecessor = Some(post.clone());
                }
                self.last_holders.extend(post.held.iter().map(|&it| (it, post.member.clone())));
                self.posts.insert(post.member.clone(), post);
                self.has_news = true;
            }
            Ok(true)
        })
    }

    pub fn has_read_history(&self) -> bool {
        self.next >= self.history_end
    }

    /// A restart that keeps its place in the group causes no rebalance. Only its post tells of it.
    pub fn needs_roll(&self) -> bool {
        self.roll.as_ref().is_none_or(|roll| self.posts.keys().any(|it| !roll.contains(it)))
    }

    /// The roll must have been called since the last `read`. Says whether it has changed.
    pub fn set_roll(&mut self, roll: BTreeSet<String>) -> bool {
        let gone: Vec<_> = self.posts.extract_if(.., |member, _| !roll.contains(member)).collect();
        self.has_news = true;
        let before = self.roll.replace(roll).unwrap_or_default();
        // Those that went before the board was opened were seen to by whoever had their tasks next.
        self.departed.extend(gone.into_iter().map(|(_, post)| post).filter(|post| {
            (!post.held.is_empty() || !post.asked.is_empty())
                && (before.contains(&post.member)
                    || self.last_holders.values().any(|it| *it == post.member))
        }));
        self.roll.as_ref() != Some(&before)
    }

    /// The workers that have gone with no successor, by instance and index. It waits for a post from
    /// every member, since one that has only joined again may still be finishing a commit.
    pub fn take_dead_workers(&mut self) -> BTreeSet<(String, usize)> {
        if self.has_stranger() {
            return BTreeSet::new();
        }
        let workers = self.departed.drain(..).flat_map(|post| {
            let successor = self.posts.values().find(|it| it.instance == post.instance);
            let dead = successor.map_or(0, |it| it.threads)..post.threads;
            dead.map(move |worker| (post.instance.clone(), worker))
        });
        workers.collect()
    }

    pub fn has_roll(&self) -> bool {
        self.roll.is_some()
    }

    /// The posts of the members on the roll.
    pub fn members(&self) -> impl Iterator<Item = &Post> + Clone {
        self.roll.iter().flatten().filter_map(|member| self.posts.get(member))
    }

    /// Whether the roll has a member that has not posted.
    pub fn has_stranger(&self) -> bool {
        self.roll.iter().flatten().any(|member| !self.posts.contains_key(member))
    }

    pub fn shows(&self, post: &Post) -> bool {
        self.posts.get(&post.member) == Some(post)
    }

    /// It also counts those that have joined since the roll was called.
    pub fn has_rival(&self, own: &Post, partition: i32) -> bool {
        self.posts.values().any(|post| post.member != own.member && post.claims(partition))
    }

    /// By partition.
    pub fn holders(&self, own: &Post) -> Vec<Holders> {
        let host = |post: &Post| Host {
            address: post.address.clone(),
            is_this_instance: post.member == own.member,
        };
        let holders = |partition| {
            let mut standbys: Vec<_> = self.members().filter(|it| it.follows(partition)).collect();
            standbys.sort_by_key(|post| !post.is_warm(partition));
            Holders {
                active: self.members().find(|post| post.held.contains(&partition)).map(host),
                standbys: standbys.into_iter().map(host).collect(),
            }
        };
        own.shape.partitions().map(holders).collect()
    }
}
