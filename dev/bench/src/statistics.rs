//! Percentiles and medians.

use std::fmt;

use serde::Serialize;

/// By nearest rank. `sorted` is not empty.
pub fn percentile<T: Copy>(sorted: &[T], percent: usize) -> T {
    sorted[(sorted.len() * percent).div_ceil(100) - 1]
}

/// One figure over several rounds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Spread {
    pub median: f64,
    pub min: f64,
    pub max: f64,
}

impl Spread {
    /// `values` is not empty.
    pub fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let mut values: Vec<_> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        let last = values.len() - 1;
        let median = values[last / 2].midpoint(values[last.div_ceil(2)]);
        Self { median, min: values[0], max: values[last] }
    }
}

/// Takes a precision.
impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { median, min, max }, digits) = (self, f.precision().unwrap_or(0));
        write!(f, "{median:.digits$} ({min:.digits$}–{max:.digits$})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_of_an_even_count_is_between_the_middle_two() {
        assert_eq!(format!("{:.1}", Spread::of([9.0, 1.0, 2.0])), "2.0 (1.0–9.0)");
        assert_eq!(Spread::of([9.0, 1.0, 2.0, 3.0]).median, 2.5);
    }

    #[test]
    fn a_percentile_is_the_least_value_that_covers_its_share() {
        let values: Vec<_> = (1..=150).collect();
        assert_eq!([50, 99, 100].map(|percent| percentile(&values, percent)), [75, 149, 150]);
    }
}
