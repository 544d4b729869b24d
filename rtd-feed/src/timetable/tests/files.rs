use super::*;

#[test]
fn a_zip_is_read_when_it_appears_or_changes_and_half_of_one_does_no_harm() {
    let folder = tempfile::tempdir().unwrap();
    let (path, first, second) = (folder.path().join("hunter2"), zip("t1"), zip("t22"));
    let mut bench = Bench::new(path.to_str().unwrap(), &[]);
    bench.assert_health(false, "no such file");
    for (content, named) in [(&first[..], 1), (&second[..400], 1), (&second, 2)] {
        std::fs::write(&path, content).unwrap();
        [1, 1].into_iter().for_each(|seconds| bench.pass(seconds));
        assert_eq!(bench.named().len(), named);
    }
    assert_eq!(bench.named(), versions([&second, &first]));
}

#[test]
fn a_folder_is_not_read_while_it_is_being_copied_at_the_first_start_or_later() {
    let folder = tempfile::tempdir().unwrap();
    write_tables(folder.path(), "half", 1, 31);
    let mut bench = Bench::new(folder.path().to_str().unwrap(), &["--gtfs-refresh=1s"]);
    write_tables(folder.path(), "t1", 1, 31);
    [1, 8].into_iter().for_each(|seconds| bench.pass(seconds));
    assert!(bench.named().is_empty());
    assert!(*bench.supplier.supply.readiness.lock() == Readiness::Settling);
    bench.pass(2);
    for trip in ["t22", "t333", "t4444"] {
        write_tables(folder.path(), trip, 1, 31);
        [1, 8].into_iter().for_each(|seconds| bench.pass(seconds));
        assert_eq!(bench.named(), versions([&zip("t1")]));
    }
    bench.pass(2);
    assert_eq!(bench.named(), versions([&zip("t4444"), &zip("t1")]));
}
