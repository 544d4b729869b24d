//! An inbox in process whose stage falls behind.

use tempfile::TempDir;

use super::*;

const COUNT: i64 = 30_000;
/// Less than `COUNT` records need.
const SMALL: u64 = 100_000;

fn open(bytes: u64, when_full: WhenFull) -> (TempDir, Feeder, Inbox) {
    let folder = tempfile::tempdir().unwrap();
    let overflow = Overflow { folder: folder.path().into(), bytes, when_full };
    let (feeder, inbox) = Inbox::in_process("test", ["wanted"], &overflow).unwrap();
    (folder, feeder, inbox)
}

fn reopen(folder: &TempDir) -> anyhow::Result<(Feeder, Inbox)> {
    Inbox::in_process("test", ["wanted"], &Overflow::new(folder.path()))
}

fn files(folder: &TempDir) -> Vec<std::path::PathBuf> {
    let paths = folder.path().join("test").read_dir().unwrap().map(|it| it.unwrap().path());
    paths.filter(|path| path.extension().is_some()).collect()
}

fn record(offset: i64) -> RawRecord {
    let headers = [("name".into(), None)].into_iter().collect();
    RawRecord { offset, partition: 3, headers, ..RawRecord::new("wanted", "k", "v", -offset) }
}

fn send_all(feeder: &Feeder) -> bool {
    let other = RawRecord::new("other", "k", "v", 0);
    feeder.send(&(0..COUNT).flat_map(|n| [record(n), other.clone()]).collect::<Vec<_>>())
}

fn receive_all(inbox: &Inbox) -> Vec<RawRecord> {
    let mut records = Vec::new();
    while let Some(batch) = inbox.receive(usize::MAX, Duration::from_secs(1)).unwrap() {
        assert!(batch.len() <= queue::MAX_RECORDS + queue::BATCH);
        for Delivery { record, receipt } in batch {
            records.push(record);
            receipt.settle();
        }
    }
    records
}

fn await_failing(inbox: &Inbox) {
    while inbox.status().health().healthy {
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn a_stalled_stage_holds_back_no_feeder_and_gets_everything_later() {
    let (_folder, feeder, inbox) = open(1 << 30, WhenFull::DropOldest);
    assert!(send_all(&feeder));
    drop(feeder);
    assert_eq!(inbox.status().lag(), COUNT as u64);
    assert!(receive_all(&inbox).into_iter().eq((0..COUNT).map(record)));
    assert_eq!((inbox.status().lag(), inbox.status().undelivered()), (0, 0));
}

#[test]
fn a_replay_waits_at_the_limit_and_nothing_is_lost_or_reordered() {
    let (_folder, feeder, inbox) = open(SMALL, WhenFull::Wait);
    let sender = std::thread::spawn(move || send_all(&feeder));
    await_failing(&inbox);
    assert!(receive_all(&inbox).into_iter().eq((0..COUNT).map(record)));
    assert!(sender.join().unwrap());
}

#[test]
fn a_live_feed_loses_the_oldest_on_disk_and_health_fails_until_the_stage_has_caught_up() {
    let (_folder, feeder, inbox) = open(SMALL, WhenFull::DropOldest);
    let status = inbox.status();
    assert!(send_all(&feeder));
    assert!(!status.health().healthy && status.health().detail.contains("lost"));
    let mut offsets = Vec::new();
    while status.lag() > 0 {
        let batch = inbox.receive(100, Duration::ZERO).unwrap().unwrap();
        offsets.extend(batch.iter().map(|delivery| delivery.record.offset));
    }
    assert!(offsets.is_sorted() && offsets.last() == Some(&(COUNT - 1)));
    assert!(status.undelivered() > 0);
    assert_eq!(offsets.len() as u64 + status.undelivered(), COUNT as u64);
    feeder.send(&[record(0)]);
    assert!(status.health().healthy);
}

#[test]
fn a_folder_that_cannot_be_written_costs_a_live_feed_counted_records_and_a_replay_none() {
    for when_full in [WhenFull::DropOldest, WhenFull::Wait] {
        let (folder, feeder, inbox) = open(1 << 30, when_full);
        drop(folder);
        let sender = std::thread::spawn(move || send_all(&feeder));
        while !inbox.status().health().detail.contains("), so")
            && !inbox.status().health().detail.contains("lost")
        {
            std::thread::sleep(Duration::from_millis(5));
        }
        let (received, lost) = (receive_all(&inbox).len() as u64, inbox.status().undelivered());
        assert!(sender.join().unwrap());
        assert_eq!((received + lost, lost == 0), (COUNT as u64, when_full == WhenFull::Wait));
    }
}

#[test]
fn closing_releases_a_waiting_feeder() {
    let (_folder, feeder, inbox) = open(SMALL, WhenFull::Wait);
    let (status, sender) = (inbox.status(), std::thread::spawn(move || send_all(&feeder)));
    await_failing(&inbox);
    inbox.close();
    assert!(!sender.join().unwrap());
    assert_eq!(status.undelivered(), COUNT as u64);
}

#[test]
fn the_next_run_gets_what_was_not_settled_and_then_nothing_is_left() {
    for (bytes, settled) in [(1 << 30, 0), (1 << 30, 1200), (32 * SMALL, 20_000)] {
        let (folder, feeder, inbox) = open(bytes, WhenFull::DropOldest);
        send_all(&feeder);
        for _ in 0..settled {
            inbox.receive(1, Duration::ZERO).unwrap().unwrap().remove(0).receipt.settle();
        }
        // Those that a stage has in hand are owed too.
        drop(inbox.receive(700, Duration::ZERO));
        assert!(reopen(&folder).is_err());
        drop((feeder, inbox));

        let (feeder, inbox) = reopen(&folder).unwrap();
        feeder.send(&[record(COUNT)]);
        drop(feeder);
        let first = settled - settled % queue::BATCH as i64;
        assert!(receive_all(&inbox).into_iter().eq((first..=COUNT).map(record)));
        inbox.close();
        assert_eq!((files(&folder).len(), reopen(&folder).unwrap().1.status().lag()), (0, 0));
    }
}

#[test]
fn a_file_that_is_cut_anywhere_gives_its_whole_batches_and_a_later_format_is_refused() {
    let (folder, feeder, inbox) = open(1 << 30, WhenFull::Wait);
    (0..3).for_each(|offset| assert!(feeder.send(&[record(offset)])));
    drop((feeder, inbox));
    let (path, bytes) = (files(&folder).remove(0), std::fs::read(&files(&folder)[0]).unwrap());
    let batch = b"\x18\0\0\0\x01\0\0\0\x01\x06wanted\x06\0\x01\x01k\x01\x01v\0\x01\x04name\0";
    assert_eq!(bytes[..=batch.len()].split_first(), Some((&1, &batch[..])));
    for length in 0..=bytes.len() {
        std::fs::write(&path, &bytes[..length]).unwrap();
        std::fs::write(path.with_file_name("settled"), []).unwrap();
        let (feeder, inbox) = reopen(&folder).unwrap();
        feeder.send(&[record(9)]);
        drop(feeder);
        let whole = (length.saturating_sub(1) / batch.len()) as i64;
        assert!(receive_all(&inbox).into_iter().eq((0..whole).chain([9]).map(record)), "{length}");
    }
    std::fs::write(&path, [2]).unwrap();
    assert!(format!("{:#}", reopen(&folder).err().unwrap()).contains("a later release"));
}
