// Paints what lies under the vehicles: cells, route lines, paths, segments and stops.

import { keepRight } from "../places.js";
import { scene } from "../scene.js";
import { CHALK, GROUND, addLine, ink, labeller, paintDisc, strokeLine } from "./brush.js";

/** @typedef {import("./canvas.js").Surface} Surface */

/** From these zooms, stops show and carry their names. One route's do so from further away. */
const STOP_ZOOM = { all: 13.5, route: 10 };
const NAME_ZOOM = { all: 14.5, route: 10 };
const MOST_NAMED_STOPS = 600;

/** @param {{all: number, route: number}} least @param {number} zoom */
function isCloseEnough(least, zoom) {
  return zoom >= (scene.view.route ? least.route : least.all);
}

/** @param {number} zoom */
export function shownStops(zoom) {
  if (!scene.shows("stops") || !isCloseEnough(STOP_ZOOM, zoom)) return [];
  const { route } = scene.view;
  const stops = [...(scene.network.value?.stops.values() ?? [])];
  return route ? stops.filter(({ routes }) => routes.includes(route)) : stops;
}

/** @param {number} zoom */
export function stopRadius(zoom) {
  return Math.min(5, Math.max(1.25, (zoom - 11) * 1.1));
}

/** A segment's width, and how far to the right of the street it lies. @param {number} zoom */
export function segmentLane(zoom) {
  const width = Math.min(5, Math.max(1.2, (zoom - 11) * 0.8)) + (scene.view.route ? 1 : 0);
  return { width, offset: width / 2 + 0.5 };
}

/** A cell's rim has the legend's very colour. Its inside is a tint, to let streets show. @param {Surface} surface */
function paintCells(surface) {
  const { context, zoom } = surface;
  for (const { points, box, milesPerHour } of scene.cells.value ?? []) {
    if (!surface.area.intersects(box)) continue;
    const side = points[0].distanceTo(points[1]) * 2 ** zoom;
    const center = box.getCenter();
    const inset = Math.min(0.3, 2.2 / side);
    context.fillStyle = context.strokeStyle = ink(scene.speedScale.color(milesPerHour));
    context.lineWidth = side > 40 ? 2 : 1;
    context.beginPath();
    addLine(
      surface,
      points.map((at) => at.add(center.subtract(at).multiplyBy(inset))),
    );
    context.closePath();
    context.globalAlpha = 0.14;
    context.fill();
    context.globalAlpha = 1;
    context.stroke();
  }
}

/** @param {Surface} surface */
function paintRoutes(surface) {
  const chosen = scene.view.route;
  for (const { id, shapes } of scene.network.value?.routes.values() ?? []) {
    if (chosen && id !== chosen) continue;
    for (const { points, box } of shapes) {
      if (!surface.area.intersects(box)) continue;
      strokeLine(surface, points, chosen ? "#7d90ab" : "#41536c", chosen ? 2.5 : 1.5);
    }
  }
}

/** Together the paths draw the network, for a feed with no timetable. @param {Surface} surface */
function paintPaths(surface) {
  const { route } = scene.view;
  surface.context.globalAlpha = route ? 0.5 : 0.25;
  for (const { trace } of scene.vehicles) strokeLine(surface, trace, CHALK, route ? 2 : 1);
  surface.context.globalAlpha = 1;
}

/** @param {Surface} surface */
function paintSegments(surface) {
  const { width, offset } = segmentLane(surface.zoom);
  const near = (scene.segments.value ?? []).filter(({ box }) => surface.area.intersects(box));
  // Where routes share a street, the slowest lies on top.
  for (const { points, milesPerHour } of near.sort((a, b) => b.milesPerHour - a.milesPerHour)) {
    const lane = keepRight(points, offset / 2 ** surface.zoom);
    strokeLine(surface, lane, ink(scene.speedScale.color(milesPerHour)), width);
  }
}

/** @param {Surface} surface */
function paintStops({ context, toPixel, area, zoom }) {
  const stops = shownStops(zoom).filter(({ point }) => area.contains(point));
  const pixels = stops.map(({ point }) => toPixel(point));
  const radius = stopRadius(zoom);
  const style = { fillStyle: GROUND, strokeStyle: CHALK, lineWidth: zoom < 13 ? 1 : 1.5 };
  for (const pixel of pixels) paintDisc(context, pixel, radius, style);
  if (!isCloseEnough(NAME_ZOOM, zoom) || stops.length > MOST_NAMED_STOPS) return;
  const label = labeller(context, pixels);
  // Above and to the right, so that it lies on neither a level street nor an upright one.
  stops.forEach(({ name }, index) => label(name, pixels[index][0] + 9, pixels[index][1] - 13));
}

/** @param {Surface} surface */
export function paintGround(surface) {
  paintCells(surface);
  if (scene.shows("routes")) paintRoutes(surface);
  if (scene.shows("paths")) paintPaths(surface);
  paintSegments(surface);
  paintStops(surface);
}
