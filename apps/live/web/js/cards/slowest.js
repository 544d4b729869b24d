// The list of the slowest places: segments, and cells.

import { Polled } from "../api.js";
import { camera } from "../camera.js";
import { button, byId, colored, entry, refill, say } from "../dom.js";
import { classed, element } from "../draw/elements.js";
import { counted, duration } from "../draw/format.js";
import { prepareCells, prepareSegments, unproject } from "../places.js";
import { describeCell, describeSegment, tell } from "../pointer.js";
import { scene } from "../scene.js";

/** @typedef {import("../places.js").Cell & {routes: string[], near: string | null, lat: number, lon: number}} SlowCell */

const PLACE_ZOOM = 15;
const MOST_ROUTES = 4;

const slowest = new Polled(
  (answer) => ({
    segments: prepareSegments(answer),
    cells: /** @type {SlowCell[]} */ (prepareCells(answer)),
  }),
  scene.changed,
);

/**
 * @param {{key: string, title: string, layer: string, samples: number}} item
 * @param {{points: L.Point[], routes: string[], milesPerHour: number}} place
 * @param {{title: string, value: string}} description
 */
function placeItem({ key, title, layer, samples }, { points, routes, milesPerHour }, description) {
  const names = routes.slice(0, MOST_ROUTES).map((id) => scene.routeName(id));
  const served = names.join(", ") + (routes.length > MOST_ROUTES ? " and more" : "");
  const note = [counted(samples, "sample"), ...(served ? [`route ${served}`] : [])].join(" · ");
  const speed = colored(
    scene.units.speedText(milesPerHour, 1),
    scene.speedScale.color(milesPerHour),
  );
  const visit = () => {
    if (!scene.shows(layer)) scene.switchLayer(layer, true);
    camera.visit(points.map(unproject), PLACE_ZOOM);
    tell({ place: unproject(L.bounds(points).getCenter()), ...description });
  };
  return element("li", button(key, visit, ...entry(title, note, speed)));
}

/** @param {import("../places.js").Segment} segment */
function segmentItem(segment) {
  const description = describeSegment(segment);
  const key = `${segment.fromStopId} ${segment.toStopId}`;
  const item = { key, title: description.title, layer: "segments", samples: segment.samples };
  return placeItem(item, segment, description);
}

/** @param {SlowCell} cell */
function cellItem(cell) {
  const title = cell.near ? `Near ${cell.near}` : `${cell.lat.toFixed(4)}, ${cell.lon.toFixed(4)}`;
  const item = { key: cell.h3, title, layer: "cells", samples: cell.reports };
  return placeItem(item, cell, describeCell(cell));
}

export function showSlowest() {
  const isOpen = scene.panel === "slowest";
  const answer = slowest.want(
    isOpen ? scene.address("api/slowest", { route: scene.view.route }) : null,
  );
  if (!isOpen) return;
  /** @param {string} id @param {HTMLElement[]} [items] */
  const list = (id, items) => {
    const none = classed("li", "nothing", answer ? "None has enough samples yet." : slowest.excuse);
    refill(id, ...(items?.length ? items : [none]));
  };
  byId("slowest-timetable").hidden = !scene.hasTimetable;
  say("slowest-window", `Cells, in the last ${duration((scene.feed?.windowSeconds ?? 0) * 1000)}`);
  list("slowest-segments", answer?.segments.map(segmentItem));
  list("slowest-cells", answer?.cells.map(cellItem));
}
