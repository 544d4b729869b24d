//! A line on the ground, measured in metres from its start.

use std::ops::Range;

use geo::{Coord, Line, LineLocatePoint, Vector2DOps, coord};
use rstar::primitives::{GeomWithData, Rectangle};
use rstar::{AABB, RTree};
use rtd_model::Location;

const METERS_PER_DEGREE: f64 = 111_194.93;
/// About a centimetre, so that a point takes half the memory.
const STEPS_PER_DEGREE: f64 = 1e7;
/// Indexing runs of segments, and not each one, keeps the index a small part of the shape.
const SEGMENTS_PER_BOX: usize = 16;

#[derive(Debug)]
pub(crate) struct Shape {
    origin: Location,
    /// At least two, in steps east and north of the origin, so no segment goes round the world.
    points: Box<[[i32; 2]]>,
    along: Box<[f64]>,
    /// Each box has the number of its first segment.
    boxes: RTree<GeomWithData<Rectangle<[f32; 2]>, u32>>,
}

/// A point at which a shape comes closest to some place, before it draws away again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pass {
    pub along: f64,
    /// Metres from the place.
    pub offset: f64,
    pub segment: usize,
}

impl Shape {
    /// `None` without a location. Successive locations must differ.
    pub fn new(locations: &[Location]) -> Option<Self> {
        let first = *locations.first()?;
        let locations = if locations.len() == 1 { &[first, first] } else { locations };
        let steps = |at: &Location| {
            let degrees = degrees_from(first, *at);
            [degrees.x, degrees.y].map(|degrees| (degrees * STEPS_PER_DEGREE).round() as i32)
        };
        let points: Box<[_]> = locations.iter().map(steps).collect();
        let (mut last, mut meters) = (first, 0.0);
        let along = locations.iter().map(|&at| {
            meters += std::mem::replace(&mut last, at).meters_to(at);
            meters
        });
        let boxes = (0..points.len() - 1).step_by(SEGMENTS_PER_BOX).map(|start| {
            let run = points[start..].iter().take(SEGMENTS_PER_BOX + 1);
            let corners: Vec<_> = run.map(|point| corner(degrees(*point))).collect();
            GeomWithData::new(Rectangle::from_aabb(AABB::from_points(&corners)), start as u32)
        });
        Some(Self {
            origin: first,
            along: along.collect(),
            boxes: RTree::bulk_load(boxes.collect()),
            points,
        })
    }

    pub fn locations(&self) -> impl ExactSizeIterator<Item = Location> {
        self.points.iter().map(|point| self.location(degrees(*point)))
    }

    /// The distance along of each point.
    pub fn distances(&self) -> &[f64] {
        &self.along
    }

    pub fn meters(&self) -> f64 {
        self.along[self.along.len() - 1]
    }

    /// Every pass within `radius` metres of a place, from the start of the shape to its end.
    pub fn passes(&self, place: Location, radius: f64) -> Vec<Pass> {
        let plane = Plane::around(self, place);
        let reach = coord! { x: radius / plane.x_scale, y: radius / METERS_PER_DEGREE };
        let area = AABB::from_corners(corner(plane.centre - reach), corner(plane.centre + reach));
        let segments = self.points.len() - 1;
        let mut passes = Vec::new();
        for run in self.boxes.locate_in_envelope_intersecting(area) {
            let first = run.data as usize;
            for segment in first..segments.min(first + SEGMENTS_PER_BOX) {
                let (share, pass) = plane.project(segment);
                // A corner counts once, and only if neither of its segments comes closer.
                let is_closest = || match share {
                    0.0 => segment == 0,
                    1.0 => segment + 1 == segments || plane.project(segment + 1).0 == 0.0,
                    _ => true,
                };
                if pass.offset <= radius && is_closest() {
                    passes.push(pass);
                }
            }
        }
        passes.sort_unstable_by_key(|pass| pass.segment);
        passes
    }

