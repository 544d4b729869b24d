//! Finds where tasks go on from, and refuses if the log no longer bears that out.
//!
//! The committed offsets come first, since they wait for the previous owner's commit. The ends taken
//! after them cover all of that owner's writes.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Instance;
use super::bookmark::{OffsetCopy, Recorded};
use super::first_offsets::first_offsets;
use super::patterns::Match;
use super::ports::{Commit, Commits, Fetched, Offsets, Partition};
use super::unlogged;
use crate::processor::Name;
use crate::state::{Checkpoint, StoreSpec};
use crate::{Error, Result, TaskId};

const COPY_WAIT: Duration = Duration::from_secs(5);

/// The records of the offsets topic.
type Copies = BTreeMap<Vec<u8>, Vec<u8>>;

pub(super) struct Location {
    pub offsets: Offsets,
    pub matches: Vec<Match>,
    /// `None` for a task that has never committed.
    pub recorded: Option<Recorded>,
    /// In the order of the sub-topology's stores.
    pub changelogs: Vec<Extent>,
    /// Input offsets that were deleted unread.
    pub lost: u64,
}

/// What the log holds of one partition.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub topic_id: u128,
    pub start: i64,
    pub end: i64,
}

impl Extent {
    /// Where an empty store starts.
    pub fn beginning(self, now: i64) -> Checkpoint {
        Checkpoint { topic_id: self.topic_id, offset: self.start, complete_at: now }
    }
}

/// An offset that the store's changelog had reached at the last commit.
pub(super) fn logged(store: &StoreSpec) -> Name {
    match store.is_logged {
        true => Name::of("logged", &store.name),
        false => unlogged::changes(&store.name),
    }
}

pub(super) fn extents(
    instance: &Instance,
    of: &[Partition],
) -> Result<BTreeMap<Partition, Extent>> {
    let (starts, ends) = (instance.log.starts(of)?, instance.log.ends(of)?);
    let extent = |at: &Partition| {
        let topic_id = instance.layout.topic_id(&at.0)?;
        Ok((at.clone(), Extent { topic_id, start: starts[at], end: ends[at] }))
    };
    of.iter().map(extent).collect()
}

pub(super) fn locate(
    instance: &Instance,
    tasks: &[TaskId],
    mut commits: Commits,
) -> Result<BTreeMap<TaskId, Location>> {
    let layout = &instance.layout;
    // Taken once, since they can change at any moment.
    let matches: Vec<_> = tasks.iter().map(|&task| (task, layout.matches_of(task))).collect();
    for found in matches.iter().flat_map(|(_, matches)| matches) {
        if commits.get(&found.partition).is_some_and(|commit| !found.is_meant_by(commit)) {
            commits.remove(&found.partition);
        }
    }
    let mut partitions: Vec<_> =
        matches.iter().flat_map(|(task, it)| inputs(instance, *task, it)).collect();
    let mut unknown: Vec<_> = partitions.iter().filter(|it| !commits.contains_key(it)).collect();
    let mut firsts = Offsets::new();
    if !unknown.is_empty() {
        let copies = read_copies(instance)?;
        commits.append(&mut from_copies(instance, &unknown, &copies)?);
        unknown.retain(|it| !commits.contains_key(it));
        firsts = first_offsets(instance, &unknown, |input| {
            Some(OffsetCopy::from_bytes(copies.get(OffsetCopy::key(input).as_bytes())?)?.metadata)
        })?;
    }
    partitions.extend(tasks.iter().flat_map(|&task| layout.changelogs(task)));
    let extents = extents(instance, &partitions)?;
    let located = |(task, matches)| {
        Ok((task, location(instance, (task, matches), (&commits, &firsts), &extents)?))
    };
    matches.into_iter().map(located).collect()
}

fn inputs(instance: &Instance, task: TaskId, matches: &[Match]) -> Vec<Partition> {
    let matched = matches.iter().map(|it| it.partition.clone());
    instance.layout.named_inputs(task).chain(matched).collect()
}

fn location(
    instance: &Instance,
    (task, matches): (TaskId, Vec<Match>),
    (commits, firsts): (&Commits, &Offsets),
    extents: &BTreeMap<Partition, Extent>,
) -> Result<Location> {
    let (mut offsets, mut lost, mut metadata) = (Offsets::new(), 0, Vec::new());
    for input in inputs(instance, task, &matches) {
        let (Extent { start, end, .. }, commit) = (extents[&input], commits.get(&input));
        let first = firsts.get(&input).map_or(start, |first| (*first).min(end).max(start));
        let (offset, (topic, partition)) = (commit.map_or(first, |it| it.offset), &input);
        if offset > end {
            let found = matches.iter().find(|it| it.partition == input);
            found.map_or(Ok(()), |it| it.check_present(&*instance.log))?;
            return Err(Error::doubt(
                format_args!(
                    "{topic}-{partition} ends at offset {end}, but was read up to {offset}"
                ),
                "it was recreated or cut short; set the group's offsets, or reset the application",
            ));
        }
        if offset < start {
            let found = format!(
                "{topic}-{partition} lost the offsets {offset} to {} before they were read",
                start - 1
            );
            if !instance.config.skip_lost_input {
                let advice = "raise its retention, and set skip_lost_input to go on without them";
                return Err(Error::doubt(found, advice));
            }
            tracing::warn!("{found}");
            lost += (start - offset) as u64;
        }
        metadata.extend(commit.map(|commit| &commit.metadata[..]));
        offsets.insert(input, offset.max(start));
    }
    let recorded = (!metadata.is_empty()).then(|| Recorded::read(metadata.into_iter()));
    let changelogs = whole_changelogs(instance, task, recorded.as_ref(), extents)?;
    Ok(Location { offsets, matches, recorded, changelogs, lost })
}

