//! Rows that expire must leave everything that was computed from them.

use proptest::prelude::*;

use super::{ms, store};
use crate::prelude::*;
use crate::testing::TestDriver;

const LIFE: i64 = 10;

proptest! {
    #![proptest_config(crate::seeded(48))]

    #[test]
    fn a_count_downstream_is_the_number_of_live_rows(steps in prop::collection::vec((0..4u8, 0..15i64), 1..30), kind in 0..3) {
        let (builder, rows) = (StreamsBuilder::new(), store("rows", Long).time_to_live(ms(LIFE as u64)));
        let stream = || builder.stream("in", Consumed::with(Utf8, Long));
        let table = match kind {
            0 => builder.table("in", Consumed::with(Utf8, Long), &rows),
            1 => stream().map_values(|_, value| Some(value)).to_table(&rows),
            _ => stream().group_by_key(Grouped::with(Utf8, Long)).count(&rows),
        };
        let counts = store("counts", Long);
        table.group_by(|_, value| ("all".to_owned(), value), Grouped::with(Utf8, Long)).count(&counts);
        let driver = TestDriver::new(&builder.build().unwrap()).unwrap();

        let (mut now, mut written) = (0, std::collections::BTreeMap::new());
        for (key, step) in steps {
            now += step;
            written.insert(key, now);
            driver.input("in", Utf8, Long).pipe_at(key.to_string(), 1, now).unwrap();
            driver.advance_wall_clock(ms(1)).unwrap();
            let live = written.values().filter(|time| now - **time <= LIFE).count() as i64;
            prop_assert_eq!(driver.store(&counts).unwrap().get(&"all".into()).unwrap(), Some(live));
        }
    }
}
