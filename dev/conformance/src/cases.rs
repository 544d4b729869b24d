//! The operators under test, and seeded random input for them.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::Serialize;

const STATELESS: &[&str] = &[
    "filter",
    "map",
    "map_values",
    "select_key",
    "flat_map",
    "flat_map_values",
    "peek",
    "branch",
    "merge",
    "repartition",
];
const TABLES: &[&str] = &[
    "table",
    "table.filter",
    "table.map_values",
    "table.from_stream",
    "table.from_values",
    "table.from_rekeyed",
];
const GROUPINGS: &[&str] =
    &["by_key", "by_value", "table_group", "tumbling", "hopping", "sliding", "session"];
const JOINS: &[&str] = &[
    "streams.inner",
    "streams.left",
    "streams.outer",
    "streams.rekeyed",
    "lookup.inner",
    "lookup.left",
    "lookup.aggregate",
    "global.inner",
    "global.left",
    "tables.inner",
    "tables.left",
    "tables.outer",
    "tables.chained",
];

/// Families, each with its kinds.
const FAMILIES: &[(&str, &[&str])] = &[
    ("edge", &["list", "pattern", "chosen", "partitioner"]),
    ("edge", &["foreach", "process_values", "global_store"]),
    ("foreign", &["inner", "left", "self", "filtered", "versioned", "regrouped"]),
    ("cogroup", &["plain", "rekeyed", "tumbling", "hopping", "sliding", "session"]),
    ("versioned", &["store", "table", "from_stream", "filter", "regrouped", "join"]),
    ("versioned", &["lookup", "left_lookup", "grace", "left_grace"]),
    ("suppress", &["table", "bounded", "aggregate", "tumbling", "lookup", "join"]),
];
/// Longer than any case, in milliseconds.
const FOR_EVER: u64 = 3_600_000;

pub fn operators() -> Vec<String> {
    let mut names: Vec<String> =
        [STATELESS, TABLES, JOINS].concat().into_iter().map(Into::into).collect();
    for (index, grouping) in GROUPINGS.iter().enumerate() {
        for function in ["count", "reduce", "aggregate"] {
            names.push(format!("{grouping}.{function}"));
            names.extend((index >= 3).then(|| format!("{grouping}.{function}.final")));
        }
    }
    for (family, kinds) in FAMILIES {
        names.extend(kinds.iter().map(|kind| format!("{family}.{kind}")));
    }
    names
}

/// Times are in milliseconds.
#[derive(Clone, Debug, Serialize)]
pub struct Case {
    pub operator: String,
    /// A window's size, a session's gap, or how far a join looks back.
    pub size: u64,
    /// A hopping window's advance, or how far a join looks ahead.
    pub advance: u64,
    /// Also the time limit of a suppression.
    pub grace: u64,
    /// Of a versioned store.
    pub history: u64,
    pub inputs: Vec<Input>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Input {
    pub topic: &'static str,
    pub key: Option<String>,
    pub value: Option<String>,
    pub time: i64,
}

impl Case {
    pub fn random(operator: &str, seed: u64, number: u64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        random.set_stream(number);
        let size = random.random_range(1..=12);
        let grace = if random.random_bool(0.3) { 0 } else { random.random_range(1..=20) };
        let mut case = Self {
            operator: operator.into(),
            size,
            advance: random.random_range(1..=size),
            grace,
            // Where the history has lost a row, a left join here gives a dead letter and no result.
            history: if operator.starts_with("versioned.left") {
                FOR_EVER
            } else {
                grace + 2 * size
            },
            inputs: Vec::new(),
        };
        // Kafka Streams forgets a join's records 1 ms early. Even times and an odd grace miss that.
        let step = if case.family() == "streams" { 2 } else { 1 };
        if step == 2 {
            (case.size, case.advance, case.grace) =
                (2 * random.random_range(0..=6), 2 * random.random_range(0..=6), grace | 1);
        }
        let has_two_inputs = case.has_two_inputs();
        let (mut clock, mut highest) = (random.random_range(0..30), 0);
        for index in 0..random.random_range(20..=60) {
            clock += if random.random_bool(0.1) {
                random.random_range(10..40)
            } else {
                random.random_range(0..4)
            };
            let delay = match random.random_range(0..10) {
                0 => random.random_range(0..80),
                1..=3 => random.random_range(0..12),
                _ => 0,
            };
            let mut input = Input {
                topic: if has_two_inputs && random.random_bool(0.5) { "b" } else { "a" },
                key: random.random_bool(0.92).then(|| format!("k{}", random.random_range(0..3))),
                value: random
                    .random_bool(0.85)
                    .then(|| format!("k{}.{index}", random.random_range(0..4))),
                time: i64::max(clock - delay, 0) * step,
            };
            let is_whole = input.key.is_some() && input.value.is_some();
            // Here a record that is skipped still brings its time. In Kafka Streams it does not.
            if !is_whole && GROUPINGS[3..].contains(&case.family()) {
                input.time = input.time.min(highest);
            }
            if case.waits_for(&input) == Some(false) {
                input.time = input.time.min(case.highest_waited_for(input.topic));
            }
            if !case.differs_on_purpose(&input, highest) {
                highest = if is_whole { highest.max(input.time) } else { highest };
                case.inputs.push(input);
            }
        }
        if case.has_unmatched_results() {
            let last = |topic| Input {
                topic,
                key: Some("end".into()),
                value: Some("k0.end".into()),
                time: highest + 1000,
            };
            case.inputs.extend([last("a"), last("b")]);
        }
        case
    }

