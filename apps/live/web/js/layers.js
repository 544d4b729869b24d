// Paints the fleet: speed cells and recent paths below, vehicles and the selected trail above.

import { placeAt } from "./fleet.js";
import { UNKNOWN_COLOR, speedColor } from "./speed.js";

/** @typedef {import("./canvas.js").Surface} Surface */
/** @typedef {import("./fleet.js").Fleet} Fleet */

const GROUND = "#0c121b";

/** An arrow of radius 1 that points north. */
const ARROW = [
  [0, -1.25],
  [0.9, 1],
  [0, 0.5],
  [-0.9, 1],
];

/** From this zoom, vehicles carry their route's name. */
const LABEL_ZOOM = 13.5;

/** @param {Surface} surface @param {L.Point[]} points */
function tracePath({ context, toPixel }, points) {
  context.beginPath();
  for (const point of points) context.lineTo(...toPixel(point));
}

/** @param {Surface} surface @param {Fleet} fleet */
export function paintGround(surface, fleet) {
  const { context, toPixel, isNear, zoom } = surface;
  // The cells are of all routes, so they recede behind a single one. Close up they hide streets.
  context.globalAlpha = fleet.route ? 0.07 : zoom > 13 ? 0.11 : 0.2;
  for (const { corners, milesPerHour } of fleet.showsCells ? fleet.cells.values() : []) {
    const side = corners[0].distanceTo(corners[1]) * 2 ** zoom;
    if (!isNear(toPixel(corners[0]), 2 * side)) continue;
    const center = corners.reduce((sum, corner) => sum.add(corner)).divideBy(corners.length);
    const inset = Math.min(0.12, 1 / side);
    tracePath(
      surface,
      corners.map((at) => at.add(center.subtract(at).multiplyBy(inset))),
    );
    context.fillStyle = speedColor(milesPerHour);
    context.fill();
  }

  // Together the paths draw the network, which stands in for streets when there are no tiles.
  context.globalAlpha = fleet.route ? 0.5 : 0.25;
  context.strokeStyle = "#c3d3ea";
  context.lineWidth = fleet.route ? 2 : 1;
  for (const { trace } of fleet.shown()) {
    tracePath(surface, trace);
    context.stroke();
  }
  context.globalAlpha = 1;
}

/**
 * @param {Surface} surface
 * @param {Fleet} fleet
 * @returns {boolean} Whether any vehicle is still sliding.
 */
export function paintVehicles(surface, fleet) {
  const { context, toPixel, isNear, zoom } = surface;
  const now = performance.now();
  const placed = fleet
    .shown()
    .map((vehicle) => ({ vehicle, pixel: toPixel(placeAt(vehicle, now)) }));
  const visible = placed.filter(({ pixel }) => isNear(pixel, 20));
  const crowding = visible.length > 1500 ? 0.75 : visible.length < 60 ? 1.3 : 1;
  const radius = Math.min(8, Math.max(3.5, zoom * 0.9 - 4.4)) * crowding;

  for (const { vehicle, pixel } of visible) paintMarker(context, pixel, vehicle.report, radius);
  if (zoom >= LABEL_ZOOM && !fleet.route && visible.length < 400) {
    context.fillStyle = "#c3d3ea";
    for (const { vehicle, pixel } of visible) {
      /** @param {{pixel: number[]}} other */
      const isInTheWay = ({ pixel: [x, y] }) =>
        x > pixel[0] - 8 && x < pixel[0] + 44 && Math.abs(y - pixel[1]) < 13;
      if (visible.some((other) => other.vehicle !== vehicle && isInTheWay(other))) continue;
      const route = vehicle.report.routeId?.slice(0, 16) ?? "";
      context.fillText(route, pixel[0] + radius + 4, pixel[1] + 4);
    }
  }
  if (fleet.selected) paintSelection(surface, fleet, fleet.selected, now);
  return now < fleet.glidesUntil;
}

/**
 * @param {Surface} surface
 * @param {Fleet} fleet
 * @param {import("./fleet.js").Vehicle} vehicle
 * @param {number} now
 */
function paintSelection(surface, { selectedTrail }, vehicle, now) {
  const { context, toPixel } = surface;
  const place = placeAt(vehicle, now);
  const points = selectedTrail.map(({ point }) => (point.equals(vehicle.to) ? place : point));
  for (const isCasing of [true, false]) {
    context.lineWidth = isCasing ? 8 : 4;
    selectedTrail.forEach(({ milesPerHour }, index) => {
      if (index === 0 || milesPerHour === null) return;
      tracePath(surface, points.slice(index - 1, index + 1));
      context.strokeStyle = isCasing ? GROUND : speedColor(milesPerHour);
      context.stroke();
    });
  }
  context.beginPath();
  context.arc(...toPixel(place), 16, 0, 2 * Math.PI);
  Object.assign(context, { fillStyle: GROUND, strokeStyle: "#fff", lineWidth: 2 });
  context.fill();
  context.stroke();
  paintMarker(context, toPixel(place), vehicle.report, 8.5);
}

/**
 * An arrow, or a dot if the heading is unknown. It is hollow if the speed is.
 * @param {CanvasRenderingContext2D} context
 * @param {[number, number]} pixel
 * @param {import("./fleet.js").Report} report
 * @param {number} radius
 */
function paintMarker(context, [x, y], { bearing, milesPerHour }, radius) {
  context.beginPath();
  if (bearing === null) {
    context.arc(x, y, radius * 0.72, 0, 2 * Math.PI);
  } else {
    const angle = (bearing * Math.PI) / 180;
    const [sin, cos] = [Math.sin(angle) * radius, Math.cos(angle) * radius];
    for (const [dx, dy] of ARROW) context.lineTo(x + dx * cos - dy * sin, y + dx * sin + dy * cos);
    context.closePath();
  }
  const isKnown = milesPerHour !== null;
  context.fillStyle = isKnown ? speedColor(milesPerHour) : GROUND;
  context.strokeStyle = isKnown ? GROUND : UNKNOWN_COLOR;
  context.lineWidth = 1;
  context.fill();
  context.stroke();
}
