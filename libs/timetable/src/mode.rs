//! What a route's type says about its vehicles.

/// Distances are in metres, and speeds in metres a second.
#[derive(Clone, Copy)]
pub(crate) struct Mode {
    /// How far from its shape a vehicle is still on it.
    pub tolerance: f64,
    /// How far either side of a stop a vehicle is at it.
    pub stop_zone: f64,
    /// The same at the first and last stops, which have several bays or long platforms.
    pub terminal_zone: f64,
    /// No vehicle of the kind goes faster.
    pub top_speed: f64,
    /// A brisk pace between stops.
    pub cruise: f64,
    pub is_rail: bool,
}

const STREET: Mode = Mode {
    tolerance: 75.0,
    stop_zone: 30.0,
    terminal_zone: 60.0,
    top_speed: 40.0,
    cruise: 15.0,
    is_rail: false,
};
const RAIL: Mode = Mode {
    tolerance: 150.0,
    stop_zone: 80.0,
    terminal_zone: 150.0,
    top_speed: 100.0,
    cruise: 30.0,
    is_rail: true,
};
const WATER: Mode = Mode {
    tolerance: 500.0,
    stop_zone: 100.0,
    terminal_zone: 150.0,
    top_speed: 30.0,
    cruise: 12.0,
    is_rail: false,
};

impl Mode {
    /// How far from its last stop a vehicle may park, and still have arrived.
    pub fn parking(self) -> f64 {
        3.0 * self.terminal_zone
    }

    pub fn of(route_type: Option<u16>) -> Self {
        match route_type.and_then(basic_type) {
            Some(1 | 2 | 12) => RAIL,
            Some(4) => WATER,
            _ => STREET,
        }
    }
}

/// An extended `route_type` as the basic one of its family.
fn basic_type(route_type: u16) -> Option<u16> {
    Some(match route_type {
        0..=7 | 11 | 12 => route_type,
        100..=199 | 300..=399 => 2,
        405 => 12,
        400..=699 => 1,
        200..=299 | 700..=799 => 3,
        800..=899 => 11,
        900..=999 => 0,
        1000..=1099 | 1200..=1299 => 4,
        1300..=1399 => 6,
        1400..=1499 => 7,
        _ => return None,
    })
}

/// TIDES' word for a `route_type`.
pub(crate) fn tides_word(route_type: u16) -> Option<&'static str> {
    Some(match basic_type(route_type)? {
        0 => "Tram / Streetcar / Light rail",
        1 => "Subway / Metro",
        2 => "Rail",
        3 => "Bus",
        4 => "Ferry",
        5 => "Cable tram",
        6 => "Aerial lift",
        7 => "Funicular",
        11 => "Trolleybus",
        _ => "Monorail",
    })
}
