// The selected vehicle's card, and its trail.

import { Polled } from "../api.js";
import { button, byId, changeDetector, colored, entry, refill, say } from "../dom.js";
import { element } from "../draw/elements.js";
import { NO_VALUE, delayText, duration } from "../draw/format.js";
import { speedChart } from "../draw/speed-chart.js";
import { nameOf } from "../fleet.js";
import { pastReportsOf } from "../past.js";
import { pickStop } from "../picks.js";
import { project } from "../places.js";
import { scene } from "../scene.js";
import { widthOf } from "./slot.js";

/** @typedef {import("../fleet.js").Report} Report */
/** @typedef {{timestamp: number, milesPerHour: number | null}} Timed */
/** @typedef {{stopId: string, name: string, sequence: number, arrival: number, scheduled: number | null}} NextStop */

const COMPASS = ["N", "NE", "E", "SE", "S", "SW", "W", "NW"];
const CHART_BARS = 30;
const MOST_STOPS = 6;

/** @type {Record<string, string>} */
const WHY_NO_DELAY = {
  "no-trip": "on no trip",
  "unknown-trip": "trip not in the timetable",
  "off-route": "off its route",
};

/** @param {Timed} report @param {{lat: number, lon: number}} place */
function trailPoint({ timestamp, milesPerHour }, { lat, lon }) {
  return { timestamp, milesPerHour, point: project(lat, lon) };
}

/** @param {(Timed & {location: {lat: number, lon: number}})[]} points */
const prepareTrail = (points) => points.map((point) => trailPoint(point, point.location));
const presentTrail = new Polled(prepareTrail, scene.changed);
const ahead = new Polled(({ nextStops }) => /** @type {NextStop[]} */ (nextStops), scene.changed);
const [reportChanged, chartChanged] = [changeDetector(), changeDetector()];

/** @type {import("../paint/vehicles.js").Trail} */
const NO_TRAIL = [];
let pastTrail = NO_TRAIL;

export function selectedTrail() {
  return scene.isPast ? pastTrail : (presentTrail.value ?? NO_TRAIL);
}

/** @param {Report} report @returns {[string, string | null][]} */
function facts({ id, routeId, tripId, stopId, bearing, timestamp }) {
  const point = COMPASS[Math.round((bearing ?? 0) / 45) % COMPASS.length];
  return [
    ["Route", routeId && scene.routeName(routeId)],
    ["Heading", bearing === null ? null : `${point} ${bearing.toFixed(0)}°`],
    ["Reported", `${duration(scene.now - timestamp)} ago`],
    ["Vehicle id", id],
    ["Trip", tripId],
    ["Stop", stopId],
  ];
}

/** @param {Report} report */
function delayOf({ delaySeconds, match, layover }) {
  const text = WHY_NO_DELAY[match ?? ""] ?? delayText(delaySeconds);
  const color = scene.delayScale.color(delaySeconds);
  return colored(layover ? `${text}, at a terminal` : text, color);
}

/** How long until `time`, as on a sign at a stop. @param {number} time */
export function countdown(time) {
  const minutes = Math.floor((time - scene.now) / 60_000);
  return minutes < 1 ? "due" : `${minutes} min`;
}

/** @param {NextStop} stop */
function nextStopItem({ stopId, name, sequence, arrival, scheduled }) {
  const due = scheduled === null ? "" : `, scheduled ${scene.clock(scheduled)}`;
  const parts = entry(name, `${scene.clock(arrival)}${due}`, countdown(arrival));
  return element(
    "li",
    button(`${sequence} ${stopId}`, () => pickStop(stopId), ...parts),
  );
}

export function showVehicle() {
  const report = scene.vehicle?.report;
  if (reportChanged(report)) {
    presentTrail.expire();
    ahead.expire();
    const reports = report && scene.isPast ? pastReportsOf(report.id) : [];
    pastTrail = reports.map((report) => trailPoint(report, report));
  }
  const id = report && !scene.isPast ? report.id : null;
  presentTrail.want(id && scene.address("map/trail", { vehicle: id }));
  const stops = ahead.want(id && scene.hasTimetable ? scene.address("api/vehicle", { id }) : null);
  if (!report) return;

  const { units, timeZone } = scene;
  const speed = report.milesPerHour;
  say("details-name", nameOf(report));
  say("details-headsign", report.headsign ? `→ ${report.headsign}` : "");
  const speedText = speed === null ? NO_VALUE : units.speed(speed).toFixed(0);
  refill("details-speed", colored(speedText, scene.speedScale.color(speed)));
  say("details-unit", speed === null ? "speed unknown" : units.speedUnit);
  refill("details-delay", ...(scene.hasTimetable ? [delayOf(report)] : []));
  const alarms = (scene.alarms.value ?? []).filter(({ vehicleId }) => vehicleId === report.id);
  say("details-alarms", alarms.map(({ kind }) => `Alarm: ${kind}`).join(". "));

  const rows = facts(report).map(([name, value]) =>
    element("div", element("dt", name), element("dd", value ?? "unknown")),
  );
  refill("details-facts", ...rows);
  byId("details-ahead").hidden = !stops?.length;
  refill("details-stops", ...(stops ?? []).slice(0, MOST_STOPS).map(nextStopItem));

  const [trail, width] = [selectedTrail(), widthOf("details-chart")];
  if (!chartChanged(trail, width, units)) return;
  const speeds = trail.map(({ timestamp, milesPerHour }) => ({ time: timestamp, milesPerHour }));
  refill("details-chart", speedChart(speeds.slice(-CHART_BARS), { width, units, timeZone }));
}
