// Speeds: on a map, in the slowest places, by route and by hour. Each is total distance over total time.

import { classed, element, table } from "../../../live/web/js/draw/elements.js";
import {
  counted,
  minutesText,
  mphOf,
  NO_VALUE,
  shareOf,
} from "../../../live/web/js/draw/format.js";
import { decodePolyline } from "../../../live/web/js/draw/polyline.js";
import { speedScale } from "../../../live/web/js/draw/scales.js";
import { routeCells } from "./csv.js";
import {
  hasTimetable,
  hourText,
  report,
  routeName,
  routesText,
  servedBy,
  units,
  wellSampled,
  whole,
} from "./data.js";
import { block, listBlock, note, section, sideBySide, twoLines } from "./parts.js";
import { speedMap } from "./speed-map.js";

/** @typedef {import("./data.js").Travel} Travel */

/** On less, the wait at the first stop is most of the time. */
const LEAST_RANKED_METERS = 100;
const PINNED = 10;

/** @param {Travel} travel */
const mphIn = ({ meters, seconds }) => mphOf(meters, seconds);

/** @param {Travel} travel */
function speedFigure(travel) {
  const mph = mphIn(travel);
  return element("b", mph === null ? NO_VALUE : units.speed(mph).toFixed(1));
}

/** @param {Travel} travel */
function travelCells(travel) {
  const { meters, seconds, samples } = travel;
  const mph = mphIn(travel);
  const speed = mph === null ? null : units.speed(mph);
  return { [units.isMetric ? "km_per_hour" : "miles_per_hour"]: speed, meters, seconds, samples };
}

/** @template {Travel} Row @param {Row[]} rows */
function slowestFirst(rows) {
  return rows.filter((it) => it.seconds > 0).sort((a, b) => (mphIn(a) ?? 0) - (mphIn(b) ?? 0));
}

/** What a segment and a cell have in common on the map. @param {Travel} place @param {string} name @param {Travel[]} slowest */
function onMap(place, name, slowest) {
  const [mph, { samples }] = [mphIn(place), place];
  const text = `${units.speedText(mph, 1)}, ${counted(samples, "sample")}: ${name}`;
  return { mph, samples, text, rank: slowest.indexOf(place) + 1 };
}

function segmentBlocks() {
  /** @typedef {import("./data.js").Segment} Segment */
  const { segments } = report;
  const { least, rows } = wellSampled(segments, ({ samples }) => samples);
  const slowest = slowestFirst(rows.filter((it) => it.meters / it.samples >= LEAST_RANKED_METERS));
  const pinned = slowest.slice(0, PINNED);
  const places = segments.map((it) => ({
    ...onMap(it, `${it.from} → ${it.to}. ${servedBy(it.routes)}`, pinned),
    points: decodePolyline(it.path),
    name: it.from,
  }));
  /** @param {Segment} it */
  const scheduledOf = (it) => shareOf(it.scheduledSeconds, it.scheduledSamples);
  /** @param {Segment} it */
  const cells = (it) => ({
    from_stop_id: it.fromId,
    from_stop_name: it.from,
    to_stop_id: it.toId,
    to_stop_name: it.to,
    routes: routesText(it.routes, Infinity),
    ...travelCells(it),
    mean_seconds: it.seconds / it.samples,
    mean_scheduled_seconds: scheduledOf(it),
  });
  /** @param {Segment} it @param {number} at */
  const line = (it, at) => [
    twoLines(
      `${at + 1}. ${it.from} → ${it.to}`,
      `${servedBy(it.routes)} · ${lengthText(it.meters / it.samples)}`,
    ),
    speedFigure(it),
    minutesText(it.seconds / it.samples),
    minutesText(scheduledOf(it)),
    whole(it.samples),
  ];
  const remark =
    "A line lies to the right of its direction of travel. Numbers mark the slowest segments.";
  return [
    mapBlock(
      "segment-speeds",
      "From stop to stop",
      () => segments.map(cells),
      remark,
      places,
      false,
    ),
    listBlock("slowest-segments", "The slowest segments", {
      rows: slowest,
      remark:
        `Segments of at least ${lengthText(LEAST_RANKED_METERS)} with at least ${least} samples. ` +
        "A time runs from arrival to arrival, so it includes the wait at the first stop.",
      draw: (shown) =>
        table(["Segment", units.speedUnit, "Mean time", "Due", "Samples"], shown.map(line)),
      cells,
    }),
  ];
}

/** @param {number} meters */
function lengthText(meters) {
  if (meters >= 1000) return units.distanceText(meters);
  return units.isMetric ? `${whole(meters)} m` : `${whole(meters / 0.3048)} ft`;
}

