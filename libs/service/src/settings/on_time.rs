//! What counts as on time, for the job's tables and the map's colours alike.

use std::time::Duration;

use rtd_model::Adherence;

use super::duration;

#[derive(Clone, Copy, Debug, clap::Args)]
#[command(next_help_heading = "Analytics")]
pub struct OnTimeSettings {
    /// A visit that is more ahead of the timetable than this is early
    #[arg(long, env, value_name = "DURATION", default_value = "1m", value_parser = duration)]
    pub on_time_early: Duration,

    /// A visit that is more behind the timetable than this is late
    #[arg(long, env, value_name = "DURATION", default_value = "5m", value_parser = duration)]
    pub on_time_late: Duration,
}

impl OnTimeSettings {
    pub fn adherence(&self, delay_seconds: f64) -> Adherence {
        match delay_seconds {
            delay if delay < -self.on_time_early.as_secs_f64() => Adherence::Early,
            delay if delay > self.on_time_late.as_secs_f64() => Adherence::Late,
            _ => Adherence::OnTime,
        }
    }
}
