// What the page knows: the vehicles, the speed cells, and which of them the visitor has picked.

import { MPH_PER_METER_PER_SECOND } from "./speed.js";

/** How long a vehicle takes to slide to its new position. */
const GLIDE_MILLIS = matchMedia("(prefers-reduced-motion)").matches ? 1 : 1200;

/** The points of all recent paths together, and of one. */
const TRACE_POINTS = 20000;
const LONGEST_TRACE = 60;

/**
 * An enriched position.
 * @typedef {object} Report
 * @property {string} id
 * @property {number} timestamp
 * @property {{lon: number, lat: number}} location
 * @property {number | null} bearing
 * @property {number | null} milesPerHour
 * @property {string | null} label
 * @property {string | null} routeId
 * @property {string | null} tripId
 * @property {string | null} stopId
 * @property {number | null} meters
 * @property {number | null} seconds
 */

/**
 * Points are in the map's pixels at zoom 0, so drawing needs no trigonometry.
 * @typedef {object} Vehicle
 * @property {Report} report
 * @property {L.Point} from
 * @property {L.Point} to
 * @property {number} movedAt
 * @property {L.Point[]} trace
 */

/** @typedef {{milesPerHour: number, corners: L.Point[]}} Cell */

/** @param {number[]} lonLat */
export function project([lon, lat]) {
  return L.CRS.EPSG3857.latLngToPoint(L.latLng(lat, lon), 0);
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
  /** @type {Map<string, Cell>} */
  cells = new Map();
  /** The route that is shown alone, or nothing for all. */
  route = "";
  /** @type {string | null} */
  selectedId = null;
  /** @type {{point: L.Point, milesPerHour: number | null}[]} */
  selectedTrail = [];
  showsCells = true;
  glidesUntil = 0;
  /** @type {Map<string, L.Point[]>} The paths of vehicles that have not arrived yet. */
  #seeds = new Map();

  /** Takes the paths from before the page was opened. @param {Map<string, L.Point[]>} traces */
  seedTraces(traces) {
    this.#seeds = traces;
    for (const vehicle of this.vehicles.values()) this.#takeSeed(vehicle);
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

  /** @param {string} id @param {Report | null} report */
  setVehicle(id, report) {
    if (!report) return void this.vehicles.delete(id);
    const now = performance.now();
    const known = this.vehicles.get(id);
    const to = project([report.location.lon, report.location.lat]);
    // With no speed, nothing says that it drove from the one place to the other.
    const drove = known && report.milesPerHour !== null;
    const trace = drove ? known.trace : [];
    const longest = Math.min(LONGEST_TRACE, Math.max(2, TRACE_POINTS / this.vehicles.size));
    trace.splice(0, trace.push(to) - Math.floor(longest));
    const vehicle = { report, from: drove ? placeAt(known, now) : to, to, movedAt: now, trace };
    this.vehicles.set(id, vehicle);
    this.#takeSeed(vehicle);
    if (drove) this.glidesUntil = now + GLIDE_MILLIS;
  }

  /** @param {string} id @param {{milesPerHour: number, boundary: number[][]} | null} cell */
  setCell(id, cell) {
    if (!cell) return void this.cells.delete(id);
    this.cells.set(id, { milesPerHour: cell.milesPerHour, corners: cell.boundary.map(project) });
  }

  get selected() {
    return this.selectedId === null ? undefined : this.vehicles.get(this.selectedId);
  }

  /** The vehicles that pass the route filter. */
  shown() {
    const all = [...this.vehicles.values()];
    return this.route ? all.filter((vehicle) => vehicle.report.routeId === this.route) : all;
  }

  /** Each route with its number of vehicles, in natural order. */
  routes() {
    /** @type {Map<string, number>} */
    const counts = new Map();
    for (const { report } of this.vehicles.values()) {
      if (report.routeId) counts.set(report.routeId, (counts.get(report.routeId) ?? 0) + 1);
    }
    const { compare } = new Intl.Collator(undefined, { numeric: true });
    return [...counts].sort(([a], [b]) => compare(a, b));
  }

  /** Total distance over total time of the shown vehicles' last legs. */
  averageSpeed() {
    let [meters, seconds] = [0, 0];
    for (const { report } of this.shown()) {
      meters += report.meters ?? 0;
      seconds += report.seconds ?? 0;
    }
    return seconds > 0 ? (meters / seconds) * MPH_PER_METER_PER_SECOND : null;
  }

  /** Where the shown vehicles are, without the odd one that is far from all the others. */
  bounds() {
    const places = this.shown().map(({ report }) => report.location);
    if (places.length === 0) return null;
    const [south, north] = extent(places.map((place) => place.lat));
    const [west, east] = extent(places.map((place) => place.lon));
    return L.latLngBounds([south, west], [north, east]);
  }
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