function cellBlocks() {
  /** @typedef {import("./data.js").Cell} Cell */
  const { cells } = report;
  const { least, rows } = wellSampled(cells, ({ samples }) => samples);
  const onRoutes = rows.filter(({ routes }) => routes.length > 0);
  const slowest = slowestFirst(onRoutes.length > 0 ? onRoutes : rows);
  const pinned = slowest.slice(0, PINNED);
  /** @param {Cell} cell */
  const centerOf = ({ outline }) =>
    [0, 1].map((axis) => outline.reduce((sum, it) => sum + it[axis], 0) / outline.length);
  /** @param {Cell} cell */
  const nameOf = (cell) =>
    centerOf(cell)
      .map((degrees) => degrees.toFixed(4))
      .join(", ");
  /** @param {Cell} cell */
  const csv = (cell) => {
    const [lat, lon] = centerOf(cell);
    return {
      h3: cell.h3,
      lat,
      lon,
      routes: routesText(cell.routes, Infinity),
      ...travelCells(cell),
    };
  };
  /** @param {Cell} it @param {number} at */
  const line = (it, at) => [
    twoLines(`${at + 1}. At ${nameOf(it)}`, servedBy(it.routes)),
    speedFigure(it),
    whole(it.samples),
  ];
  const places = cells.map((it) => ({
    ...onMap(it, `${nameOf(it)}. ${servedBy(it.routes)}`, pinned),
    points: it.outline,
  }));
  return [
    mapBlock(
      "cell-speeds",
      "By place",
      () => cells.map(csv),
      "Numbers mark the slowest cells.",
      places,
      true,
    ),
    listBlock("slowest-cells", "The slowest cells", {
      rows: slowest,
      remark: `Cells ${onRoutes.length > 0 ? "on a route " : ""}with at least ${least} samples. Terminals are likely to be among them.`,
      draw: (shown) =>
        table(["Latitude and longitude", units.speedUnit, "Samples"], shown.map(line)),
      cells: csv,
    }),
  ];
}

/**
 * @param {string} id
 * @param {string} title
 * @param {() => import("./csv.js").CsvRow[]} csv
 * @param {string} remark
 * @param {import("./speed-map.js").Place[]} places
 * @param {boolean} areAreas
 */
function mapBlock(id, title, csv, remark, places, areAreas) {
  const drawn = places.filter(({ points, mph }) => points.length > 0 && mph !== null);
  return drawn.length === 0 ? "" : block(id, title, csv, note(remark), speedMap(drawn, areAreas));
}

/** @template {Travel} Row @param {Row[]} all @param {string} heading @param {(row: Row) => string} labelOf */
function speedBars(all, heading, labelOf) {
  const fastest = all.reduce((most, row) => Math.max(most, mphIn(row) ?? 0), 1);
  /** @param {Row} row */
  const line = (row) => {
    const bar = classed("span", "bar");
    bar.style.width = `${(100 * (mphIn(row) ?? 0)) / fastest}%`;
    bar.style.background = speedScale(units).color(mphIn(row));
    return [labelOf(row), bar, speedFigure(row), whole(row.samples)];
  };
  return (/** @type {Row[]} */ rows) =>
    classed("div", "bars", table([heading, "Speed", units.speedUnit, "Samples"], rows.map(line)));
}

export function speedSection() {
  const { travel, hours } = report.positions;
  if (travel.seconds === 0) {
    return section("speeds", "Speeds", "No vehicle reported twice, so no speed is known.");
  }
  const routes = slowestFirst(report.positions.routes);
  const lead =
    `Vehicles covered ${whole(units.distance(travel.meters))} ${units.distanceUnit} at an average of ` +
    `${units.speedText(mphIn(travel), 1)}, with stops${hasTimetable ? " and without layovers" : ""}. ` +
    "An average is total distance over total time.";
  const byRoute = listBlock("speed-by-route", "By route, slowest first", {
    isPrintedWhole: true,
    rows: routes,
    first: Math.max(12, Math.min(hours.length, 22)),
    draw: speedBars(routes, "Route", (row) => routeName(row.of)),
    cells: (row) => ({ ...routeCells(row.of), ...travelCells(row) }),
  });
  const byHour = listBlock("speed-by-hour", "By hour", {
    rows: hours,
    first: 24,
    draw: speedBars(hours, "Hour", (row) => hourText(row.of)),
    cells: (row) => ({ hour: +row.of, ...travelCells(row) }),
  });
  const places = report.segments.length > 0 ? segmentBlocks() : cellBlocks();
  return section("speeds", "Speeds", lead, ...places, sideBySide(byRoute, byHour));
}
