//! Positions, geohash cells, and the cells that a line crosses.

use std::str::FromStr;

use geohash::Coord;

/// Topics have no more levels for a geohash than this.
pub const MAX_LEVELS: usize = 8;
const MAX_GEOHASH_LENGTH: usize = 12;
const ALPHABET: &[u8] = b"0123456789bcdefghjkmnpqrstuvwxyz";

/// A point on Earth, in degrees.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Position {
    lat: f64,
    lon: f64,
}

impl Position {
    /// `None` if it is out of range, as J2735's "unavailable" is.
    pub fn new(lat: f64, lon: f64) -> Option<Self> {
        (lat.abs() <= 90.0 && lon.abs() <= 180.0).then_some(Self { lat, lon })
    }

    pub fn lat(self) -> f64 {
        self.lat
    }

    pub fn lon(self) -> f64 {
        self.lon
    }

    pub fn cell(self, precision: usize) -> Cell {
        let grid = Grid::new(precision);
        let (x, y) = grid.place(self);
        grid.cell(x as i64, y as i64)
    }

    /// Every cell from here to `end` in order, the short way round the globe.
    pub fn cells_to(self, end: Self, precision: usize) -> impl Iterator<Item = Cell> {
        let grid = Grid::new(precision);
        let ((x0, y0), (x1, y1)) = (grid.place(self), grid.place(end));
        let x1 = x1 - ((x1 - x0) / grid.columns).round() * grid.columns;
        let last = (x1.floor() as i64, y1 as i64);
        // The share of the line after which it leaves column or row `index`.
        let exit = |index: i64, from: f64, to: f64| {
            ((index + i64::from(to > from)) as f64 - from) / (to - from)
        };
        let step = move |&(x, y): &(i64, i64)| match (last.0 - x, last.1 - y) {
            (0, 0) => None,
            (dx, dy) if dy == 0 || (dx != 0 && exit(x, x0, x1) < exit(y, y0, y1)) => {
                Some((x + dx.signum(), y))
            }
            (_, dy) => Some((x, y + dy.signum())),
        };
        std::iter::successors(Some((x0 as i64, y0 as i64)), step).map(move |(x, y)| grid.cell(x, y))
    }
}

/// The cells of one precision, counted from the south-west.
#[derive(Clone, Copy)]
struct Grid {
    precision: usize,
    columns: f64,
    rows: f64,
}

impl Grid {
    fn new(precision: usize) -> Self {
        let bits = 5 * precision;
        let (columns, rows) = (1_u64 << bits.div_ceil(2), 1_u64 << (bits / 2));
        Self { precision, columns: columns as f64, rows: rows as f64 }
    }

    fn place(self, position: Position) -> (f64, f64) {
        let within = |share: f64, count: f64| (share * count).min(count.next_down());
        let x = within((position.lon + 180.0) / 360.0, self.columns);
        (x, within((position.lat + 90.0) / 180.0, self.rows))
    }

    fn cell(self, column: i64, row: i64) -> Cell {
        let x = (column as f64 + 0.5).rem_euclid(self.columns) / self.columns * 360.0 - 180.0;
        let y = (row as f64 + 0.5) / self.rows * 180.0 - 90.0;
        let hash = geohash::encode(Coord { x, y }, self.precision);
        Cell::of(&hash.expect("a cell's centre is on the globe"))
    }
}

/// A geohash of 1 to 12 characters.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Cell {
    characters: [u8; MAX_GEOHASH_LENGTH],
    length: u8,
}

impl Cell {
    fn of(hash: &str) -> Self {
        let mut characters = [0; MAX_GEOHASH_LENGTH];
        characters[..hash.len()].copy_from_slice(hash.as_bytes());
        Self { characters, length: hash.len() as u8 }
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.characters[..self.length.into()]).expect("a geohash is ASCII")
    }

    /// The cell that a topic can name.
    pub fn addressable(self) -> Self {
        Self::of(&self.as_str()[..MAX_LEVELS.min(self.length.into())])
    }

    pub fn centre(self) -> Position {
        let (centre, ..) = geohash::decode(self.as_str()).expect("the geohash was checked");
        Position { lat: centre.y, lon: centre.x }
    }

    /// Appends `/` and a character for each level, with `-` for those missing from `at_least`.
    pub fn push_levels(self, topic: &mut String, at_least: usize) {
        let padding = std::iter::repeat_n('-', at_least.saturating_sub(self.length.into()));
        for level in self.as_str().chars().take(MAX_LEVELS).chain(padding) {
            topic.extend(['/', level]);
        }
    }
}

impl FromStr for Cell {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let hash = text.trim().to_ascii_lowercase();
        let is_valid = (1..=MAX_GEOHASH_LENGTH).contains(&hash.len())
            && hash.bytes().all(|byte| ALPHABET.contains(&byte));
        is_valid.then(|| Self::of(&hash)).ok_or("the geohash is not 1 to 12 geohash characters")
    }
}

impl std::fmt::Debug for Cell {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn at(lat: f64, lon: f64) -> Position {
        Position::new(lat, lon).unwrap()
    }

    #[test]
    fn the_globes_corners_have_cells_and_unavailable_has_none() {
        assert_eq!(at(41.1269876, -104.7269563).cell(7).as_str(), "9xm9byu");
        assert_eq!(at(90.0, 180.0).cell(8).as_str(), "zzzzzzzz");
        assert_eq!(at(-90.0, -180.0).cell(6).as_str(), "000000");
        assert_eq!(Position::new(90.0000001, 180.0000001), None);
        assert_eq!(Position::new(f64::NAN, 0.0), None);
    }

    #[test]
    fn levels_are_cut_to_eight_and_padded_on_request() {
        for (hash, at_least, levels) in [
            ("abc123", 8, "/a/b/c/1/2/3/-/-"),
            ("dr5", 0, "/d/r/5"),
            ("9xj7kukpq", 8, "/9/x/j/7/k/u/k/p"),
        ] {
            let mut topic = String::new();
            Cell::of(hash).push_levels(&mut topic, at_least);
            assert_eq!(topic, levels);
        }
    }

    #[test]
    fn only_a_geohash_becomes_a_cell() {
        assert_eq!(" DR5ru".parse::<Cell>().unwrap().as_str(), "dr5ru");
        for text in ["", "9x/#", "9xa", "é", "0123456789bcd"] {
            assert!(text.parse::<Cell>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_line_crosses_the_antimeridian_the_short_way() {
        let (west, east) = (at(1.0, 179.9995), at(1.0, -179.9995));
        assert_eq!(west.cells_to(east, 7).collect::<Vec<_>>(), [west.cell(7), east.cell(7)]);
        assert_eq!(east.cells_to(west, 7).collect::<Vec<_>>(), [east.cell(7), west.cell(7)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_line_reaches_the_cell_of_every_point_on_it(
            lat in -89.0..89.0, lon in -179.0..179.0, north in -0.02..0.02, east in -0.02..0.02,
            precision in 6..=8_usize,
        ) {
            let point = |share: f64| at(lat + north * share, lon + east * share);
            let cells: Vec<_> = point(0.0).cells_to(point(1.0), precision).collect();
            for step in 0..=200 {
                let Position { lat, lon } = point(f64::from(step) / 200.0);
                let hash = geohash::encode(Coord { x: lon, y: lat }, precision).unwrap();
                prop_assert!(cells.contains(&Cell::of(&hash)));
            }
        }
    }
}
