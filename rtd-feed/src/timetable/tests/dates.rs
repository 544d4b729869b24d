use super::*;

fn published(zips: &[&[u8]]) -> Bench {
    let replies: Vec<_> = zips.iter().map(|zip| Reply::new("200 OK", zip)).collect();
    let mut bench = Bench::new(&TestServer::start(replies).url(), &[]);
    bench.named();
    zips[1..].iter().for_each(|_| bench.refresh());
    bench
}

#[test]
fn an_old_version_is_named_until_the_new_one_applies_and_its_trips_have_gone() {
    let (old, new) = (zip_of("old", 1, 31), zip_of("new", 15, 31));
    let bench = published(&[&old, &new]);
    for (day, trip) in [(10, "other"), (14, "other"), (15, "other"), (17, "old"), (18, "new")] {
        assert_eq!(bench.named_at(TENTH + (day - 10) * DAY, &[trip]), versions([&new, &old]));
    }
    assert_eq!(bench.named_at(TENTH + 9 * DAY, &["new"]), versions([&new]));
}

#[test]
fn at_most_three_are_named_and_todays_is_among_them() {
    let zips = [1, 20, 21, 22].map(|first| zip_of("t", first, 31));
    let bench = published(&zips.each_ref().map(Vec::as_slice));
    assert_eq!(bench.named(), versions([&zips[3], &zips[2], &zips[0]]));
}

#[test]
fn a_timetable_for_other_days_is_said_to_be_so() {
    let bench = published(&[&zip_of("t", 12, 14)]);
    bench.assert_health(false, "begins on 2024-03-12, and the data is of 2024-03-10");
    bench.named_at(TENTH + 4 * DAY + DAY * 14 / 24, &["t"]);
    bench.assert_health(true, "with 1 trips");
    assert_eq!(bench.named_at(TENTH + 9 * DAY, &["t"]).len(), 1);
    bench.assert_health(false, "expired on 2024-03-14");
}
