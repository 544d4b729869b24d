// The vehicles of one feed at one moment, with the paths that they came by.

import { mphOf } from "./draw/format.js";
import { project } from "./places.js";

/** How long a vehicle takes to slide to its new position. */
const GLIDE_MILLIS = matchMedia("(prefers-reduced-motion)").matches ? 1 : 1200;

/** The points of all recent paths together, and of one. */
const TRACE_POINTS = 20000;
const LONGEST_TRACE = 60;
const LONGEST_MISSED_MILLIS = 120_000;

/**
 * A row of a batch.
 * @typedef {object} Report
 * @property {string} id
 * @property {number} timestamp
 * @property {number} lon
 * @property {number} lat
 * @property {number | null} bearing
 * @property {number | null} milesPerHour
 * @property {number | null} meters
 * @property {number | null} seconds
 * @property {string | null} label
 * @property {string | null} routeId
 * @property {string | null} routeName
 * @property {string | null} tripId
 * @property {string | null} stopId
 * @property {string | null} headsign
 * @property {number | null} delaySeconds
 * @property {string | null} match
 * @property {boolean | null} layover
 */

/**
 * @typedef {object} Vehicle
 * @property {Report} report
 * @property {L.Point} from
 * @property {L.Point} to
 * @property {number} movedAt
 * @property {L.Point[]} trace
 */

/** @param {{fields: string[], rows: unknown[][]}} batch @returns {Report[]} */
export function reportsOf({ fields, rows }) {
  return rows.map((row) => {
    /** @type {any} */
    const report = {};
    fields.forEach((name, column) => (report[name] = row[column]));
    return report;
  });
}

/** Where a vehicle is drawn at `now`. @param {Vehicle} vehicle @param {number} now */
export function placeAt({ from, to, movedAt }, now) {
  const left = 1 - (now - movedAt) / GLIDE_MILLIS;
  return left <= 0 ? to : to.add(from.subtract(to).multiplyBy(Math.min(1, left) ** 2));
}

/** @param {Report} report */
export function nameOf(report) {
  return report.label || report.id;
}

export class Fleet {
  /** @type {Map<string, Vehicle>} */
  vehicles = new Map();
  /** Rises with each change. */
  version = 0;
  glidesUntil = 0;
  /** @type {Map<string, L.Point[]>} The paths of vehicles that have not arrived yet. */
  #seeds = new Map();

  /** Takes the paths from before the page was opened. @param {Map<string, L.Point[]>} traces */
  seedTraces(traces) {
    this.#seeds = traces;
    for (const vehicle of this.vehicles.values()) this.#takeSeed(vehicle);
    this.version++;
  }

  /** @param {Vehicle} vehicle */
  #takeSeed(vehicle) {
    const trace = this.#seeds.get(vehicle.report.id);
    if (!trace) return;
    this.#seeds.delete(vehicle.report.id);
    // The next reports may be half a minute away, so a new page shows the last ones arriving.
    Object.assign(vehicle, { trace, from: trace.at(-2) ?? vehicle.to, movedAt: performance.now() });
    this.glidesUntil = vehicle.movedAt + GLIDE_MILLIS;
  }

  /**
   * @param {Report[]} reports
   * @param {boolean} areAll Whether every other vehicle is gone.
   * @param {string[]} [deleted]
   */
  apply(reports, areAll, deleted = []) {
    const kept = new Set(reports.map(({ id }) => id));
    for (const id of areAll ? this.vehicles.keys() : deleted) {
      if (!kept.has(id)) this.vehicles.delete(id);
    }
    const now = performance.now();
    for (const report of reports) this.#move(report, now);
    this.version++;
  }

  /** @param {Report} report @param {number} now */
  #move(report, now) {
    const known = this.vehicles.get(report.id);
    if (known?.report.timestamp === report.timestamp) return void (known.report = report);
    const to = project(report.lat, report.lon);
    // With no speed, nothing says that it drove from the one place to the other.
    const drove = known && report.milesPerHour !== null;
    // A leg that began after the known report means that some were missed, and the way is unknown.
    const missedMillis =
      report.timestamp - (report.seconds ?? 0) * 1000 - (known?.report.timestamp ?? 0);
    const trace = drove && missedMillis < LONGEST_MISSED_MILLIS ? known.trace : [];
    const longest = Math.min(LONGEST_TRACE, Math.max(2, TRACE_POINTS / this.vehicles.size));
    trace.splice(0, trace.push(to) - Math.floor(longest));
    const vehicle = { report, from: drove ? placeAt(known, now) : to, to, movedAt: now, trace };
    this.vehicles.set(report.id, vehicle);
    this.#takeSeed(vehicle);
    if (drove) this.glidesUntil = now + GLIDE_MILLIS;
  }

  /** @param {string} route Empty for all. */
  onRoute(route) {
    const all = [...this.vehicles.values()];
    return route ? all.filter((vehicle) => vehicle.report.routeId === route) : all;
  }

  /** The number of vehicles on each route that has any. */
  routes() {
    /** @type {Map<string, number>} */
    const counts = new Map();
    for (const { report } of this.vehicles.values()) {
      if (report.routeId) counts.set(report.routeId, (counts.get(report.routeId) ?? 0) + 1);
    }
    return counts;
  }
}

/** Total distance over total time of the last legs, without layovers. @param {Vehicle[]} vehicles */
export function averageSpeed(vehicles) {
  let [meters, seconds] = [0, 0];
  for (const { report } of vehicles.filter(({ report }) => !report.layover)) {
    meters += report.meters ?? 0;
    seconds += report.seconds ?? 0;
  }
  return mphOf(meters, seconds);
}

/** Where vehicles are, without the odd one that is far from all the others. @param {Vehicle[]} vehicles */
export function boundsOf(vehicles) {
  if (vehicles.length === 0) return null;
  const [south, north] = extent(vehicles.map(({ report }) => report.lat));
  const [west, east] = extent(vehicles.map(({ report }) => report.lon));
  return L.latLngBounds([south, west], [north, east]);
}

/** The range of the values that are near the middle nine tenths. @param {number[]} values */
function extent(values) {
  values.sort((a, b) => a - b);
  const outer = Math.floor(values.length / 20);
  const [low, high] = [values[outer], values[values.length - 1 - outer]];
  const reach = (high - low) / 3;
  const near = values.filter((value) => value >= low - reach && value <= high + reach);
  return [near[0], near[near.length - 1]];
}
