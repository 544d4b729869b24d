//! The columns of a line in the terminal.

use std::fmt::{self, Display};
use std::io::Write;

use rtd_service::{Units, local_time};

use crate::totals::Totals;

/// What has happened from `earlier` to `now`.
pub struct Line<'a> {
    /// In epoch milliseconds.
    pub time: Option<i64>,
    pub vehicles: usize,
    /// The number of snapshots in a replay.
    pub length: Option<usize>,
    pub now: &'a Totals,
    pub earlier: &'a Totals,
    pub outcomes: Vec<(&'static str, u64)>,
    pub units: Units,
}

impl Display for Line<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { vehicles, now, earlier, units, .. } = self;
        if let Some(length) = self.length {
            let width = length.to_string().len();
            write!(formatter, "{:>width$}/{length}  ", now.snapshots)?;
        }
        let time = self.time.and_then(local_time).unwrap_or("undated".into());
        let records = now.output.records - earlier.output.records;
        let speed = now.output.average_mph_since(&earlier.output);
        let speed = speed.map_or("-".into(), |mph| format!("{:.1}", units.speed(mph)));
        write!(formatter, "{time} {vehicles:>5} vehicles {records:>5} records {speed:>5} ")?;
        formatter.write_str(units.speed_unit())?;
        for (index, (name, count)) in self.outcomes.iter().enumerate() {
            write!(formatter, "{} {count} {name}", if index == 0 { " " } else { "," })?;
        }
        Ok(())
    }
}

/// The pipeline does not stop because nobody is watching.
pub fn show(line: impl Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}