/// A standby reads no input, and does not wait for its owner's commit.
pub(super) fn locate_standbys(
    instance: &Instance,
    tasks: &[TaskId],
) -> Result<BTreeMap<TaskId, Location>> {
    let layout = &instance.layout;
    let inputs: Vec<_> = tasks.iter().flat_map(|&task| layout.inputs(task)).collect();
    let commits = instance.log.commits(&inputs)?;
    let changelogs: Vec<_> = tasks.iter().flat_map(|&task| layout.changelogs(task)).collect();
    let extents = extents(instance, &changelogs)?;
    let location = |&task: &TaskId| {
        let own = layout.inputs(task).filter_map(|input| commits.get(&input));
        let metadata: Vec<_> = own.map(|commit| &commit.metadata[..]).collect();
        let recorded = (!metadata.is_empty()).then(|| Recorded::read(metadata.into_iter()));
        let changelogs = whole_changelogs(instance, task, recorded.as_ref(), &extents)?;
        Ok((
            task,
            Location {
                offsets: Offsets::new(),
                matches: Vec::new(),
                recorded,
                changelogs,
                lost: 0,
            },
        ))
    };
    tasks.iter().map(location).collect()
}

fn whole_changelogs(
    instance: &Instance,
    task: TaskId,
    recorded: Option<&Recorded>,
    extents: &BTreeMap<Partition, Extent>,
) -> Result<Vec<Extent>> {
    let mut changelogs = Vec::new();
    let stores = &instance.topology.sub_topologies()[task.sub_topology].stores;
    for (store, changelog) in stores.iter().zip(instance.layout.changelogs(task)) {
        let extent = extents[&changelog];
        if recorded.is_some_and(|it| it.progress.get(logged(store)) > extent.end) {
            return Err(changelog_is_gone(&changelog));
        }
        changelogs.push(extent);
    }
    Ok(changelogs)
}

pub(super) fn changelog_is_gone((topic, partition): &Partition) -> Error {
    Error::doubt(
        format_args!(
            "the changelog {topic}-{partition} lacks state that was committed to it, so it was \
             deleted or cut short; the local state is untouched"
        ),
        "bring the topic back, or reset the application to compute its state again",
    )
}

/// The offsets that the group has forgotten. An input without a copy has never been read.
fn from_copies(instance: &Instance, wanted: &[&Partition], copies: &Copies) -> Result<Commits> {
    let mut commits = Commits::new();
    for &input in wanted {
        let Some(bytes) = copies.get(OffsetCopy::key(input).as_bytes()) else { continue };
        let ((topic, partition), layout) = (input, &instance.layout);
        let Some(OffsetCopy { topic_id, offset, metadata }) = OffsetCopy::from_bytes(bytes) else {
            let found = format_args!("{} is in a format of a later release", layout.offsets_topic);
            return Err(Error::doubt(found, "run that release"));
        };
        let is_own = |(sub, index): (usize, usize)| layout.subs[sub].inputs[index].is_repartition;
        let offset = if topic_id == layout.topic_id(topic)? {
            tracing::info!("the group has forgotten {topic}-{partition}; going on from {offset}");
            offset
        } else if layout.reader(topic).is_some_and(is_own) {
            let found =
                format_args!("{topic} was deleted, with any records that were on their way");
            return Err(Error::doubt(found, "reset the application"));
        } else {
            tracing::warn!("{topic} was recreated; reading partition {partition} from its start");
            0
        };
        commits.insert(input.clone(), Commit { offset, metadata });
    }
    Ok(commits)
}

fn read_copies(instance: &Instance) -> Result<Copies> {
    let (place, mut copies) = ((instance.layout.offsets_topic.clone(), 0), BTreeMap::new());
    let Extent { start: mut next, end, .. } =
        extents(instance, std::slice::from_ref(&place))?[&place];
    if next >= end {
        return Ok(copies);
    }
    let mut fetcher = instance.log.fetcher(true, &super::Bell::default())?;
    fetcher.start(&[(place.clone(), next)].into())?;
    let mut silences = 0;
    while next < end {
        silences += 1;
        fetcher.fetch(COPY_WAIT, &mut |fetched| {
            if let Fetched::Record(record) = fetched
                && let (Some(key), Some(value)) = (record.key, record.value)
            {
                copies.insert(key.to_vec(), value.to_vec());
            }
            ((.., next), silences) = (fetched.progress(), 0);
            Ok(next < end)
        })?;
        // A ring for records that have since been taken ends one wait early.
        if silences > 1 {
            let cause = "no answer, or an open transaction is in the way".into();
            return Err(Error::Kafka { action: format!("read {}", place.0), cause });
        }
    }
    Ok(copies)
}
