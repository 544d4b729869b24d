use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use kstreams::serdes::Registry;
use proptest::prelude::*;
use rtd_inbox::{Overflow, WhenFull};
use rtd_service::TopicSettings;

use super::*;
use crate::formats::{Format, ParquetFile};
use crate::history::files_in;
use crate::rows::{Column, DAY_MILLIS, Field, Fields, Kind, Value, fields_of};
use crate::sorting::paths_in;
use crate::testing::{WINDOW_COLUMNS, Window, seeded, window_records, windows, windows_in};
use crate::{ALL_TIME, ArchiveSettings, EmbeddedSink, History, Sink};

const TABLE: Table = Table::ROUTE_SPEEDS;
const NEVER: Duration = Duration::from_secs(3600);

fn window(time: i64) -> Window {
    Window { time, route: 1, samples: 1, version: 1 }
}

fn writer(root: &Path, rows: &[Window]) -> Archive {
    let archive = Archive::start(root, NEVER, &Monitor::new()).unwrap();
    archive.append(&mut vec![(TABLE, windows(rows))], false).unwrap();
    archive
}

fn stored(root: &Path) -> Vec<Window> {
    let history = History::open(root).unwrap();
    let mut rows = windows_in(history.read(TABLE, &WINDOW_COLUMNS, ALL_TIME).unwrap());
    rows.sort();
    rows
}

fn first_day(root: &Path) -> PathBuf {
    root.join("route_speeds/date=1970-01-01")
}

fn workspaces(root: &Path) -> Vec<PathBuf> {
    paths_in(&root.join(".work")).unwrap().into_iter().filter(|path| path.is_dir()).collect()
}

proptest! {
    #![proptest_config(seeded(4))]

    #[test]
    fn writers_that_end_or_die_leave_each_record_once_in_few_files(
        lives in prop::collection::vec(
            (prop::collection::vec((0..2i64, 0..40i64, 0..3i64), 1..8), any::<bool>()),
            6..10,
        ),
    ) {
        let root = tempfile::tempdir().unwrap();
        let mut expected = BTreeMap::new();
        for (rows, dies) in lives {
            let row = |(day, time, samples)| Window { samples, ..window(day * DAY_MILLIS + time) };
            let rows: Vec<_> = rows.into_iter().map(row).collect();
            for row in &rows {
                let kept = expected.entry(row.time).or_insert(*row);
                kept.samples = kept.samples.max(row.samples);
            }
            let archive = writer(root.path(), &rows);
            if !dies {
                archive.close(&Shutdown::new()).unwrap();
            }
        }
        Archive::start(root.path(), NEVER, &Monitor::new()).unwrap().close(&Shutdown::new()).unwrap();
        prop_assert_eq!(stored(root.path()), Vec::from_iter(expected.into_values()));
        prop_assert!(files_in(&first_day(root.path())).unwrap().len() <= 3);
        prop_assert_eq!(workspaces(root.path()), Vec::<PathBuf>::new());
    }
}

#[test]
fn a_journal_that_was_cut_short_gives_what_came_before() {
    let root = tempfile::tempdir().unwrap();
    let mut intake = Intake::new(root.path());
    for time in [1, 2] {
        intake.append(&mut vec![(TABLE, windows(&[window(time)]))], false).unwrap();
    }
    drop(intake);
    let journal = workspaces(root.path()).remove(0).join("journal");
    let bytes = fs::read(&journal).unwrap();
    fs::write(journal, &bytes[..bytes.len() - 3]).unwrap();
    writer(root.path(), &[window(3)]).close(&Shutdown::new()).unwrap();
    assert_eq!(stored(root.path()), [window(1), window(3)]);
}

#[test]
fn a_reader_finds_each_record_once_while_two_writers_replace_them() {
    let (root, is_done) = (tempfile::tempdir().unwrap(), AtomicBool::new(false));
    let times = |root| Vec::from_iter(stored(root).iter().map(|row| row.time));
    for time in 0..3 {
        writer(root.path(), &[window(time)]).close(&Shutdown::new()).unwrap();
    }
    std::thread::scope(|scope| {
        let replace = |time| {
            for version in 2..6 {
                let archive = writer(root.path(), &[Window { version, ..window(time) }]);
                archive.close(&Shutdown::new()).unwrap();
            }
        };
        let writers = [0, 1].map(|time| scope.spawn(move || replace(time)));
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                assert_eq!(times(root.path()), [0, 1, 2]);
            }
        });
        let ends = writers.map(|writer| writer.join());
        is_done.store(true, Ordering::Relaxed);
        assert!(ends.iter().all(Result::is_ok));
    });
    assert_eq!(Vec::from_iter(stored(root.path()).iter().map(|row| row.version)), [5, 5, 1]);
}

