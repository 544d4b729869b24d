//! An inbox in process whose stage falls behind.

use super::*;

const COUNT: i64 = 30_000;
/// Less than `COUNT` records need.
const SMALL: u64 = 100_000;

fn open(bytes: u64, when_full: WhenFull) -> (Feeder, Inbox) {
    let overflow = Overflow { bytes, when_full, ..Overflow::default() };
    Inbox::in_process("test", ["wanted"], &overflow).unwrap()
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
        records.extend(batch.into_iter().map(|delivery| delivery.record));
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
    let (feeder, inbox) = open(1 << 30, WhenFull::DropOldest);
    assert!(send_all(&feeder));
    drop(feeder);
    assert_eq!(inbox.status().lag(), COUNT as u64);
    assert!(receive_all(&inbox).into_iter().eq((0..COUNT).map(record)));
    assert_eq!((inbox.status().lag(), inbox.status().undelivered()), (0, 0));
}

#[test]
fn a_replay_waits_at_the_limit_and_nothing_is_lost_or_reordered() {
    let (feeder, inbox) = open(SMALL, WhenFull::Wait);
    let sender = std::thread::spawn(move || send_all(&feeder));
    await_failing(&inbox);
    assert!(receive_all(&inbox).into_iter().eq((0..COUNT).map(record)));
    assert!(sender.join().unwrap());
}

#[test]
fn a_live_feed_loses_the_oldest_on_disk_and_health_fails_until_the_stage_has_caught_up() {
    let (feeder, inbox) = open(SMALL, WhenFull::DropOldest);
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
    let file = tempfile::NamedTempFile::new().unwrap();
    for when_full in [WhenFull::DropOldest, WhenFull::Wait] {
        let overflow = Overflow { folder: file.path().into(), when_full, ..Overflow::default() };
        let (feeder, inbox) = Inbox::in_process("test", ["wanted"], &overflow).unwrap();
        let sender = std::thread::spawn(move || send_all(&feeder));
        await_failing(&inbox);
        let (received, lost) = (receive_all(&inbox).len() as u64, inbox.status().undelivered());
        assert!(sender.join().unwrap());
        assert_eq!((received + lost, lost == 0), (COUNT as u64, when_full == WhenFull::Wait));
    }
}

#[test]
fn closing_releases_a_waiting_feeder() {
    let (feeder, inbox) = open(SMALL, WhenFull::Wait);
    let (status, sender) = (inbox.status(), std::thread::spawn(move || send_all(&feeder)));
    await_failing(&inbox);
    inbox.close();
    assert!(!sender.join().unwrap());
    assert_eq!(status.undelivered(), COUNT as u64);
}
