//! Denver's main streets as a grid, and the lines that routes take over it. The coordinates are
//! approximate: each street is drawn straight.

use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rtd_model::Location;

/// Latitudes from south to north: Belleview, Hampden, Yale, Evans, Mississippi, Alameda, 6th,
/// Colfax, 26th, 38th, 52nd, 72nd.
const AVENUES: [f64; 12] = [
    39.6240, 39.6531, 39.6676, 39.6785, 39.6967, 39.7111, 39.7256, 39.7401, 39.7547, 39.7693,
    39.7911, 39.8274,
];

/// Longitudes from west to east: Kipling, Wadsworth, Sheridan, Federal, Broadway, Downing,
/// University, Colorado, Quebec, Havana, Peoria, Chambers.
const BOULEVARDS: [f64; 12] = [
    -105.1097, -105.0814, -105.0532, -105.0251, -104.9874, -104.9730, -104.9594, -104.9406,
    -104.9034, -104.8659, -104.8470, -104.8098,
];

const COLFAX: usize = 7;
const BROADWAY: usize = 4;

/// Indexes of a boulevard and an avenue.
type Crossing = (usize, usize);

/// The corners of route `number`. Each leg follows one street and none has zero length.
pub(super) fn line(number: usize, random: &mut ChaCha8Rng) -> Vec<Location> {
    let street = number / 4;
    let mut crossings = match number % 4 {
        0 => crosstown((BROADWAY + street) % BOULEVARDS.len(), AVENUES.len(), random).to_vec(),
        1 => crosstown((COLFAX + street) % AVENUES.len(), BOULEVARDS.len(), random)
            .map(|(avenue, boulevard)| (boulevard, avenue))
            .to_vec(),
        _ => radial(random),
    };
    crossings.dedup();
    crossings.into_iter().map(|(x, y)| Location { lon: BOULEVARDS[x], lat: AVENUES[y] }).collect()
}

/// Most of the length of one street, which `others` streets cross.
fn crosstown(street: usize, others: usize, random: &mut ChaCha8Rng) -> [Crossing; 2] {
    [(street, random.random_range(0..3)), (street, random.random_range(others - 3..others))]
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
