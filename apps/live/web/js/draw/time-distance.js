// The time-distance chart of one direction of a route: time runs to the right and the route runs
// down, so each trip is a falling line. Lines that close up are vehicles that bunch.

import { axisLabel, chartFrame, gridRow, rangeOf, roundStep, timeAxis } from "./axes.js";
import { chartKey, classed, element, svg } from "./elements.js";
import { counted } from "./format.js";

const STOP_NAME_PIXELS = { row: 14, letter: 6.7 };

/**
 * @typedef {object} TripPoint
 * @property {number} time
 * @property {number} meters
 * @property {boolean} [bunched] From here to the next point.
 * @property {number | null} [scheduled] When the timetable has it here.
 */

/** @typedef {{name: string, points: TripPoint[]}} TripLine */
/** @typedef {{name: string, meters: number}} AxisStop */

/**
 * @typedef {object} TripVisit
 * @property {string} stopId
 * @property {number | null} arrival
 * @property {number | null} departure
 * @property {number | null} [scheduled]
 * @property {boolean} [bunched]
 */

/**
 * Places each trip's visits, in their order, on one pattern's stops. Other stops are left out.
 * @param {(AxisStop & {id: string})[]} stops
 * @param {{name: string, visits: TripVisit[]}[]} trips
 * @returns {TripLine[]}
 */
export function tripsOfVisits(stops, trips) {
  const ids = stops.map(({ id }) => id);
  return trips.map(({ name, visits }) => {
    let next = 0;
    const points = visits.flatMap(({ stopId, arrival, departure, scheduled, bunched }) => {
      // A loop has a stop twice, so the search goes on from the last one.
      const index = ids.indexOf(stopId, next);
      if (index < 0) return [];
      next = index + 1;
      const times = [...new Set([arrival, departure])].filter((time) => time !== null);
      return times.map((time) => ({ time, meters: stops[index].meters, scheduled, bunched }));
    });
    return { name, points };
  });
}

/**
 * Names the ends, and as many stops between as there is room for.
 * @param {import("./axes.js").Frame} frame
 * @param {AxisStop[]} stops
 * @param {(meters: number) => number} yOf
 */
function nameStops(frame, stops, yOf) {
  const letters = Math.floor((frame.left - 6) / STOP_NAME_PIXELS.letter);
  let above = -Infinity;
  for (const [index, { name, meters }] of stops.entries()) {
    const y = yOf(meters);
    const hasRoom = Math.min(y - above, frame.bottom - y) >= STOP_NAME_PIXELS.row;
    if (!hasRoom && index < stops.length - 1) continue;
    above = y;
    const short = name.length > letters ? `${name.slice(0, letters - 1).trimEnd()}…` : name;
    const label = axisLabel(short, frame.left - 6, y, "end");
    label.setAttribute("class", "stop");
    if (short !== name) label.append(svg("title", {}, name));
    frame.root.append(gridRow(frame, y), label);
  }
}

/**
 * @param {{stops: AxisStop[], trips: TripLine[]}} route The stops in order.
 * @param {object} options
 * @param {number} options.width
 * @param {number} [options.height]
 * @param {import("./format.js").Units} options.units
 * @param {string} [options.timeZone]
 * @param {number} [options.from]
 * @param {number} [options.to]
 */
export function timeDistanceChart({ stops, trips }, options) {
  const { width, height = 360, units, timeZone } = options;
  const drawn = trips.filter(({ points }) => points.length > 1);
  const [start, end] = [stops[0], stops[stops.length - 1]];
  if (drawn.length === 0 || !(end?.meters > start?.meters)) {
    return classed("p", "nothing", "No trip has been seen at two stops.");
  }
  const [first, last] = rangeOf(drawn.flatMap(({ points }) => points.map(({ time }) => time)));
  const from = options.from ?? first;
  const to = Math.max(options.to ?? last, from + 60_000);

  const bunchedTrips = drawn.filter(({ points }) => points.some(({ bunched }) => bunched));
  const description =
    `Time and distance of ${counted(drawn.length, "trip")} from ${start.name} to ${end.name}, ` +
    `${bunchedTrips.length} bunched`;
  const margins = { left: Math.min(170, Math.round(width * 0.3)), right: 28 };
  const frame = chartFrame(description, width, height, margins);
  const { root, left, right, top, bottom } = frame;
  const length = end.meters - start.meters;
  /** @param {number} meters */
  const yOf = (meters) => top + ((meters - start.meters) / length) * (bottom - top);
  const xOf = timeAxis(frame, from, to, timeZone);
  nameStops(frame, stops, yOf);

  const shownLength = units.distance(length);
  const step = roundStep(shownLength / ((bottom - top) / 40));
  for (let distance = 0; distance <= shownLength; distance += step) {
    const y = top + (distance / shownLength) * (bottom - top);
    root.append(axisLabel(`${+distance.toFixed(2)}`, right + 6, y, "start"));
  }
  root.append(axisLabel(units.distanceUnit, right + 6, 6, "start"));

  // An inner svg clips what lies outside the times asked for.
  const box = { x: left, y: top - 3, width: right - left, height: bottom - top + 6 };
  const plot = root.appendChild(svg("svg", { ...box, viewBox: Object.values(box).join(" ") }));
  /** @param {number} time @param {number} meters */
  const at = (time, meters) => `${xOf(time).toFixed(1)} ${yOf(meters).toFixed(1)}`;
  for (const { points } of drawn) {
    const due = points.flatMap(({ scheduled, meters }) => (scheduled ? at(scheduled, meters) : []));
    if (due.length > 1) plot.append(svg("path", { class: "timetable", d: `M${due.join("L")}` }));
  }
  for (const { name, points } of drawn) {
    const places = points.map(({ time, meters }) => at(time, meters));
    const legs = places.slice(1).map((place, index) => `M${places[index]}L${place}`);
    const close = legs.filter((_, index) => points[index].bunched).join("");
    const line = svg("path", { d: `M${places.join("L")}` });
    const trip = plot.appendChild(svg("g", { class: "trip" }, svg("title", {}, name), line));
    if (close) trip.append(svg("path", { class: "bunched", d: close }));
  }
  const key = chartKey([
    ["trip line", "a trip"],
    ["bunched line", "bunched with the one ahead"],
    ["timetable line", "its timetable"],
  ]);
  return element("div", root, key);
}
