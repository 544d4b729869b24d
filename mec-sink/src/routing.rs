//! One broker's rules: whether it gets a deposit, on which topics, in what form and for how long.

use std::collections::HashSet;
use std::time::Duration;

use bytes::Bytes;

use crate::cell::{Cell, MAX_LEVELS, Position};
use crate::deposit::{Deposit, MAX_AGE_MILLIS, Outcome, Reach};
use crate::envelope;
use crate::kind::{Kind, Source};

/// Bounds the work on a path that keeps crossing the same cells.
const MAX_VISITS_PER_CELL: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub struct Rules {
    pub sources: Vec<Source>,
    pub scheme: Scheme,
    pub precision: usize,
    pub stale_after_millis: i64,
    pub filter: IntersectionFilter,
    pub max_cells: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Scheme {
    /// `levels` is `<client type>/<subtype>/<vendor>/<format>`.
    Etx {
        levels: String,
        has_envelope: bool,
    },
    G32,
}

/// Both lists are empty when the filter is off.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct IntersectionFilter {
    pub allowed: HashSet<u16>,
    pub blocked: HashSet<u16>,
}

/// Where one deposit goes at one broker.
#[derive(Debug, Default, PartialEq)]
pub struct Route {
    /// Empty for a deposit that names its own topic.
    pub cells: Vec<Cell>,
    /// Whether cells past the limit were left out.
    pub is_cut: bool,
    /// `None` if it never expires.
    pub time_left: Option<Duration>,
}

impl Rules {
    /// For the broker that takes buses as JSON, which name their own topics.
    pub fn plain() -> Self {
        Self {
            sources: vec![Source::BusJson],
            scheme: Scheme::G32,
            precision: 7,
            stale_after_millis: 0,
            filter: IntersectionFilter::default(),
            max_cells: 1,
        }
    }

    /// `now` is in epoch milliseconds.
    pub fn route(&self, source: Source, deposit: &Deposit, now: i64) -> Result<Route, Outcome> {
        let time_left = self.lifetime(source, deposit.kind).map(|lifetime| {
            let age = now.saturating_sub(deposit.received_at).max(0);
            u64::try_from(lifetime - age).map(Duration::from_millis).map_err(|_| Outcome::Stale)
        });
        let time_left = time_left.transpose()?;
        let cell = |position: &Position| position.cell(self.precision);
        let (cells, is_cut) = match &deposit.reach {
            Reach::Topic(_) => return Ok(Route { time_left, ..Route::default() }),
            Reach::Points(points) => self.merge(points.iter().map(cell)),
            Reach::Cells(cells) => self.merge(cells.iter().map(|cell| cell.addressable())),
            Reach::Intersections(all) => self.merge(self.filter.admit(all)?.iter().map(cell)),
            Reach::Paths(paths) => {
                // Anchors first, so that no region loses its own to another's long path.
                let anchors = paths.iter().filter_map(|path| path.first()).map(cell);
                let segments = paths.iter().flat_map(|path| path.windows(2));
                let along = segments.flat_map(|ends| ends[0].cells_to(ends[1], self.precision));
                self.merge(anchors.chain(along))
            }
        };
        if cells.is_empty() {
            Err(Outcome::Invalid)
        } else {
            Ok(Route { cells, is_cut, time_left })
        }
    }

    pub fn topic(&self, kind: Kind, cell: Cell) -> String {
        let mut topic = String::with_capacity(96);
        match &self.scheme {
            Scheme::Etx { levels, .. } => {
                topic.push_str("vzimp/1/Regional");
                cell.push_levels(&mut topic, MAX_LEVELS);
                topic.extend(["/", levels, "/", kind.name]);
            }
            Scheme::G32 => {
                topic.push_str("v1/g32");
                cell.push_levels(&mut topic, 0);
                topic.extend(["/", &kind.id.to_string()]);
            }
        }
        topic
    }

    pub fn payload(&self, deposit: &Deposit, now: i64) -> Bytes {
        match self.scheme {
            Scheme::Etx { has_envelope: true, .. } => {
                envelope::wrap(deposit.payload.clone(), deposit.position, now)
            }
            _ => deposit.payload.clone(),
        }
    }

    fn lifetime(&self, source: Source, kind: Kind) -> Option<i64> {
        match source {
            Source::BusJson => None,
            Source::Bus => Some(MAX_AGE_MILLIS),
            _ => (!kind.is_long_lived()).then_some(self.stale_after_millis),
        }
    }

