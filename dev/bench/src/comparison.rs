//! Two measurements side by side, with their ratios.

use std::fmt;

use serde::Serialize;

use crate::measurement::Measurement;

#[derive(Debug, Serialize)]
pub struct Comparison {
    /// Our records per CPU-second over theirs: higher is better.
    cpu_speedup_vs_streams: f64,
    /// Our peak memory over theirs: lower is better.
    memory_ratio_vs_streams: f64,
    kstreams: Measurement,
    kafka_streams: Measurement,
}

impl Comparison {
    pub fn new(ours: Measurement, theirs: Measurement) -> Self {
        Self {
            cpu_speedup_vs_streams: theirs.cpu_micros_per_record / ours.cpu_micros_per_record,
            memory_ratio_vs_streams: ours.peak_memory_mib / theirs.peak_memory_mib,
            kstreams: ours,
            kafka_streams: theirs,
        }
    }
}

/// A Markdown table.
impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| {:<24} | {:>10} | Kafka Streams | Ratio |", "", "kstreams")?;
        writeln!(f, "|{:-<26}|{:->12}|{:->15}|{:->7}|", "", ":", ":", ":")?;
        let mut row = |name: &str, digits: usize, figure: fn(&Measurement) -> f64| {
            let (ours, theirs) = (figure(&self.kstreams), figure(&self.kafka_streams));
            let ratio = ours / theirs;
            writeln!(f, "| {name:<24} | {ours:>10.digits$} | {theirs:>13.digits$} | {ratio:>5.2} |")
        };
        row("Records per second", 0, |run| run.records_per_second)?;
        row("Records per CPU-second", 0, Measurement::records_per_cpu_second)?;
        row("CPU per record (µs)", 2, |run| run.cpu_micros_per_record)?;
        row("CPU with warm-up (s)", 1, |run| run.total_cpu_seconds)?;
        row("Peak memory (MiB)", 0, |run| run.peak_memory_mib)?;
        row("Time to first record (s)", 2, |run| run.first_record_seconds)
    }
}