    pub fn has_unmatched_results(&self) -> bool {
        matches!(&self.operator[..], "streams.left" | "streams.outer")
    }

    pub fn family(&self) -> &str {
        self.operator.split('.').next().unwrap_or_default()
    }

    pub fn kind(&self) -> &str {
        self.operator.split('.').nth(1).unwrap_or_default()
    }

    pub fn has_sliding_windows(&self) -> bool {
        [self.family(), self.kind()].contains(&"sliding")
    }

    fn has_two_inputs(&self) -> bool {
        match (self.family(), self.kind()) {
            ("merge" | "streams" | "lookup" | "global" | "tables" | "cogroup", _) => true,
            ("edge", kind) => ["list", "pattern", "global_store"].contains(&kind),
            ("foreign", kind) => kind != "self",
            ("versioned" | "suppress", kind) => {
                ["join", "lookup", "grace"].iter().any(|end| kind.ends_with(end))
            }
            _ => false,
        }
    }

    /// For a cogroup, a grace or a suppression: whether Kafka Streams takes its time from `input`.
    fn waits_for(&self, input: &Input) -> Option<bool> {
        let is_whole = input.key.is_some() && input.value.is_some();
        match (self.family(), self.kind()) {
            ("cogroup", _) | ("suppress", "aggregate" | "tumbling") => Some(is_whole),
            ("versioned", "grace" | "left_grace") if input.topic == "a" => Some(is_whole),
            ("suppress", _) => Some(input.key.is_some()),
            _ => None,
        }
    }

    fn highest_waited_for(&self, topic: &str) -> i64 {
        let taken = self.inputs.iter().filter(|it| self.waits_for(it) == Some(true));
        taken.filter(|it| it.topic == topic).map(|it| it.time).max().unwrap_or(0)
    }

    /// The inputs on which the two libraries are meant to differ, as the porting guide lists them.
    /// The library's own property tests check those against the definitions.
    fn differs_on_purpose(&self, input: &Input, stream_time: i64) -> bool {
        let (age, size, grace) = (stream_time - input.time, self.size as i64, self.grace as i64);
        let is_partly_late = (grace + 1..=grace + size + 1).contains(&age);
        match self.family() {
            _ if self.has_sliding_windows() && is_partly_late => true,
            _ if self.operator.contains("versioned") && self.deletes_at_same_time(input) => true,
            "streams" => self.joins_differently(input, stream_time),
            // Kafka Streams stops.
            "versioned" if self.kind() == "left_grace" => input.key.is_none(),
            // Kafka Streams judges each input by that input's own time.
            "cogroup" if GROUPINGS.contains(&self.kind()) => {
                age > grace && self.highest_waited_for(input.topic) < stream_time
            }
            _ => false,
        }
    }

    /// Kafka Streams removes the version, and forgets that the key was deleted then.
    fn deletes_at_same_time(&self, input: &Input) -> bool {
        let place = |it: &Input| (it.topic, it.key.clone(), it.time);
        input.value.is_none() && self.inputs.iter().any(|it| place(it) == place(input))
    }

    fn joins_differently(&self, input: &Input, stream_time: i64) -> bool {
        let mut taken = self.inputs.iter().filter(|it| it.key.is_some() && it.value.is_some());
        if input.key.is_none() || input.value.is_none() {
            let moves_time =
                !taken.clone().any(|it| it.topic == input.topic && it.time >= input.time);
            if moves_time {
                return true;
            }
        }
        let reach =
            |it: &Input| it.time + if it.topic == "a" { self.advance } else { self.size } as i64;
        let has_closed = |it: &Input| reach(it) + (self.grace as i64) < stream_time;
        let is_in_grace = reach(input) < stream_time && !has_closed(input);
        let is_partner = |it: &Input| {
            it.topic != input.topic
                && it.key == input.key
                && it.time <= reach(input)
                && input.time <= reach(it)
        };
        self.has_unmatched_results()
            && (is_in_grace || taken.any(|it| is_partner(it) && has_closed(it)))
    }
}
