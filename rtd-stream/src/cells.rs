//! The H3 cell of a location: always h3o's answer, at resolution 12 mostly by a shorter way.
//!
//! H3 lays a hexagonal lattice on each face of an icosahedron. A point's weights for a face's three
//! corners are its place in that lattice, and dividing the place by 7 again and again gives the
//! cell's digits. That needs none of h3o's inverse trigonometry. What each base cell is called and
//! how it is turned is learned from h3o, which also decides wherever rounding could matter: beside
//! the edge of a cell or a face. Pentagons are left to it too.

use std::sync::LazyLock;

use h3o::{CellIndex, LatLng, Resolution};
use rtd_model::Location;

/// Every two resolutions make the lattice 7 times finer, and leave its axes as they were.
const STEPS: u32 = 6;
const DIGIT_BITS: u32 = 3;
/// In an index, the bits of resolutions 13 to 15, which come last.
const UNUSED_BITS: u32 = 3 * DIGIT_BITS;
const DIGITS_MASK: u64 = ((1 << (2 * STEPS * DIGIT_BITS)) - 1) << UNUSED_BITS;
/// A face's corners are two base cells from its centre.
const CORNER_DISTANCE: f64 = 2.0 * 7u32.pow(STEPS) as f64;
/// In cell widths, so about 2 cm. Rounding moves a point by far less: most beside a face's centre,
/// where h3o's arc cosine can be a millimetre out.
const MARGIN: f64 = 1e-3;

type Vector = [f64; 3];
/// A lattice point, on two axes that are 120° apart.
type Point = (i32, i32);
/// By a point's remainders from 7: its offset from its grandparent's centre, and the two digits
/// for that offset after each number of sixth turns.
type StepTable = [[(Point, [u8; 6]); 7]; 7];

/// For each face, the vectors whose dot products with a point are its weights for the corners.
static FACES: LazyLock<Vec<[Vector; 3]>> = LazyLock::new(faces);
static STEP: LazyLock<StepTable> = LazyLock::new(step_table);

/// A location that has passed the rules always has one.
pub(crate) fn h3_cell(location: Location, resolution: Resolution) -> Option<CellIndex> {
    Some(LatLng::new(location.lat, location.lon).ok()?.to_cell(resolution))
}

/// As `to_string`, without the formatting machinery. A cell always has 15 digits.
pub(crate) fn hexadecimal(cell: u64) -> String {
    let digit = |place: u32| char::from(b"0123456789abcdef"[(cell >> (4 * place) & 15) as usize]);
    (0..15).rev().map(digit).collect()
}

/// Finds cells of resolution 12.
#[derive(Default)]
pub(crate) struct CellFinder {
    /// That of the last location, and so probably of the next.
    face: usize,
    /// By face, and by place around its centre.
    bases: [[[Option<Base>; 5]; 5]; 20],
}

/// A base cell, as seen from one face.
#[derive(Clone, Copy)]
struct Base {
    /// The index of any of its cells, without the digits.
    prefix: u64,
    turns: usize,
}

/// A lattice point as its base cell, and its two digits of each step after each number of turns.
struct Path {
    base: Point,
    steps: [&'static [u8; 6]; STEPS as usize],
}

impl CellFinder {
    /// The same index as [`h3_cell`] gives.
    pub fn find(&mut self, location: Location) -> Option<u64> {
        let exact = || h3_cell(location, Resolution::Twelve);
        let Some(path) = self.lattice_point(location).map(Path::to) else {
            return exact().map(u64::from);
        };
        let (i, j) = path.base;
        let known = &mut self.bases[self.face][(i + 2) as usize][(j + 2) as usize];
        if let Some(Base { prefix, turns }) = *known {
            return Some(prefix | path.digits(turns));
        }
        let cell = exact()?;
        let (index, is_hexagon) = (u64::from(cell), !cell.base_cell().is_pentagon());
        // The centre looks the same however it is turned.
        if is_hexagon && index & DIGITS_MASK != 0 {
            let turns = (0..6).find(|&turns| path.digits(turns) == index & DIGITS_MASK);
            *known = turns.map(|turns| Base { prefix: index & !DIGITS_MASK, turns });
        }
        Some(index)
    }

