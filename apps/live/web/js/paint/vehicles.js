// Paints the vehicles, their alarms, and what is selected.

import { UNKNOWN_COLOR } from "../draw/scales.js";
import { placeAt } from "../fleet.js";
import { project } from "../places.js";
import { scene } from "../scene.js";
import { GROUND, ink, labeller, paintDisc, strokeLine } from "./brush.js";

/** @typedef {import("./canvas.js").Surface} Surface */
/** @typedef {{timestamp: number, point: L.Point, milesPerHour: number | null}[]} Trail */

/** An arrow of radius 1 that points north. */
const ARROW = [
  [0, -1.25],
  [0.9, 1],
  [0, 0.5],
  [-0.9, 1],
];

/** From this zoom, vehicles carry their route's name. */
const LABEL_ZOOM = 13.5;
const MOST_LABELLED = 400;

/** More than this are drawn smaller, and do not slide: it would cost much and show little. */
const CROWD = 1500;

const SELECTION = { fillStyle: GROUND, strokeStyle: "#fff", lineWidth: 2 };

/**
 * @param {Surface} surface
 * @param {Trail} trail Of the selected vehicle.
 * @returns {boolean} Whether any vehicle is still sliding.
 */
export function paintVehicles(surface, trail) {
  const { context, toPixel, area, zoom } = surface;
  const vehicles = scene.shows("vehicles") ? scene.vehicles : [];
  const visible = vehicles.filter(({ to }) => area.contains(to));
  const now = visible.length > CROWD ? Infinity : performance.now();
  const pixels = visible.map((vehicle) => toPixel(placeAt(vehicle, now)));
  const crowding = visible.length > CROWD ? 0.75 : visible.length < 60 ? 1.3 : 1;
  const radius = Math.min(8, Math.max(3.5, zoom * 0.9 - 4.4)) * crowding;

  if (scene.vehicle) paintTrail(surface, scene.vehicle, trail, now);
  visible.forEach(({ report }, index) => paintMarker(context, pixels[index], report, radius));
  if (zoom >= LABEL_ZOOM && !scene.view.route && visible.length < MOST_LABELLED) {
    const label = labeller(context, pixels);
    visible.forEach(({ report: { routeId } }, index) => {
      const [x, y] = pixels[index];
      const name = scene.routeName(routeId ?? "").slice(0, 16);
      // At the left, since stops have their names at the right.
      label(name, x - radius - 2 - context.measureText(name).width, y + 14);
    });
  }
  if (scene.stop) {
    paintDisc(context, toPixel(scene.stop.point), 10, SELECTION);
    paintDisc(context, toPixel(scene.stop.point), 3, { ...SELECTION, fillStyle: "#fff" });
  }
  if (scene.vehicle) {
    const pixel = toPixel(placeAt(scene.vehicle, now));
    paintDisc(context, pixel, 16, SELECTION);
    paintMarker(context, pixel, scene.vehicle.report, 8.5);
  }
  if (scene.shows("alarms")) paintAlarms(surface, now);
  return now < scene.fleet.glidesUntil;
}

/**
 * @param {Surface} surface
 * @param {import("../fleet.js").Vehicle} vehicle
 * @param {Trail} trail
 * @param {number} now
 */
function paintTrail(surface, vehicle, trail, now) {
  const place = placeAt(vehicle, now);
  const isAhead = (/** @type {number} */ time) => time >= vehicle.report.timestamp;
  const points = trail.map(({ point, timestamp }) => (isAhead(timestamp) ? place : point));
  for (const isCasing of [true, false]) {
    trail.forEach(({ milesPerHour }, index) => {
      if (index === 0 || milesPerHour === null) return;
      const color = isCasing ? "#fff" : ink(scene.speedScale.color(milesPerHour));
      strokeLine(surface, points.slice(index - 1, index + 1), color, isCasing ? 6.5 : 4);
    });
  }
}

/** A white badge, since every colour already means a speed or a delay. @param {Surface} surface @param {number} now */
function paintAlarms({ context, toPixel, area }, now) {
  for (const { vehicleId, lat, lon } of scene.alarms.value ?? []) {
    const vehicle = scene.fleet.vehicles.get(vehicleId);
    const place = vehicle ? placeAt(vehicle, now) : project(lat, lon);
    if (!area.contains(place)) continue;
    const [x, y] = toPixel(place);
    paintDisc(context, [x, y], 11, { fillStyle: "#0000", strokeStyle: "#fff", lineWidth: 1.5 });
    paintDisc(context, [x + 10, y - 10], 7, {
      fillStyle: "#fff",
      strokeStyle: GROUND,
      lineWidth: 1,
    });
    context.fillStyle = GROUND;
    context.fillRect(x + 9, y - 14, 2, 5);
    context.fillRect(x + 9, y - 8, 2, 2);
  }
}

/**
 * An arrow, or a dot if the heading is unknown. It is hollow if what its colour tells is.
 * @param {CanvasRenderingContext2D} context
 * @param {[number, number]} pixel
 * @param {import("../fleet.js").Report} report
 * @param {number} radius
 */
function paintMarker(context, [x, y], { bearing, milesPerHour, delaySeconds }, radius) {
  context.beginPath();
  if (bearing === null) {
    context.arc(x, y, radius * 0.72, 0, 2 * Math.PI);
  } else {
    const angle = (bearing * Math.PI) / 180;
    const [sin, cos] = [Math.sin(angle) * radius, Math.cos(angle) * radius];
    for (const [dx, dy] of ARROW) context.lineTo(x + dx * cos - dy * sin, y + dx * sin + dy * cos);
    context.closePath();
  }
  const color = scene.colorsByDelay
    ? scene.delayScale.color(delaySeconds)
    : scene.speedScale.color(milesPerHour);
  const isKnown = color !== UNKNOWN_COLOR;
  // The dark rim sets it off from a segment of the same colour.
  context.strokeStyle = isKnown ? GROUND : ink(color);
  context.fillStyle = isKnown ? ink(color) : GROUND;
  context.lineWidth = isKnown ? 3.5 : 2;
  context.stroke();
  context.fill();
}
