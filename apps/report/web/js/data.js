// The sums that the page carries, and the words for its routes, days and hours.

import { unitsOf } from "../../../live/web/js/draw/format.js";

/** @typedef {{meters: number, seconds: number, samples: number}} Travel */
/** @typedef {{early: number, onTime: number, late: number, scheduled: number}} Due */
/** @typedef {Due & import("../../../live/web/js/draw/headways.js").HeadwaySums} Service */
/** @typedef {{id: string, name: string, routes: string[]}} Stop */
/** @typedef {{seen: number, skipped: number, missing: number}} Calls */
/** @typedef {Travel & {h3: string, outline: [number, number][], routes: string[]}} Cell */
/** @typedef {{silent: number, stuck: number, offRoute: number, bunched: number}} Alarms */
/** @typedef {Record<"reports" | "matched" | "offRoute" | "unknownTrip" | "noTrip", number>} Outcomes */

/** @template Sums @typedef {(Sums & {of: string})[]} ByTime */
/** @template Sums @typedef {(Sums & {of: string | null})[]} ByRoute */

/**
 * @typedef {Travel & Record<"fromId" | "from" | "toId" | "to" | "path", string> &
 *   {routes: string[], scheduledSeconds: number, scheduledSamples: number}} Segment
 */

/**
 * A stop, then seconds after the trip's start: arrival, departure and scheduled arrival. Then the
 * headway's seconds, its scheduled seconds, and the first letter of its spacing.
 * @typedef {[number, number | null, number | null, number | null,
 *   [number, number | null, string | null] | null]} Visit
 */

/**
 * @typedef {object} Chart
 * @property {string} day
 * @property {string} route
 * @property {number | null} direction
 * @property {{id: string, name: string}[]} stops
 * @property {[number, number][]} axis Metres and stop.
 * @property {{id: string, vehicle: string, start: number, visits: Visit[]}[]} trips
 */

/**
 * @typedef {Record<"first" | "last" | "stepMinutes" | "leastGapMinutes" | "gapCount" | "gapMinutes", number> &
 *   {steps: (Outcomes & {time: number, minutes: number})[], days: ByTime<Outcomes>,
 *   gaps: {time: number, minutes: number}[]}} Timeline
 */

/**
 * @typedef {object} Report
 * @property {string | null} title
 * @property {string | null} feed
 * @property {string} units
 * @property {string} timeZone
 * @property {boolean} isZoneGiven
 * @property {number[] | null} hours
 * @property {number[] | null} days From Monday.
 * @property {string[]} routes
 * @property {[string, string][]} routeNames
 * @property {{outcomes: Outcomes, vehicles: number, travel: Travel, routes: ByRoute<Outcomes & Travel>,
 *   hours: ByTime<Travel>, timeline: Timeline, unknownTripCount: number,
 *   unknownTrips: {id: string, route: string | null, reports: number}[]}} positions
 * @property {{all: Service, routes: ByRoute<Service>, hours: ByTime<Service>, days: ByTime<Service>,
 *   stops: (Stop & Due)[]}} punctuality
 * @property {Segment[]} segments
 * @property {Cell[]} cells Only if there are no segments.
 * @property {{all: Calls, stopCount: number, stops: (Stop & Calls)[]}} visits
 * @property {ByRoute<Alarms>} alarms
 * @property {Chart[]} charts
 * @property {number} chartable
 */

/** @param {any} value @returns {any} */
function unpacked(value) {
  if (value === null || typeof value !== "object" || Array.isArray(value)) return value;
  /** @param {string[]} names @param {any[]} values */
  const record = (names, values) =>
    Object.fromEntries(names.map((name, at) => [name, unpacked(values[at])]));
  if (!value.columns) return record(Object.keys(value), Object.values(value));
  return value.rows.map((/** @type {any[]} */ row) => record(value.columns, row));
}

/** @type {Report} */
export const report = unpacked(JSON.parse(document.getElementById("data")?.textContent ?? ""));
export const units = unitsOf(report.units);
export const { timeZone } = report;

/** The reports that were checked against a timetable. @param {Outcomes} outcomes */
export function checkedOf({ matched, offRoute, unknownTrip, noTrip }) {
  return matched + offRoute + unknownTrip + noTrip;
}

export const hasTimetable = checkedOf(report.positions.outcomes) > 0;

const routeNames = new Map(report.routeNames);
const nameCounts = new Map();
for (const name of routeNames.values()) nameCounts.set(name, (nameCounts.get(name) ?? 0) + 1);

/** With its id, if another route has the same name. @param {string | null} id */
export function routeName(id) {
  if (id === null) return "No route";
  const name = routeNames.get(id) || id;
  return nameCounts.get(name) > 1 ? `${name} (${id})` : name;
}

export const inReadingOrder = new Intl.Collator("en", { numeric: true }).compare;

/** @param {string[]} ids @param {number} [most] */
export function routesText(ids, most = 4) {
  const names = ids.map(routeName).sort(inReadingOrder);
  const rest = names.length > most ? ` and ${names.length - most} more` : "";
  return names.slice(0, most).join(", ") + rest;
}

/** @param {string[]} ids */
export function servedBy(ids) {
  return ids.length === 0 ? "No route" : `Route${ids.length > 1 ? "s" : ""} ${routesText(ids)}`;
}

/** @template {{of: string | null}} Row @param {Row[]} rows */
export function byRouteName(rows) {
  return [...rows].sort((a, b) => inReadingOrder(routeName(a.of), routeName(b.of)));
}

/** @param {number} count */
export function whole(count) {
  return Math.round(count).toLocaleString("en");
}

/** @param {string | number} hour */
export function hourText(hour) {
  return `${String(hour).padStart(2, "0")}:00`;
}

/** @param {string} day Such as 2026-03-01. */
export function dayText(day) {
  /** @type {Intl.DateTimeFormatOptions} */
  const style = { weekday: "short", month: "short", day: "numeric", timeZone: "UTC" };
  return new Date(day).toLocaleDateString("en", style);
}

/** Such as 2026-03-01 14:05, in the report's zone. */
export const localTime = new Intl.DateTimeFormat("sv", {
  dateStyle: "short",
  timeStyle: "short",
  timeZone,
}).format;

/**
 * The rows with enough samples to be ranked: two, and a quarter of what the middle row has.
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => number} samplesOf
 */
export function wellSampled(rows, samplesOf) {
  const counts = rows.map(samplesOf).filter((count) => count > 0);
  const middle = counts.sort((a, b) => a - b)[counts.length >> 1] ?? 0;
  const least = Math.max(2, Math.ceil(middle / 4));
  return { least, rows: rows.filter((row) => samplesOf(row) >= least) };
}