    /// The nearest one on the location's face, unless another is almost as near.
    fn lattice_point(&mut self, location: Location) -> Option<Point> {
        let point = unit_vector(location.lat.to_radians(), location.lon.to_radians());
        let weights_on = |face: usize| {
            let weights = FACES[face].map(|corner| dot(corner, point));
            weights.iter().all(|weight| *weight > 1e-9).then_some((face, weights))
        };
        let (face, [a, b, c]) =
            weights_on(self.face).or_else(|| (0..FACES.len()).find_map(weights_on))?;
        self.face = face;
        let scale = CORNER_DISTANCE / (a + b + c);
        let (i, j) = ((a - c) * scale, (b - c) * scale);

        // The nearest point is a corner of the rhombus around (i, j). Each of these is a squared
        // distance to one, less that to the first.
        let floor = |x: f64| (x + 2.0 * CORNER_DISTANCE) as i32 - 2 * CORNER_DISTANCE as i32;
        let (floor_i, floor_j) = (floor(i), floor(j));
        let (x, y) = (i - f64::from(floor_i), j - f64::from(floor_j));
        let distances = [0.0, 1.0 - 2.0 * x + y, 1.0 - 2.0 * y + x, 1.0 - x - y];
        let near = distances.into_iter().fold(0.0, f64::min) + 2.0 * MARGIN;
        let nearest: u32 = (0..4).map(|corner| u32::from(distances[corner] < near) << corner).sum();
        let corner = nearest.trailing_zeros() as i32;
        nearest.is_power_of_two().then(|| (floor_i + (corner & 1), floor_j + (corner >> 1)))
    }
}

impl Path {
    fn to((mut i, mut j): Point) -> Self {
        let table = &*STEP;
        let steps = std::array::from_fn(|_| {
            let (offset, digits) = &table[i.rem_euclid(7) as usize][j.rem_euclid(7) as usize];
            (i, j) = ((i - offset.0) / 7, (j - offset.1) / 7);
            digits
        });
        Self { base: (i, j), steps }
    }

