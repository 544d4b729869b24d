use std::time::Duration;

use proptest::prelude::*;

use super::*;
use crate::Secret;
use crate::settings::{defaults, duration};

#[derive(Clone, Debug, PartialEq, clap::Args)]
struct Polling {
    #[arg(long, env, default_value = "none")]
    feed_url: Secret,
    #[arg(long, env, default_value = "30s", value_parser = duration)]
    poll_interval: Duration,
    #[arg(long, env)]
    simulate: bool,
    #[arg(long, env, value_delimiter = '\n')]
    feed_headers: Vec<Secret>,
    #[arg(long, env)]
    feed_ca_file: Option<PathBuf>,
}

#[derive(Clone, clap::Args)]
struct Rules {
    #[arg(long, env, default_value = "140")]
    max_speed_mph: f64,
}

fn parse(text: &str) -> anyhow::Result<Vec<FeedEntry>> {
    FeedEntry::parse_all(text, Path::new("/etc/rtd/feeds.toml"))
}

/// One feed with `lines` from the third on, over `base`.
fn over(base: &Polling, lines: &str) -> anyhow::Result<Polling> {
    let environment = |name: &str| (name == "KEY").then(|| "hunter2\r".to_owned());
    parse(&format!("[[feed]]\nname = 'a'\n{lines}"))?[0].over_with(base, &environment)
}

#[test]
fn a_feed_changes_only_the_settings_that_it_has() {
    let base = Polling { poll_interval: Duration::from_secs(7), simulate: true, ..defaults() };
    let expected = Polling { feed_url: Secret::new("http://a/"), ..base.clone() };
    assert_eq!(over(&base, "url = 'http://a/'\nmax_speed_mph = 90").unwrap(), expected);
    let own = over(&base, "url = 'http://a/'\nsimulate = false\npoll_interval = 1_0").unwrap();
    assert_eq!((own.simulate, own.poll_interval.as_secs()), (false, 10));
}

#[test]
fn keys_are_read_in_any_style_and_headers_in_any_form() {
    let clean = "url = 'http://a/'\npoll_interval = '1m'\nheaders = \"A: hunter2\\nB: 2\"";
    for lines in [
        "FEED_URL = ' http://a/ '\r\nPOLL_INTERVAL = 60\r\nFeed_Headers = ['A: ${KEY}', 'B: 2']\r\n",
        "Url = 'http://a/'\npollInterval = 60.0\nheaders = { A = '${KEY}', B = 2 }\nca_file = ''",
        "feed-url = 'http://a/'\nfeed_poll_interval = '60'\n[feed.headers]\nA = 'hunter2'\nB = '2'",
    ] {
        assert_eq!(over(&defaults(), lines).unwrap(), over(&defaults(), clean).unwrap(), "{lines}");
    }
    assert_eq!(parse("\u{feff}[[Feed]]\nNAME = 511\nurl = 'x'").unwrap()[0].name, "511");
}

#[test]
fn a_stage_needs_only_the_variables_of_its_own_settings() {
    let entries = parse("[[feed]]\nname = 'a'\nurl = 'http://a/${UNSET}'\nmax_speed_mph = 90");
    let rules = entries.unwrap()[0].over_with(&defaults::<Rules>(), &|_| None).unwrap();
    assert_eq!(rules.max_speed_mph, 90.0);
    let url = over(&defaults(), "url = 'http://a/$1/$${KEY}/${KEY}'").unwrap().feed_url;
    assert_eq!(url.expose(), "http://a/$1/${KEY}/hunter2");
}

#[test]
fn paths_start_at_the_files_folder_and_a_name_picks_one_feed() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("feeds.toml");
    std::fs::create_dir(folder.path().join("captures")).unwrap();
    let text = "[[feed]]\nname='a'\nurl='x'\n[[feed]]\nname='b'\nurl='captures'\nca_file='ca.pem'";
    std::fs::write(&file, text).unwrap();
    let named =
        |name: &str| FeedsSettings { feed_name: Some(name.into()), feeds_file: Some(file.clone()) };
    assert_eq!(named("b").entries().unwrap().len(), 2);
    let own: Polling = named("b").chosen_entries().unwrap()[0].over(&defaults()).unwrap();
    assert_eq!(Path::new(own.feed_url.expose()), folder.path().join("captures"));
    assert_eq!(own.feed_ca_file, Some(folder.path().join("ca.pem")));
    assert!(named("c").entries().err().unwrap().to_string().ends_with("no feed named c"));
}

#[test]
fn a_mistake_is_named_with_its_line_and_without_its_value() {
    for (lines, expected) in [
        ("", "line 1: feed a has no url"),
        ("url = ' '\nsimulate = false", "line 1: feed a has no url"),
        ("url = 'x'\npasword = 'hunter2'", "line 4: \"pasword\" is not a setting of a feed"),
        ("url = 'x'\nFEED_URL = 'hunter2'", "line 4: url is given twice"),
        ("url = 'x'\npassword = hunter2", "line 4: "),
        ("url\u{a0}= 'hunter2'", "the line has a curly quote or a no-break space"),
        ("url = ['hunter2']", "line 3: url: expected text"),
        ("url = 'x'\npoll_interval = '${KEY}'", "line 4: feed a: poll_interval: expected a dur"),
        ("url = 'x'\nsimulate = 'hunter2'", "line 4: feed a: simulate: "),
        ("url = 'hunter2${OTHER}'", "line 3: feed a: url: the variable OTHER is not set"),
        ("url = '${hunter2'", "write a variable as ${NAME}"),
        (
            "url = 'x'\n[[feed]]\nname = 'A'\nurl = 'x'",
            "line 4: the name A is taken by the feed at",
        ),
        ("url = 'x'\n[[feed]]\nurl = 'x'", "line 4: the feed has no name"),
        ("url = 'x'\n[[feed]]\nname = 'hunter2:'", "line 5: a feed's name has"),
        ("url = 'x'\n[[feeds]]", "line 4: expected [[feed]]"),
    ] {
        let error = format!("{:#}", over(&defaults(), lines).unwrap_err());
        assert!(error.contains(expected) && !error.contains("hunter2"), "{lines}: {error}");
    }
    assert_eq!(parse("# none").err().unwrap().to_string(), "it has no [[feed]]");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_can_be_written_as_a_value(text in "[a$}{é]{0,12}") {
        let written = text.replace("${", "$${");
        prop_assert_eq!(variables::expand(&written, &|_| None).unwrap(), text);
    }
}
