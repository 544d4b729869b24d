//! Turns a TIM's regions into lines on the globe.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Point, UNITS_PER_DEGREE};
use crate::cell::Position;
use crate::deposit::Refusal;

const CENTIMETERS_PER_DEGREE: f64 = 11_131_949.0;
const MAX_ZOOM: u64 = 15;
/// 4 KiB for each of the 63 nodes that J2735 allows. As a tree, JSON can take sixty times its size.
const MAX_DESCRIPTION_BYTES: usize = 256 << 10;

#[derive(Deserialize)]
pub(super) struct DataFrame {
    #[serde(default)]
    regions: Vec<Region>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Region {
    anchor: Option<Box<Point>>,
    closed_path: Option<bool>,
    /// Read loosely, so that a shape that is not understood costs only itself.
    description: Option<Box<RawValue>>,
}

/// Each region's anchor, followed by its nodes if it has any.
pub(super) fn paths(frames: &[DataFrame]) -> Result<Vec<Vec<Position>>, Refusal> {
    let mut paths = Vec::new();
    for region in frames.iter().flat_map(|frame| &frame.regions) {
        let anchor = region.anchor.as_deref().and_then(|point| point.position());
        let description = region.description.as_deref().map_or("null", RawValue::get);
        if description.len() > MAX_DESCRIPTION_BYTES {
            return Err(Refusal::invalid("a region's description is over 256 KiB"));
        }
        let description: Value = serde_json::from_str(description).map_err(Refusal::invalid)?;
        let path = &description["path"];
        let zoom = f64::from(1 << path["scale"].as_u64().unwrap_or(0).min(MAX_ZOOM));
        let offset = &path["offset"];
        let nodes = offset.get("xy").unwrap_or(&offset["ll"]);
        let mut line = follow(anchor, nodes, zoom);
        if region.closed_path == Some(true) {
            line.extend(line.get(usize::from(anchor.is_some())).copied());
        }
        paths.push(line);

        let shape = &description["oldRegion"]["area"]["shapePointSet"];
        if !shape.is_null() {
            let own_anchor = Point::deserialize(&shape["anchor"]).ok().and_then(Point::position);
            paths.push(follow(own_anchor.or(anchor), &shape["nodeList"], 1.0));
        }
    }
    paths.retain(|path| !path.is_empty());
    Ok(paths)
}

/// Ends at the first node that cannot be placed, since the later ones are relative to it.
fn follow(anchor: Option<Position>, list: &Value, zoom: f64) -> Vec<Position> {
    let mut line = Vec::from_iter(anchor);
    for node in list["nodes"].as_array().into_iter().flatten() {
        let Some(next) = place(&node["delta"], line.last().copied(), zoom) else { break };
        line.push(next);
    }
    line
}

fn place(delta: &Value, previous: Option<Position>, zoom: f64) -> Option<Position> {
    let (form, offset) = delta.as_object()?.iter().find(|(_, offset)| offset.is_object())?;
    let number = |name: &str| offset[name].as_f64();
    let degrees = |name: &str| Some(number(name)? / UNITS_PER_DEGREE);
    if form.ends_with("LatLon") {
        return Position::new(degrees("lat")?, degrees("lon")?);
    }
    let previous = previous?;
    let (north, east) = match (number("y"), number("x")) {
        (Some(y), Some(x)) => {
            let parallel = CENTIMETERS_PER_DEGREE * previous.lat().to_radians().cos();
            (y / CENTIMETERS_PER_DEGREE, x / parallel)
        }
        _ => (degrees("lat")?, degrees("lon")?),
    };
    let lon = (previous.lon() + east * zoom + 180.0).rem_euclid(360.0) - 180.0;
    Position::new(previous.lat() + north * zoom, lon)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn line(region: Value) -> Vec<String> {
        let frames = [serde_json::from_str(&json!({"regions": [region]}).to_string()).unwrap()];
        let points = paths(&frames).unwrap().concat().into_iter();
        points.map(|at| format!("{:.4} {:.4}", at.lat(), at.lon())).collect()
    }

    fn path(system: &str, scale: u8, deltas: &[Value]) -> Value {
        let nodes: Vec<_> = deltas.iter().map(|delta| json!({"delta": delta})).collect();
        json!({"path": {"scale": scale, "offset": {system: {"nodes": nodes}}}})
    }

    #[test]
    fn offsets_add_up_from_the_anchor_and_are_scaled() {
        let anchor = json!({"lat": 600_000_000, "long": 100_000_000});
        let step = json!({"node-LL3": {"lat": 1000, "lon": -2000}});
        let description = path("ll", 1, &[step.clone(), step]);
        assert_eq!(
            line(json!({"anchor": anchor, "closedPath": true, "description": description})),
            ["60.0000 10.0000", "60.0002 9.9996", "60.0004 9.9992", "60.0002 9.9996"]
        );
        // At 60° north, 111 m is a thousandth of a degree of latitude and two of longitude.
        let description = path("xy", 0, &[json!({"node-XY6": {"x": 11_132, "y": 11_132}})]);
        assert_eq!(
            line(json!({"anchor": anchor, "description": description}))[1],
            "60.0010 10.0020"
        );
    }

    #[test]
    fn without_an_anchor_only_absolute_nodes_can_start_a_path() {
        let absolute = json!({"node-LatLon": {"lat": 10_000_000, "lon": 20_000_000}});
        assert_eq!(line(json!({"description": path("xy", 3, &[absolute])})), ["1.0000 2.0000"]);
        let relative = json!({"node-LL1": {"lat": 1, "lon": 1}});
        assert!(line(json!({"description": path("ll", 0, &[relative])})).is_empty());
    }
}
