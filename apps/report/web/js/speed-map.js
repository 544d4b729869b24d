// A map of speeds that needs no tiles: the network is its own background, and a few stops are named.

import { rangeOf, roundStep } from "../../../live/web/js/draw/axes.js";
import { classed, element, svg } from "../../../live/web/js/draw/elements.js";
import { legend, speedScale } from "../../../live/web/js/draw/scales.js";
import { units } from "./data.js";
import { fitted } from "./parts.js";

/**
 * @typedef {object} Place
 * @property {[number, number][]} points Latitude and longitude: a line's, or an area's corners.
 * @property {number | null} mph
 * @property {number} samples
 * @property {string} text What it tells when it is pointed at.
 * @property {string} [name] Of its first point.
 * @property {number} [rank] Its number in the list of the slowest.
 */

/** @typedef {[number, number]} Point */

const METERS_PER_DEGREE = 111_195;
const MAP_MARGIN = 24;
const REACH_PIXELS = 20;

/** Metres east and south, which is true enough within a region. @param {Place[]} places */
function flattened(places) {
  const latitudes = places.map(({ points }) => points[0][0]).sort((a, b) => a - b);
  const east = METERS_PER_DEGREE * Math.cos((latitudes[latitudes.length >> 1] * Math.PI) / 180);
  return places.map((place) => ({
    ...place,
    points: place.points.map(
      ([lat, lon]) => /** @type {Point} */ ([lon * east, -lat * METERS_PER_DEGREE]),
    ),
  }));
}

/** The least and the greatest, without far strays. @param {number[]} values */
function extentOf(values) {
  const sorted = Float64Array.from(values).sort();
  const [low, high] = [0.02, 0.98].map((share) => sorted[Math.floor(share * sorted.length)]);
  const room = Math.max(high - low, 5000);
  return rangeOf(values.filter((value) => value >= low - room && value <= high + room));
}

/**
 * A line moved to its right, so that both directions of a street show.
 * @param {Point[]} points
 * @param {number} by
 */
function keptRight(points, by) {
  return points.map(([x, y], at) => {
    const [before, after] = [points[at - 1] ?? [x, y], points[at + 1] ?? [x, y]];
    const [dx, dy] = [after[0] - before[0], after[1] - before[1]];
    const length = Math.hypot(dx, dy) || 1;
    return /** @type {Point} */ ([x - (dy / length) * by, y + (dx / length) * by]);
  });
}

/** @param {Point[]} points */
function pathOf(points) {
  return `M${points.map(([x, y]) => `${x.toFixed(1)} ${y.toFixed(1)}`).join("L")}`;
}

/** @param {Point[]} points @returns {Point} */
function middleOf(points) {
  const [one, other] = [points[(points.length - 1) >> 1], points[points.length >> 1]];
  return [(one[0] + other[0]) / 2, (one[1] + other[1]) / 2];
}

/** How far a point is from a line. @param {Point} point @param {Point[]} line */
function distanceTo([x, y], line) {
  return line.reduce((least, [toX, toY], at) => {
    const [fromX, fromY] = line[Math.max(0, at - 1)];
    const [dx, dy] = [toX - fromX, toY - fromY];
    const share = ((x - fromX) * dx + (y - fromY) * dy) / (dx * dx + dy * dy || 1);
    const along = Math.min(1, Math.max(0, share));
    return Math.min(least, Math.hypot(fromX + along * dx - x, fromY + along * dy - y));
  }, Infinity);
}

/**
 * Numbers the slowest places, and names the busiest stops that there is room for.
 * @param {Place[]} shown
 * @param {number} width
 * @param {number} height
 */
