//! Field rules that both the feed and the job apply, since the job also reads other producers.

/// The longest id or label that is accepted. Real ones are under 100 bytes.
pub const MAX_TEXT_BYTES: usize = 1024;

/// Starts the id of every simulated vehicle.
pub const SIMULATED_ID_PREFIX: &str = "sim-";

/// As seconds this is the year 5138, as milliseconds 1973.
const FIRST_MILLISECOND_TIMESTAMP: i64 = 100_000_000_000;
const FIRST_MICROSECOND_TIMESTAMP: i64 = FIRST_MILLISECOND_TIMESTAMP * 1000;
const FIRST_NANOSECOND_TIMESTAMP: i64 = FIRST_MICROSECOND_TIMESTAMP * 1000;

/// Epoch milliseconds from a timestamp in any unit from seconds to nanoseconds, told apart by size.
pub fn epoch_millis(timestamp: i64) -> i64 {
    match timestamp {
        ..FIRST_MILLISECOND_TIMESTAMP => timestamp.saturating_mul(1000),
        FIRST_MILLISECOND_TIMESTAMP..FIRST_MICROSECOND_TIMESTAMP => timestamp,
        FIRST_MICROSECOND_TIMESTAMP..FIRST_NANOSECOND_TIMESTAMP => timestamp / 1000,
        FIRST_NANOSECOND_TIMESTAMP.. => timestamp / 1_000_000,
    }
}

/// The bearing, unless it is outside 0 to 360. Some feeds write 65535 for "unknown".
pub fn valid_bearing(bearing: f64) -> Option<f64> {
    (0.0..=360.0).contains(&bearing).then_some(bearing)
}

/// Whether the vehicle with this id comes from the simulator, and is not a real one.
pub fn is_simulated(vehicle_id: &str) -> bool {
    vehicle_id.starts_with(SIMULATED_ID_PREFIX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_units_give_the_same_instant() {
        for per_second in [1, 1000, 1_000_000, 1_000_000_000] {
            assert_eq!(epoch_millis(1_669_078_800 * per_second), 1_669_078_800_000);
        }
        assert_eq!(epoch_millis(i64::MIN), i64::MIN);
    }

    #[test]
    fn bearings_outside_the_compass_are_unknown() {
        assert_eq!(valid_bearing(0.0), Some(0.0));
        assert_eq!(valid_bearing(360.0), Some(360.0));
        for bearing in [-1.0, 65535.0, f64::NAN] {
            assert_eq!(valid_bearing(bearing), None);
        }
    }
}