    /// The first distinct cells, and whether there were more.
    fn merge(&self, mut all: impl Iterator<Item = Cell>) -> (Vec<Cell>, bool) {
        let mut seen = HashSet::new();
        let visited = all.by_ref().take(1024 + self.max_cells * MAX_VISITS_PER_CELL);
        let mut cells: Vec<_> =
            visited.filter(|cell| seen.insert(*cell)).take(self.max_cells + 1).collect();
        let is_cut = cells.len() > self.max_cells || all.next().is_some();
        cells.truncate(self.max_cells);
        (cells, is_cut)
    }
}

impl IntersectionFilter {
    /// The places to publish at. The bytes cannot be split, so one blocked intersection blocks all.
    fn admit(&self, all: &[(u16, Option<Position>)]) -> Result<Vec<Position>, Outcome> {
        let is_allowed = |id| self.allowed.is_empty() || self.allowed.contains(id);
        if all.iter().any(|(id, _)| self.blocked.contains(id))
            || (!all.is_empty() && !all.iter().any(|(id, _)| is_allowed(id)))
        {
            return Err(Outcome::Filtered);
        }
        let placed: Vec<_> =
            all.iter().filter(|(id, _)| is_allowed(id)).filter_map(|(_, at)| *at).collect();
        if placed.is_empty() { Err(Outcome::NoMap) } else { Ok(placed) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rules() -> Rules {
        Rules { stale_after_millis: 250, max_cells: 10, ..Rules::plain() }
    }

    fn at(lat: f64) -> Position {
        Position::new(lat, -105.0001).unwrap()
    }

    fn deposit(kind: Kind, reach: Reach) -> Deposit {
        Deposit { kind, payload: Bytes::new(), reach, position: None, received_at: 100_000 }
    }

    #[test]
    fn each_source_has_its_own_lifetime() {
        let time_left = |source, kind, age: i64| {
            let route =
                rules().route(source, &deposit(kind, Reach::Points(vec![at(1.0)])), 100_000 + age);
            route.map(|route| route.time_left.map(|left| left.as_millis()))
        };
        let bsm = Source::Ode(Kind::BSM);
        assert_eq!(time_left(bsm, Kind::BSM, 250), Ok(Some(0)));
        assert_eq!(time_left(bsm, Kind::BSM, 251), Err(Outcome::Stale));
        assert_eq!(time_left(bsm, Kind::BSM, -9000), Ok(Some(250)));
        assert_eq!(time_left(Source::Ode(Kind::MAP), Kind::MAP, 999_999), Ok(None));
        assert_eq!(time_left(Source::Bus, Kind::BSM, 59_000), Ok(Some(1000)));
        assert_eq!(time_left(Source::Bus, Kind::BSM, 60_001), Err(Outcome::Stale));
        assert_eq!(time_left(Source::BusJson, Kind::BSM, 999_999), Ok(None));
    }

    #[test]
    fn a_long_path_is_cut_after_every_anchor() {
        let route =
            |paths| rules().route(Source::Geohash, &deposit(Kind::TIM, Reach::Paths(paths)), 0);
        let long = route(vec![vec![at(40.0), at(80.0)], vec![at(10.0)]]).unwrap();
        assert_eq!((long.cells.len(), long.is_cut), (10, true));
        assert_eq!(long.cells[..2], [at(40.0).cell(7), at(10.0).cell(7)]);
        let there_and_back = route(vec![vec![at(0.0001), at(0.003), at(0.0001)]]).unwrap();
        assert_eq!((there_and_back.cells.len(), there_and_back.is_cut), (3, false));
        assert_eq!(route(vec![]), Err(Outcome::Invalid));
    }

    #[test]
    fn the_filter_tests_every_intersection() {
        let places = |allowed: &[u16], blocked: &[u16]| {
            let [allowed, blocked] = [allowed, blocked].map(|ids| ids.iter().copied().collect());
            let spat = [(1, Some(at(1.0))), (2, Some(at(2.0))), (3, None)];
            IntersectionFilter { allowed, blocked }.admit(&spat)
        };
        assert_eq!(places(&[], &[9]), Ok(vec![at(1.0), at(2.0)]));
        assert_eq!(places(&[2], &[]), Ok(vec![at(2.0)]));
        assert_eq!(places(&[1, 2], &[2]), Err(Outcome::Filtered));
        assert_eq!(places(&[9], &[]), Err(Outcome::Filtered));
        assert_eq!(places(&[3], &[]), Err(Outcome::NoMap));
    }
}
