// What stays in place: routes, stops, segments and cells, made ready to paint. Points are in the
// map's pixels at zoom 0, so painting needs no trigonometry.

import { decodePolyline } from "./draw/polyline.js";

/** @typedef {{points: L.Point[], box: L.Bounds}} Shape */
/** @typedef {{id: string, name: string, longName: string | null, shapes: Shape[]}} Route */
/** @typedef {{id: string, name: string, lat: number, lon: number, routes: string[], point: L.Point}} Stop */
/** @typedef {Shape & {h3: string, milesPerHour: number, reports: number}} Cell */

/**
 * @typedef {object} SegmentSpeed
 * @property {string} fromStopId
 * @property {string} fromStopName
 * @property {string} toStopId
 * @property {string} toStopName
 * @property {string[]} routes
 * @property {number} milesPerHour
 * @property {number} samples
 * @typedef {Shape & SegmentSpeed} Segment
 */

/** @param {number} lat @param {number} lon */
export function project(lat, lon) {
  return L.CRS.EPSG3857.latLngToPoint(L.latLng(lat, lon), 0);
}

/** @param {L.Point} point */
export function unproject(point) {
  return L.CRS.EPSG3857.pointToLatLng(point, 0);
}

/** @param {number[][]} places Latitude and longitude. @returns {Shape} */
function shapeOf(places) {
  const points = places.map(([lat, lon]) => project(lat, lon));
  return { points, box: L.bounds(points) };
}

/** @param {string} path */
function shapeOfPath(path) {
  return shapeOf(decodePolyline(path));
}

/** @param {{routes: (Route & {lines: string[]})[], stops: Stop[]}} answer */
export function prepareNetwork({ routes, stops }) {
  /** @param {string[]} lines */
  const shapes = (lines) => lines.filter((line) => line).map(shapeOfPath);
  return {
    /** @type {Map<string, Route>} */
    routes: new Map(routes.map((route) => [route.id, { ...route, shapes: shapes(route.lines) }])),
    /** @type {Map<string, Stop>} */
    stops: new Map(stops.map((stop) => [stop.id, { ...stop, point: project(stop.lat, stop.lon) }])),
  };
}

/** @param {{cells: (Cell & {boundary: number[][]})[]}} answer @returns {Cell[]} */
export function prepareCells({ cells }) {
  return cells.map((cell) => ({
    ...cell,
    ...shapeOf(cell.boundary.map(([lon, lat]) => [lat, lon])),
  }));
}

/** @param {{segments: (SegmentSpeed & {path: string})[]}} answer @returns {Segment[]} */
export function prepareSegments({ segments }) {
  const drawable = segments.filter(({ path }) => path);
  return drawable.map((segment) => ({ ...segment, ...shapeOfPath(segment.path) }));
}

/**
 * A line moved to its right, so that a street's two directions lie side by side.
 * @param {L.Point[]} points
 * @param {number} distance
 */
export function keepRight(points, distance) {
  return points.map((point, index) => {
    const [before, after] = [points[index - 1] ?? point, points[index + 1] ?? point];
    const scale = distance / (before.distanceTo(after) || 1);
    return L.point(point.x - (after.y - before.y) * scale, point.y + (after.x - before.x) * scale);
  });
}

/** @param {L.Point} point @param {L.Point[]} line */
export function distanceToLine(point, line) {
  /** @param {number} least @param {L.Point} end @param {number} index */
  const nearer = (least, end, index) =>
    Math.min(least, L.LineUtil.pointToSegmentDistance(point, line[index - 1] ?? end, end));
  return line.reduce(nearer, Infinity);
}