function mapLabels(shown, width, height) {
  /** @type {Point[]} */
  const pins = [];
  const ranked = shown.filter(({ rank }) => rank).sort((a, b) => (a.rank ?? 0) - (b.rank ?? 0));
  const numbers = ranked.map(({ points, rank }) => {
    const [x, y] = middleOf(points);
    // A pin stands beside its place, further round and out until it is clear of the others.
    const spots = Array.from({ length: 40 }, (_, turn) => {
      const [angle, reach] = [turn - 1, 18 + turn];
      return /** @type {Point} */ ([x + reach * Math.cos(angle), y + reach * Math.sin(angle)]);
    });
    const [cx, cy] =
      spots.find((it) => pins.every((pin) => distanceTo(it, [pin]) > 19)) ?? spots[0];
    pins.push([cx, cy]);
    const parts = [svg("line", { x1: x, y1: y, x2: cx, y2: cy }), svg("circle", { cx, cy, r: 9 })];
    return svg(
      "g",
      { class: "pin" },
      ...parts,
      svg("text", { x: cx, y: cy, dy: "0.35em" }, `${rank}`),
    );
  });
  /** @type {Point[]} */
  const named = [];
  const names = shown.flatMap(({ name, points: [[x, y]] }) => {
    const half = (name?.length ?? 0) * 3.2 + 6;
    const fits = x > half && x < width - half && y > 24 && y < height - 36;
    /** @param {Point[]} others @param {number} across @param {number} down */
    const isClear = (others, across, down) =>
      others.every((it) => Math.abs(it[0] - x) > across || Math.abs(it[1] - y) > down);
    if (!name || !fits || !isClear(named, 230, 90) || !isClear(pins, half + 10, 30)) return [];
    named.push([x, y]);
    return svg(
      "g",
      { class: "name" },
      svg("circle", { cx: x, cy: y, r: 2.5 }),
      svg("text", { x, y: y - 7 }, name),
    );
  });
  return [...names, ...numbers];
}

/** @param {number} pixelsPerMeter @param {number} height */
function scaleBar(pixelsPerMeter, height) {
  const length = roundStep(units.distance(50 / pixelsPerMeter));
  const pixels = (length / units.distance(1)) * pixelsPerMeter;
  const text = svg("text", { x: 18 + pixels, y: height - 10 }, `${length} ${units.distanceUnit}`);
  return svg(
    "g",
    { class: "ruler" },
    svg("path", { d: `M12 ${height - 16}v5h${pixels}v-5` }),
    text,
  );
}