#[test]
fn a_merge_keeps_a_later_releases_column_and_fills_one_that_an_earlier_lacked() {
    let root = tempfile::tempdir().unwrap();
    let added = Field::new("added", Kind::Long);
    let known =
        fields_of(TABLE).iter().filter(|it| it.name != "meters").cloned().collect::<Vec<_>>();
    let fields: Fields = [known, vec![added.clone()]].concat().into();
    let mut rows = windows(&[window(1), window(2)]).project(&fields);
    let mut column = Column::new(Kind::Long);
    [7, 8].into_iter().for_each(|it| column.push(Value::Integer(it)));
    *rows.columns.last_mut().unwrap() = column;
    let day = first_day(root.path());
    fs::create_dir_all(&day).unwrap();
    Format::Parquet
        .write(&day.join("other.parquet"), TABLE.name, &fields, [Ok(rows)].into_iter())
        .unwrap();

    writer(root.path(), &[window(2)]).close(&Shutdown::new()).unwrap();

    let [file] = &files_in(&day).unwrap()[..] else { panic!("they were not merged") };
    let fields = [added, Field::new("meters", Kind::Real)].into();
    let rows = ParquetFile::open(file).unwrap().rows(&fields, |_| true).next().unwrap().unwrap();
    let values = Vec::from_iter(rows.rows().map(|row| (row.integer(0), row.real(1))));
    assert_eq!(values, [(Some(7), None), (None, Some(1.0))]);
}

/// With a file in the place of its folder, from just after its start.
fn blocked_sink(
    root: &Path,
    overflow: Overflow,
    stop: &Shutdown,
) -> (EmbeddedSink, Registry, Monitor) {
    let (registry, monitor) = (Registry::in_memory(), Monitor::new());
    let settings = ArchiveSettings {
        archive_dir: Some(root.into()),
        archive_interval: NEVER,
        archive_predictions: false,
    };
    let sink = Sink::start(&settings, &TopicSettings::default(), &registry, &monitor, stop);
    let sink = EmbeddedSink::start(sink.unwrap(), &overflow, &monitor).unwrap();
    // The publisher's first round makes the folder again if it is missing for a moment.
    let file = root.with_extension("file");
    fs::write(&file, "in the way").unwrap();
    let (here, exchange) = (rustix::fs::CWD, rustix::fs::RenameFlags::EXCHANGE);
    rustix::fs::renameat_with(here, &file, here, root, exchange).unwrap();
    (sink, registry, monitor)
}

#[test]
fn a_live_feeds_rows_wait_on_disk_for_the_folder_and_only_a_full_backlog_loses_any() {
    let windows = Vec::from_iter((0..12_000).map(window));
    for (bytes, is_kept) in [(1 << 30, true), (1, false)] {
        let home = tempfile::tempdir().unwrap();
        let (root, folder) = (home.path().join("archive"), home.path().join("state"));
        let overflow = Overflow { folder, bytes, when_full: WhenFull::DropOldest };
        let (sink, registry, monitor) = blocked_sink(&root, overflow, &Shutdown::new());
        windows.chunks(1000).for_each(|it| sink.write(&window_records(it, &registry)).unwrap());
        let health = monitor.health();
        assert!(health[STAGE].detail.contains("cannot write to"), "{health:?}");
        assert_eq!(health["archive-input"].healthy, is_kept);

        fs::remove_file(&root).unwrap();
        let (closed, stored) = (sink.close(), stored(&root));
        match closed {
            Ok(()) => assert!(is_kept && stored == windows),
            Err(error) => {
                let lost = windows.len() - stored.len();
                assert!(!is_kept && error.to_string().starts_with(&format!("{lost} records")));
            }
        }
    }
}

#[test]
fn a_replay_waits_for_the_folder_until_it_is_stopped() {
    let (home, stop) = (tempfile::tempdir().unwrap(), Shutdown::new());
    let (sink, registry, _) =
        blocked_sink(&home.path().join("a"), Overflow::new(home.path()), &stop);
    stop.request();
    assert!(sink.write(&window_records(&[window(1)], &registry)).is_err());
}
