use super::*;

#[test]
fn a_bad_download_keeps_the_last_good_timetable() {
    let (first, second, mut damaged) = (zip("t1"), zip("t2"), zip("t2"));
    damaged[45..60].fill(0xff);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(&second).unwrap();
    let server = TestServer::start([
        Reply::new("302 Found\r\nLocation: /moved", b""),
        Reply::new("200 OK\r\nETag: \"one\"", &first),
        Reply::new("304 Not Modified", b""),
        Reply::new("200 OK", b"<html>Sorry, hunter2</html>"),
        Reply::new("200 OK", &second[..second.len() / 2]),
        Reply::new("200 OK", &damaged),
        Reply::new("500 Oops", b""),
        Reply::new("200 OK", &[0; 5000]),
        Reply::new("200 OK\r\nContent-Encoding: gzip", &gzip.finish().unwrap()),
        Reply::new("200 OK", &second),
    ]);
    let mut bench = Bench::new(&(server.url() + "?key=hunter2"), &["--gtfs-max-size=4000"]);
    assert!(server.request().contains("user-agent: rtd-feed/"));
    server.request();
    bench.pass(3000);
    bench.refresh();
    assert!(server.request().contains("if-none-match: \"one\""));
    bench.assert_health(true, "with 1 trips, 2024-03-01 to 2024-03-31");
    for cause in ["not a zip", "not a zip", "cannot be read", "500", "GTFS_MAX_SIZE"] {
        bench.refresh();
        assert_eq!(bench.named(), versions([&first]));
        bench.assert_health(true, cause);
    }
    for _ in 0..2 {
        bench.refresh();
        assert_eq!(bench.named(), versions([&second, &first]));
    }
    assert!(!bench.monitor.health()[CHECK_NAME].detail.contains("failed"));
}

#[test]
fn without_any_timetable_health_says_why_until_a_retry_succeeds() {
    let hang = Reply::Hang(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nPK".to_vec());
    let server = TestServer::start([hang]);
    let bench = Bench::new(&server.url(), &["--gtfs-timeout=200ms"]);
    bench.assert_health(false, "GTFS_TIMEOUT");

    let replies = [Reply::new("403 Forbidden", b""), Reply::new("200 OK", &zip("t1"))];
    let mut bench = Bench::new(&TestServer::start(replies).url(), &[]);
    assert!(bench.named().is_empty());
    bench.assert_health(false, "a login goes in GTFS_URL");
    bench.pass(300);
    assert_eq!(bench.named(), versions([&zip("t1")]));
}

#[test]
fn the_feeds_login_goes_only_to_the_feeds_own_server() {
    let servers = [(); 2].map(|()| TestServer::start([Reply::new("200 OK", &zip("t1"))]));
    let feed_url = format!("--feed-url=http://me:hunter2@{}/positions", servers[0].address);
    for (server, is_own) in servers.iter().zip([true, false]) {
        Bench::new(&server.url(), &[&feed_url, "--feed-header=Key: k", "--feed-body=b"]);
        let request = server.request();
        let sent = ["authorization: Basic bWU6aHVudGVyMg==", "key: k"];
        assert_eq!(sent.map(|it| request.contains(it)), [is_own; 2], "{request}");
        assert!(request.starts_with("GET "), "{request}");
    }
}

#[test]
fn a_restart_goes_on_with_the_last_versions_while_the_server_is_down() {
    let (folder, zips) = (tempfile::tempdir().unwrap(), [zip("t1"), zip("t2")]);
    let url = TestServer::start(zips.each_ref().map(|it| Reply::new("200 OK", it))).url();
    Bench::on(&Shelf::in_folder(folder.path()), &url, &[]).refresh();

    let bench = Bench::on(&Shelf::in_folder(folder.path()), &url, &[]);
    assert_eq!(bench.named(), versions([&zips[1], &zips[0]]));
    bench.assert_health(true, "the last refresh failed");
    let elsewhere = Bench::on(&Shelf::in_folder(folder.path()), &(url + "/other"), &[]);
    assert!(elsewhere.named().is_empty());
}

#[test]
fn a_version_that_is_deleted_from_the_shelf_is_fetched_again() {
    let folder = tempfile::tempdir().unwrap();
    let server = TestServer::start([(); 2].map(|()| Reply::new("200 OK\r\nETag: 1", &zip("t"))));
    let mut bench = Bench::on(&Shelf::in_folder(folder.path()), &server.url(), &[]);
    std::fs::remove_dir_all(folder.path()).unwrap();
    bench.refresh();
    assert!(![server.request(), server.request()][1].contains("if-none-match"));
    assert!(bench.shelf.has(&bench.named()[0]).unwrap());
}

#[test]
fn unknown_trips_are_reported_and_bring_the_next_download_forward() {
    let server = TestServer::start(["old", "new"].map(|it| Reply::new("200 OK", &zip(it))));
    let mut bench = Bench::new(&server.url(), &[]);
    bench.named_at(TENTH, &["old"; 20]);
    bench.pass(900);
    bench.assert_health(true, "with 1 trips");
    bench.named_at(TENTH, &[["old"; 10], ["new"; 10]].concat());
    bench.assert_health(false, "29% of the reported trips");
    let families = bench.monitor.registry().gather();
    let share = families.iter().find(|it| it.name() == "rtd_timetable_unknown_trip_ratio");
    assert_eq!(share.unwrap().get_metric()[0].get_gauge().get_value(), 10.0 / 34.0);

    bench.pass(1);
    (0..5).for_each(|_| assert_eq!(bench.named_at(TENTH, &["new"; 20]).len(), 2));
    bench.assert_health(true, "with 1 trips");
}