/** @param {Place[]} located At least one, each with points. @param {boolean} areAreas */
export function speedMap(located, areAreas) {
  const places = flattened(located).sort((a, b) => b.samples - a.samples);
  const corners = places.flatMap(({ points }) => points);
  const [[west, east], [north, south]] = [0, 1].map((axis) =>
    extentOf(corners.map((it) => it[axis])),
  );
  const whole = { x: (west + east) / 2, y: (north + south) / 2, zoom: 1 };
  const scale = speedScale(units);
  const hint = `Point at ${areAreas ? "a cell" : "a segment"}, or tap it, for its speed.`;
  const [reading, picked] = [classed("p", "reading", hint), svg("path", { class: "picked" })];
  let [view, shown, pixelsPerMeter] = [whole, places, 1];

  const { holder, redraw } = fitted((width) => {
    const [across, down] = [Math.max(east - west, 200), Math.max(south - north, 200)];
    const height = Math.round(Math.min(Math.max((width * down) / across, 320), 700, width * 1.3));
    const fit = Math.min((width - 2 * MAP_MARGIN) / across, (height - 2 * MAP_MARGIN) / down);
    pixelsPerMeter = fit * view.zoom;
    const weight = Math.min(4, Math.max(1.3, pixelsPerMeter * 70));
    /** @param {Point} point @returns {Point} */
    const onScreen = ([x, y]) => [
      width / 2 + (x - view.x) * pixelsPerMeter,
      height / 2 + (y - view.y) * pixelsPerMeter,
    ];
    shown = places.map((place) => {
      const points = place.points.map(onScreen);
      return {
        ...place,
        points: areAreas ? [...points, points[0]] : keptRight(points, weight * 0.6),
      };
    });
    const description = `A map of the speeds in ${places.length} places. The download has each one.`;
    const root = svg("svg", {
      viewBox: `0 0 ${width} ${height}`,
      role: "img",
      "aria-label": description,
    });
    // The slowest are drawn last, and so lie on top.
    for (const { color } of [...scale.bands].reverse()) {
      const d = shown.flatMap(({ mph, points }) =>
        scale.color(mph) === color ? pathOf(points) : [],
      );
      const band = svg("path", {
        class: areAreas ? "area" : "way",
        d: d.join(""),
        "stroke-width": weight,
      });
      root.appendChild(band).style.color = color;
    }
    pick(undefined);
    root.append(picked, ...mapLabels(shown, width, height), scaleBar(pixelsPerMeter, height));
    return root;
  });

  /** @param {Place | undefined} place */
  function pick(place) {
    reading.textContent = place?.text ?? hint;
    picked.setAttribute("d", place ? pathOf(place.points) : "");
  }

  /** @param {PointerEvent} event */
  function pickAt({ clientX, clientY }) {
    const { left, top } = holder.getBoundingClientRect();
    /** @type {Point} */
    const point = [clientX - left, clientY - top];
    let [nearest, least] = [/** @type {Place | undefined} */ (undefined), REACH_PIXELS];
    for (const place of shown) {
      const distance = areAreas
        ? distanceFromArea(point, place.points)
        : distanceTo(point, place.points);
      // Of places that lie on each other, the one with the lowest number is meant.
      const score = distance - (place.rank ? 1 - place.rank / 100 : 0);
      if (score < least) [nearest, least] = [place, score];
    }
    pick(nearest);
  }

  /** @param {typeof whole} next */
  function look(next) {
    view = next.zoom > 1 ? { ...next, zoom: Math.min(next.zoom, 256) } : whole;
    holder.classList.toggle("zoomed", view !== whole);
    redraw();
  }

  /** @type {{x: number, y: number} | null} */
  let grip = null;
  holder.className = "map";
  holder.addEventListener("pointerdown", (event) => {
    holder.setPointerCapture(event.pointerId);
    grip = view === whole ? null : { x: event.clientX, y: event.clientY };
    pickAt(event);
  });
  holder.addEventListener("lostpointercapture", () => (grip = null));
  holder.addEventListener("pointermove", (event) => {
    if (!grip) return pickAt(event);
    const [dx, dy] = [event.clientX - grip.x, event.clientY - grip.y];
    if (Math.hypot(dx, dy) < 4) return;
    grip = { x: event.clientX, y: event.clientY };
    look({ ...view, x: view.x - dx / pixelsPerMeter, y: view.y - dy / pixelsPerMeter });
  });

  /** @param {string} text @param {string} name @param {number} factor */
  const zoomButton = (text, name, factor) => {
    const button = Object.assign(element("button", text), { ariaLabel: name, title: name });
    button.addEventListener("click", () => look({ ...view, zoom: view.zoom * factor }));
    return button;
  };
  const buttons = classed(
    "div",
    "zoom",
    zoomButton("+", "Zoom in", 2),
    zoomButton("−", "Zoom out", 0.5),
  );
  return classed(
    "div",
    "speed-map",
    holder,
    buttons,
    classed("div", "map-foot", reading, legend(scale)),
  );
}

/**
 * Roughly, and negative within it.
 * @param {Point} point
 * @param {Point[]} outline Its first corner is also its last.
 */
function distanceFromArea(point, outline) {
  const corners = outline.slice(1);
  const [x, y] = [0, 1].map(
    (axis) => corners.reduce((sum, it) => sum + it[axis], 0) / corners.length,
  );
  return distanceTo(point, [[x, y]]) - distanceTo(corners[0], [[x, y]]);
}