    fn digits(&self, turns: usize) -> u64 {
        let append = |bits, step: &[u8; 6]| bits << (2 * DIGIT_BITS) | u64::from(step[turns]);
        self.steps.into_iter().rev().fold(0, append) << UNUSED_BITS
    }
}

fn step_table() -> StepTable {
    // A digit's three bits each mean a step along one of three axes, of which the last is (-1, -1).
    let unit = |digit: u8| {
        let [i, j, k] = [2, 1, 0].map(|bit| i32::from(digit >> bit & 1));
        (i - k, j - k)
    };
    let mut table = [[((0, 0), [0; 6]); 7]; 7];
    for (coarse, fine) in (0..7).flat_map(|coarse| (0..7).map(move |fine| (coarse, fine))) {
        // The coarser resolution's axes are (3, 1) and (-1, 2).
        let ((a, b), (c, d)) = (unit(coarse), unit(fine));
        let (mut i, mut j) = (3 * a - b + c, a + 2 * b + d);
        for turns in 0..6 {
            let (offset, digits) = &mut table[i.rem_euclid(7) as usize][j.rem_euclid(7) as usize];
            (*offset, digits[turns]) = ((i, j), coarse << DIGIT_BITS | fine);
            (i, j) = (i - j, i);
        }
    }
    table
}

/// The pentagons are the icosahedron's corners, and three that are neighbours make a face.
fn faces() -> Vec<[Vector; 3]> {
    let centres = Resolution::Zero.pentagons().map(LatLng::from);
    let corners: Vec<_> =
        centres.map(|at| unit_vector(at.lat_radians(), at.lng_radians())).collect();
    let mut faces = Vec::new();
    for (index, &a) in corners.iter().enumerate() {
        let neighbours = || corners[index + 1..].iter().copied().filter(|&b| dot(a, b) > 0.0);
        for (b, c) in neighbours().flat_map(|b| neighbours().map(move |c| (b, c))) {
            let is_counterclockwise = dot(a, cross(b, c)) > 0.1;
            if dot(b, c) > 0.0 && is_counterclockwise {
                faces.push([cross(b, c), cross(c, a), cross(a, b)]);
            }
        }
    }
    faces
}

fn unit_vector(lat: f64, lon: f64) -> Vector {
    let ((sin_lat, cos_lat), (sin_lon, cos_lon)) = (lat.sin_cos(), lon.sin_cos());
    [cos_lat * cos_lon, cos_lat * sin_lon, sin_lat]
}

fn dot(a: Vector, b: Vector) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

fn cross(a: Vector, b: Vector) -> Vector {
    [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Evenly over the globe, along a spiral.
    fn globe(points: u32) -> impl Iterator<Item = Location> {
        (0..points).map(move |n| Location {
            lat: (f64::from(2 * n + 1) / f64::from(points) - 1.0).asin().to_degrees(),
            lon: f64::from(n) * 137.507_764_05 % 360.0 - 180.0,
        })
    }

    fn assert_exact(finder: &mut CellFinder, location: Location) {
        let expected = h3_cell(location, Resolution::Twelve).map(|cell| cell.to_string());
        assert_eq!(finder.find(location).map(hexadecimal), expected, "{location:?}");
    }

    fn trained() -> CellFinder {
        static BASES: LazyLock<CellFinder> = LazyLock::new(|| {
            let mut finder = CellFinder::default();
            globe(20_000).for_each(|location| assert_exact(&mut finder, location));
            finder
        });
        CellFinder { ..*BASES }
    }

    fn location(at: LatLng) -> Location {
        Location { lon: at.lng(), lat: at.lat() }
    }

    #[test]
    fn the_short_way_is_taken_everywhere_but_in_pentagons_and_beside_edges() {
        let mut finder = trained();
        let is_short = |location: &Location| {
            let base = finder.lattice_point(*location).map(|point| Path::to(point).base);
            base.and_then(|(i, j)| finder.bases[finder.face][(i + 2) as usize][(j + 2) as usize])
                .is_some()
        };
        let short = globe(10_000).filter(is_short).count();
        assert!((9200..9400).contains(&short), "{short}");
    }

    #[test]
    fn poles_face_centres_pentagons_and_impossible_places_agree_with_h3o() {
        let centres = CellIndex::base_cells().map(|cell| location(cell.into()));
        let odd = [(0.0, 90.0), (0.0, -90.0), (180.0, 0.0), (-180.0, 0.0), (f64::NAN, 1.0)];
        for at in centres.chain(odd.map(|(lon, lat)| Location { lon, lat })) {
            for mut finder in [CellFinder::default(), trained()] {
                for step in 0..50 {
                    let lat = at.lat - f64::from(step) * 1e-5 * at.lat.signum();
                    assert_exact(&mut finder, Location { lat, ..at });
                }
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn cells_agree_with_h3o_at_any_distance_from_their_edges(
            lat in -90.0..90.0,
            lon in -180.0..180.0,
            resolution in prop::sample::select(vec![Resolution::Zero, Resolution::Two, Resolution::Twelve]),
            (vertex, along) in (0..5usize, prop_oneof![Just(0.0), 0.0..1.0]),
            (exponent, direction) in (-14.0..-3.0, 0.0..std::f64::consts::TAU),
        ) {
            let boundary = h3_cell(Location { lon, lat }, resolution).unwrap().boundary();
            let [from, to] = [vertex, (vertex + 1) % boundary.len()].map(|n| location(boundary[n]));
            let distance = 10f64.powf(exponent);
            let mut finder = trained();
            assert_exact(&mut finder, Location { lon, lat });
            assert_exact(&mut finder, Location {
                lon: from.lon + along * (to.lon - from.lon) + distance * direction.cos(),
                lat: from.lat + along * (to.lat - from.lat) + distance * direction.sin(),
            });
        }
    }
}
