// What lies under the pointer: a hover or a tap tells its value, and a click opens its card.

import { map } from "./camera.js";
import { byId } from "./dom.js";
import { element } from "./draw/elements.js";
import { counted, delayText } from "./draw/format.js";
import { nameOf } from "./fleet.js";
import { segmentLane, shownStops, stopRadius } from "./paint/ground.js";
import { distanceToLine, keepRight, project, unproject } from "./places.js";
import { scene } from "./scene.js";

/** How near counts, in pixels. A finger is given more room. */
const REACH = { vehicle: 14, stopRadii: 2, segment: 7 };
const FINGER = matchMedia("(pointer: coarse)").matches ? 1.4 : 1;

/** @typedef {{place: L.LatLng, title: string, value: string, choice?: {vehicle: string, stop: string}}} Found */

const tooltip = L.tooltip({ direction: "top", offset: [0, -8], opacity: 1 });

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => number} distanceOf
 * @param {number} reach
 */
function nearest(items, distanceOf, reach) {
  let found;
  for (const item of items) {
    const distance = distanceOf(item);
    if (distance < reach) [found, reach] = [item, distance];
  }
  return found;
}

/** @param {number} mph @param {number} samples */
function speedOfSamples(mph, samples) {
  return `${scene.units.speedText(mph, 1)} · ${counted(samples, "sample")}`;
}

/** @param {import("./places.js").Segment} segment */
export function describeSegment({ fromStopName, toStopName, milesPerHour, samples }) {
  return { title: `${fromStopName} → ${toStopName}`, value: speedOfSamples(milesPerHour, samples) };
}

/** @param {import("./places.js").Cell} cell */
export function describeCell({ milesPerHour, reports }) {
  const { route } = scene.view;
  const title = `${route ? `Route ${scene.routeName(route)}` : "All routes"} in this cell`;
  return { title, value: speedOfSamples(milesPerHour, reports) };
}

/** @param {import("./fleet.js").Vehicle} vehicle @returns {Found} */
function describeVehicle({ report, to }) {
  const route = report.routeId ? ` · route ${scene.routeName(report.routeId)}` : "";
  const alarms = (scene.alarms.value ?? []).filter(({ vehicleId }) => vehicleId === report.id);
  const facts = [
    scene.units.speedText(report.milesPerHour),
    ...(report.delaySeconds === null ? [] : [delayText(report.delaySeconds)]),
    ...alarms.map(({ kind }) => kind),
  ];
  const choice = { vehicle: report.id, stop: "" };
  return { place: unproject(to), title: nameOf(report) + route, value: facts.join(" · "), choice };
}

/** @param {L.Point} point @param {number} zoom @param {number} reach */
function segmentAt(point, zoom, reach) {
  const pixel = 2 ** -zoom;
  const { width, offset } = segmentLane(zoom);
  const around = L.point(1, 1).multiplyBy(reach + offset * pixel);
  const area = L.bounds(point.subtract(around), point.add(around));
  const near = (scene.segments.value ?? []).filter(({ box }) => box.intersects(area));
  const distances = near.map(({ points }) =>
    distanceToLine(point, keepRight(points, offset * pixel)),
  );
  const limit = Math.min(reach, Math.min(...distances) + (width / 4) * pixel);
  // Of those that lie on each other, the slowest is the one that is seen.
  return nearest(
    near.filter((_, at) => distances[at] < limit),
    (it) => it.milesPerHour,
    Infinity,
  );
}

/** @param {L.LatLng} place @returns {Found | undefined} */
function findAt(place) {
  const [point, zoom] = [project(place.lat, place.lng), map.getZoom()];
  const reach = FINGER / 2 ** zoom;

  const vehicles = scene.shows("vehicles") ? scene.vehicles : [];
  // At a terminal several stand on one spot, and the one with an alarm is the one that is looked for.
  const alarmed = new Set(scene.alarms.value?.map(({ vehicleId }) => vehicleId));
  /** @param {import("./fleet.js").Vehicle} vehicle */
  const distanceOf = ({ to, report }) =>
    to.distanceTo(point) - (alarmed.has(report.id) ? 2 * reach : 0);
  const vehicle = nearest(vehicles, distanceOf, REACH.vehicle * reach);
  if (vehicle) return describeVehicle(vehicle);

  // An alarm outlasts its vehicle's place on the map.
  const alarms = scene.shows("alarms") ? (scene.alarms.value ?? []) : [];
  const alarm = nearest(
    alarms,
    (it) => project(it.lat, it.lon).distanceTo(point),
    REACH.vehicle * reach,
  );
  if (alarm) {
    const value = `${alarm.kind}, raised at ${scene.clock(alarm.timestamp)}`;
    return { place: L.latLng(alarm.lat, alarm.lon), title: alarm.label || alarm.vehicleId, value };
  }

  // Seen from afar stops are close together, and must leave the segments between them in reach.
  const stopReach = REACH.stopRadii * stopRadius(zoom) * reach;
  const stop = nearest(shownStops(zoom), (it) => it.point.distanceTo(point), stopReach);
  if (stop) {
    const choice = { stop: stop.id, vehicle: "" };
    return { place: unproject(stop.point), title: stop.name, value: `Stop ${stop.id}`, choice };
  }

  const segment = segmentAt(point, zoom, REACH.segment * reach);
  if (segment) return { place, ...describeSegment(segment) };

  const cell = scene.cells.value?.find(
    ({ box, points }) => box.contains(point) && encloses(points, point),
  );
  return cell && { place, ...describeCell(cell) };
}

/** Whether a convex shape has the point on the same side of each edge. @param {L.Point[]} corners @param {L.Point} point */
function encloses(corners, { x, y }) {
  const sides = corners.map((a, index) => {
    const b = corners[(index + 1) % corners.length];
    return (b.x - a.x) * (y - a.y) - (b.y - a.y) * (x - a.x);
  });
  return sides.every((side) => side >= 0) || sides.every((side) => side <= 0);
}

/** @param {Found | undefined} found */
export function tell(found) {
  if (!found) return void tooltip.close();
  const content = element("div", element("small", found.title), element("b", found.value));
  tooltip.setLatLng(found.place).setContent(content).openOn(map);
  const box = content.parentElement;
  if (!box) return;
  box.id = "tip";
  // At the edge of a phone it would be cut off.
  box.style.marginLeft = "0";
  const { left, right } = box.getBoundingClientRect();
  box.style.marginLeft = `${Math.max(0, 4 - left) - Math.max(0, right + 4 - innerWidth)}px`;
}

export function startPointer() {
  map.on("mousemove", ({ latlng }) => {
    const found = scene.isSketching ? undefined : findAt(latlng);
    byId("map").classList.toggle("can-open", found?.choice !== undefined);
    tell(found);
  });
  map.on("click", ({ latlng }) => {
    if (scene.isSketching) return;
    const found = findAt(latlng);
    if (found?.choice || scene.vehicle || scene.stop) {
      scene.choose(found?.choice ?? { vehicle: "", stop: "" });
    }
    tell(found?.choice ? undefined : found);
  });
  map.on("mouseout movestart", () => tooltip.close());
  scene.addEventListener("steer", () => tooltip.close());
}
