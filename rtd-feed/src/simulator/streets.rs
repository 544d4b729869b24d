//! Denver's main streets as a grid, and the lines that routes take over it. The coordinates are
//! approximate: each street is drawn straight.

use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rtd_model::Location;

/// With their latitudes, from south to north.
const AVENUES: [(&str, f64); 12] = [
    ("Belleview Ave", 39.6240),
    ("Hampden Ave", 39.6531),
    ("Yale Ave", 39.6676),
    ("Evans Ave", 39.6785),
    ("Mississippi Ave", 39.6967),
    ("Alameda Ave", 39.7111),
    ("6th Ave", 39.7256),
    ("Colfax Ave", 39.7401),
    ("26th Ave", 39.7547),
    ("38th Ave", 39.7693),
    ("52nd Ave", 39.7911),
    ("72nd Ave", 39.8274),
];

/// With their longitudes, from west to east.
const BOULEVARDS: [(&str, f64); 12] = [
    ("Kipling St", -105.1097),
    ("Wadsworth Blvd", -105.0814),
    ("Sheridan Blvd", -105.0532),
    ("Federal Blvd", -105.0251),
    ("Broadway", -104.9874),
    ("Downing St", -104.9730),
    ("University Blvd", -104.9594),
    ("Colorado Blvd", -104.9406),
    ("Quebec St", -104.9034),
    ("Havana St", -104.8659),
    ("Peoria St", -104.8470),
    ("Chambers Rd", -104.8098),
];

const COLFAX: usize = 7;
const BROADWAY: usize = 4;

/// Where house numbers begin.
const ZERO: Location = Location { lon: -104.9874, lat: 39.7165 };
const METERS_PER_DEGREE: f64 = 111_195.0;

/// Indexes of a boulevard and an avenue.
type Crossing = (usize, usize);

/// A place for a stop.
#[derive(Clone)]
pub(super) struct Site {
    pub place: Location,
    pub name: String,
    pub is_crossing: bool,
}

/// The name of route `number` and its sites: one at each crossing, and others between them at
/// most `spacing` metres apart.
pub(super) fn line(number: usize, spacing: f64, random: &mut ChaCha8Rng) -> (String, Vec<Site>) {
    let street = number / 4;
    let (name, corners) = match number % 4 {
        0 => {
            let boulevard = (BROADWAY + street) % BOULEVARDS.len();
            let ends = crosstown(AVENUES.len(), random).map(|avenue| (boulevard, avenue));
            (BOULEVARDS[boulevard].0.to_owned(), ends.to_vec())
        }
        1 => {
            let avenue = (COLFAX + street) % AVENUES.len();
            let ends = crosstown(BOULEVARDS.len(), random).map(|boulevard| (boulevard, avenue));
            (AVENUES[avenue].0.to_owned(), ends.to_vec())
        }
        _ => {
            let corners = radial(random);
            (format!("{} / Downtown", AVENUES[corners[0].1].0), corners)
        }
    };
    (name, sites(&corners, spacing))
}

/// The ends of most of the length of one street, which `others` streets cross.
fn crosstown(others: usize, random: &mut ChaCha8Rng) -> [usize; 2] {
    [random.random_range(0..3), random.random_range(others - 3..others)]
}

/// From a suburb to downtown, with a few turns that each lead closer.
fn radial(random: &mut ChaCha8Rng) -> Vec<Crossing> {
    let mut pick = |from: usize, to: usize| random.random_range(from.min(to)..=from.max(to));
    let end = (pick(BROADWAY, BROADWAY + 1), pick(COLFAX, COLFAX + 1));
    let start = match pick(0, 3) {
        0 => (pick(0, 1), pick(0, AVENUES.len() - 1)),
        1 => (pick(BOULEVARDS.len() - 3, BOULEVARDS.len() - 1), pick(0, AVENUES.len() - 1)),
        2 => (pick(0, BOULEVARDS.len() - 1), pick(0, 1)),
        _ => (pick(0, BOULEVARDS.len() - 1), AVENUES.len() - 1),
    };
    let turn = (pick(start.0, end.0), pick(start.1, end.1));
    vec![start, (turn.0, start.1), turn, (end.0, turn.1), end]
}

fn sites(corners: &[Crossing], spacing: f64) -> Vec<Site> {
    let toward = |from: usize, to: usize| from + usize::from(to > from) - usize::from(to < from);
    let mut here = corners[0];
    let mut sites = vec![crossing(here)];
    for &corner in corners {
        while here != corner {
            let next = (toward(here.0, corner.0), toward(here.1, corner.1));
            let (from, to) = (crossing(here).place, crossing(next));
            let count = (from.meters_to(to.place) / spacing).ceil();
            let places = (1..count as usize).map(|n| between(from, to.place, n as f64 / count));
            sites.extend(places.map(|place| address(place, here, next)));
            sites.push(to);
            here = next;
        }
    }
    sites
}

fn crossing((boulevard, avenue): Crossing) -> Site {
    let ((boulevard, lon), (avenue, lat)) = (BOULEVARDS[boulevard], AVENUES[avenue]);
    Site {
        place: Location { lon, lat },
        name: format!("{avenue} & {boulevard}"),
        is_crossing: true,
    }
}

fn address(place: Location, from: Crossing, to: Crossing) -> Site {
    let (street, side, origin) = if from.1 == to.1 {
        let side = if place.lon < ZERO.lon { 'W' } else { 'E' };
        (AVENUES[from.1].0, side, Location { lon: ZERO.lon, ..place })
    } else {
        let side = if place.lat < ZERO.lat { 'S' } else { 'N' };
        (BOULEVARDS[from.0].0, side, Location { lat: ZERO.lat, ..place })
    };
    let block = (origin.meters_to(place) / 100.0).ceil();
    Site { place, name: format!("{block}00 {side} {street}"), is_crossing: false }
}

pub(super) fn between(from: Location, to: Location, share: f64) -> Location {
    Location {
        lon: from.lon + (to.lon - from.lon) * share,
        lat: from.lat + (to.lat - from.lat) * share,
    }
}

pub(super) fn bearing(from: Location, to: Location) -> f32 {
    let east = (to.lon - from.lon) * from.lat.to_radians().cos();
    east.atan2(to.lat - from.lat).to_degrees().rem_euclid(360.0) as f32
}

/// The place that is `meters` to the right of somebody who faces `bearing`.
pub(super) fn to_the_right(place: Location, bearing: f32, meters: f64) -> Location {
    let (sin, cos) = f64::from(bearing).to_radians().sin_cos();
    let degrees = meters / METERS_PER_DEGREE;
    Location {
        lon: place.lon + degrees * cos / place.lat.to_radians().cos(),
        lat: place.lat - degrees * sin,
    }
}
