//! Reads `shapes.txt`.

use std::sync::Arc;

use rtd_model::Location;

use super::LoadError;
use super::table::Column::{Optional, Required};
use super::table::{Field, Tables};
use crate::shape::Shape;
use crate::timetable::ById;

pub(super) struct DrawnShape {
    pub shape: Arc<Shape>,
    /// Each point's `shape_dist_traveled`, in the agency's unit. Empty unless all are in order.
    marks: Vec<f32>,
}

impl DrawnShape {
    /// Roughly where the agency's own measure of distance points, in metres along.
    pub fn along_of(&self, mark: f32) -> Option<f64> {
        if self.marks.len() < 2 || mark.is_nan() {
            return None;
        }
        let next = self.marks.partition_point(|it| *it < mark).clamp(1, self.marks.len() - 1);
        let share = (mark - self.marks[next - 1]) / (self.marks[next] - self.marks[next - 1]);
        let (from, to) = (self.shape.distances()[next - 1], self.shape.distances()[next]);
        Some(from + (to - from) * f64::from(share.clamp(0.0, 1.0))).filter(|it| it.is_finite())
    }
}

struct Point {
    shape: u32,
    sequence: u32,
    line: u32,
    mark: f32,
    location: Location,
}

/// A shape with fewer than two places is `None`.
pub(super) fn read(
    tables: &mut Tables,
    rows: usize,
) -> Result<ById<Option<DrawnShape>>, LoadError> {
    let mut shapes = ById::default();
    if !tables.archive.has("shapes.txt") {
        return Ok(shapes);
    }
    let columns = [
        Required("shape_id"),
        Required("shape_pt_sequence"),
        Required("shape_pt_lon"),
        Required("shape_pt_lat"),
        Optional("shape_dist_traveled"),
    ];
    let mut points = Vec::with_capacity(rows);
    tables.read("shapes.txt", columns, |line, [id, sequence, lon, lat, mark]| {
        let (id, sequence, location) = (id.id()?, sequence.number()?, Field::location(lon, lat)?);
        let shape =
            shapes.get_index_of(&*id).unwrap_or_else(|| shapes.insert_full(id.into(), None).0);
        let mark = mark.number_if_any().unwrap_or(f32::NAN);
        points.push(Point { shape: shape as u32, sequence, line, mark, location });
        Ok(())
    })?;
    points.sort_unstable_by_key(|point| (point.shape, point.sequence, point.line));
    points.dedup_by_key(|point| (point.shape, point.location));
    for points in points.chunk_by(|a, b| a.shape == b.shape).filter(|points| points.len() > 1) {
        let locations: Vec<_> = points.iter().map(|point| point.location).collect();
        let marks = points.iter().map(|point| point.mark);
        let marks = if marks.clone().is_sorted() { marks.collect() } else { Vec::new() };
        shapes[points[0].shape as usize] =
            Shape::new(&locations).map(|shape| DrawnShape { shape: Arc::new(shape), marks });
    }
    Ok(shapes)
}