    /// The distance along, within a stretch, that is nearest to a place however far away.
    pub fn nearest_within(&self, place: Location, stretch: Range<f64>) -> f64 {
        let plane = Plane::around(self, place);
        (self.segment_at(stretch.start)..=self.segment_at(stretch.end))
            .map(|segment| plane.project(segment).1)
            .min_by(|a, b| a.offset.total_cmp(&b.offset))
            .map_or(stretch.start, |pass| pass.along.min(stretch.end).max(stretch.start))
    }

    /// The cosine of the angle between a segment and a compass bearing.
    pub fn alignment(&self, segment: usize, bearing: f64) -> f64 {
        let heading =
            Plane::around(self, self.location(degrees(self.points[segment]))).line(segment).delta();
        let (x, y) = bearing.to_radians().sin_cos();
        heading.try_normalize().map_or(0.0, |heading| heading.dot_product(coord! { x: x, y: y }))
    }

    pub fn location_at(&self, along: f64) -> Location {
        self.location(self.point_at(along))
    }

    /// A stretch as an encoded polyline with five decimals.
    pub fn polyline(&self, stretch: Range<f64>) -> String {
        let corners = &self.points[self.segment_at(stretch.start)..=self.segment_at(stretch.end)];
        let (from, to) = (self.point_at(stretch.start), self.point_at(stretch.end));
        let points =
            [from].into_iter().chain(corners[1..].iter().copied().map(degrees)).chain([to]);
        crate::polyline::encode(points.map(|point| self.location(point)))
    }

    fn location(&self, point: Coord) -> Location {
        Location { lon: wrapped(self.origin.lon + point.x), lat: self.origin.lat + point.y }
    }

    fn point_at(&self, along: f64) -> Coord {
        let segment = self.segment_at(along);
        let line = Line::new(degrees(self.points[segment]), degrees(self.points[segment + 1]));
        let (from, to) = (self.along[segment], self.along[segment + 1]);
        line.start
            + line.delta() * ((along - from) / (to - from).max(f64::MIN_POSITIVE)).clamp(0.0, 1.0)
    }

    fn segment_at(&self, along: f64) -> usize {
        self.along.partition_point(|start| *start <= along).clamp(1, self.along.len() - 1) - 1
    }
}

/// A flat map in metres with one place at its middle, which is true enough near that place.
struct Plane<'a> {
    shape: &'a Shape,
    centre: Coord,
    x_scale: f64,
}

impl<'a> Plane<'a> {
    fn around(shape: &'a Shape, place: Location) -> Self {
        let x_scale = METERS_PER_DEGREE * place.lat.to_radians().cos();
        Self { shape, centre: degrees_from(shape.origin, place), x_scale }
    }

    fn line(&self, segment: usize) -> Line {
        let flat = |point| {
            let degrees = degrees(point) - self.centre;
            coord! { x: degrees.x * self.x_scale, y: degrees.y * METERS_PER_DEGREE }
        };
        Line::new(flat(self.shape.points[segment]), flat(self.shape.points[segment + 1]))
    }

    /// The segment's point nearest to the middle, and how far through the segment it is.
    fn project(&self, segment: usize) -> (f64, Pass) {
        let line = self.line(segment);
        let share = line.line_locate_point(&Coord::zero().into()).unwrap_or(0.0);
        let offset = (line.start + line.delta() * share).magnitude_squared().sqrt();
        let (from, to) = (self.shape.along[segment], self.shape.along[segment + 1]);
        (share, Pass { along: from + (to - from) * share, offset, segment })
    }
}

fn degrees_from(origin: Location, at: Location) -> Coord {
    coord! { x: wrapped(at.lon - origin.lon), y: at.lat - origin.lat }
}

fn degrees([east, north]: [i32; 2]) -> Coord {
    Coord::from([east, north].map(f64::from)) / STEPS_PER_DEGREE
}

fn corner(point: Coord) -> [f32; 2] {
    [point.x as f32, point.y as f32]
}

/// The same longitude, between -180 and 180.
fn wrapped(lon: f64) -> f64 {
    lon - (lon / 360.0).round() * 360.0
}
