//! Real agencies' captures. `SHARED_DATA` names the folder that holds `gtfs-rt/`.

use super::*;

#[test]
#[ignore = "needs SHARED_DATA"]
fn enrich_gives_the_known_counts_and_speeds() {
    let data =
        std::path::absolute(std::env::var_os("SHARED_DATA").expect("SHARED_DATA is set")).unwrap();
    let home = tempfile::tempdir().unwrap();
    for (source, count, with_speed, mean_mph, average_mph) in [
        ("mbta/sequence-30s", 35_283, 34_716, Some("13.40"), Some(12.02)),
        ("mbta/sequence-5s", 25_057, 24_612, Some("17.02"), Some(12.93)),
        ("mbta/rail-sequence-30s", 6_627, 6_465, Some("13.63"), Some(10.63)),
        ("get-bakersfield/sequence-30s", 40_529, 40_458, Some("11.53"), Some(11.97)),
        ("rtd-denver/20251111T173302Z.pb", 402, 0, None, None),
    ] {
        let output =
            rtd(home.path()).arg("enrich").arg(data.join("gtfs-rt").join(source)).output().unwrap();
        assert!(output.status.success(), "{}", text(&output.stderr));
        let records = records(&output);
        let speeds: Vec<_> =
            records.iter().filter_map(|record| record["milesPerHour"].as_f64()).collect();
        let mean = (!speeds.is_empty())
            .then(|| format!("{:.2}", speeds.iter().sum::<f64>() / speeds.len() as f64));
        assert_eq!(
            (records.len(), speeds.len(), mean.as_deref()),
            (count, with_speed, mean_mph),
            "{source}"
        );
        assert_eq!(figure(&output.stderr, "average speed"), average_mph, "{source}");
    }
}
