//! Places a trip's stops on its shape, in order and with the least total offset. Each stop's
//! nearest point would not do, since a shape may pass a stop more than once.

use rtd_model::Location;

use crate::shape::Shape;

/// A stop further than this from the shape is placed by its neighbours.
const RADIUS_METERS: f64 = 300.0;
/// Costs are in metres of offset.
const COST_OF_NO_PLACE: f64 = RADIUS_METERS + 50.0;
const MAX_PASSES: usize = 16;
const MAX_OPTIONS: usize = 24;

/// One way to place the stops so far.
#[derive(Clone, Copy)]
struct Choice {
    along: f64,
    cost: f64,
    is_placed: bool,
    /// Its place among the choices for the stop before.
    before: usize,
}

/// Each stop's distance along, given its location and perhaps a hint of that distance. `None` if
/// the shape does not fit the stops.
pub(super) fn place(shape: &Shape, stops: &[(Location, Option<f64>)]) -> Option<Vec<f64>> {
    let mut steps = vec![vec![Choice { along: 0.0, cost: 0.0, is_placed: false, before: 0 }]];
    for (index, &(location, hint)) in stops.iter().enumerate() {
        let end = (index + 1 == stops.len()).then(|| shape.meters());
        let hint = hint.or(end).or((index == 0).then_some(0.0));
        steps.push(extend(&steps[index], shape, location, hint));
    }

    let mut places = vec![None; stops.len()];
    let mut chosen = steps[stops.len()].len() - 1;
    for (place, choices) in places.iter_mut().zip(&steps[1..]).rev() {
        let choice = choices[chosen];
        (*place, chosen) = (choice.is_placed.then_some(choice.along), choice.before);
    }
    if places.iter().flatten().count() * 2 <= stops.len() {
        return None;
    }

    let mut along = 0.0;
    let filled = stops.iter().enumerate().map(|(index, (location, _))| {
        along = places[index].unwrap_or_else(|| {
            let next = places[index..].iter().flatten().next();
            shape.nearest_within(*location, along..next.copied().unwrap_or(shape.meters()))
        });
        along
    });
    Some(filled.collect())
}

/// The choices worth keeping after one more stop: each is further along, and cheaper, than the last.
fn extend(choices: &[Choice], shape: &Shape, stop: Location, hint: Option<f64>) -> Vec<Choice> {
    let mut passes = shape.passes(stop, RADIUS_METERS);
    passes.sort_by(|a, b| a.offset.total_cmp(&b.offset));
    passes.truncate(MAX_PASSES);

    let mut next = Vec::new();
    for (before, choice) in choices.iter().enumerate() {
        let cost = choice.cost + COST_OF_NO_PLACE;
        next.push(Choice { along: choice.along, cost, is_placed: false, before });
        for pass in &passes {
            let along = pass.along.max(choice.along);
            let doubt = hint.map_or(0.0, |hint| ((along - hint).abs() * 0.1).min(30.0));
            let cost = choice.cost + pass.offset + (along - pass.along) + doubt;
            next.push(Choice { along, cost, is_placed: true, before });
        }
    }
    next.sort_by(|a, b| a.along.total_cmp(&b.along).then(a.cost.total_cmp(&b.cost)));
    next.dedup_by(|further, kept| further.cost >= kept.cost);
    next.drain(..next.len().saturating_sub(MAX_OPTIONS));
    next.shrink_to_fit();
    next
}
