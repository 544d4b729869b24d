// The frame of a chart through time: its area, its scales and their labels.

import { svg } from "./elements.js";
import { clockOf } from "./format.js";

const TICK_MINUTES = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440, 2880, 10080, 40320];
const DAY_MINUTES = 1440;

/** @typedef {ReturnType<typeof chartFrame>} Frame */

/**
 * @param {string} description What a screen reader says of it.
 * @param {number} width
 * @param {number} height
 * @param {{left: number, right: number}} margins
 */
export function chartFrame(description, width, height, { left, right }) {
  const viewBox = `0 0 ${width} ${height}`;
  const root = svg("svg", { class: "chart", viewBox, role: "img", "aria-label": description });
  return { root, left, right: width - right, top: 20, bottom: height - 20 };
}

/** The least and the greatest. @param {number[]} values */
export function rangeOf(values) {
  return [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
}

/** The least of 1, 2, 5, 10 and so on that is at least `size`. @param {number} size */
export function roundStep(size) {
  const power = 10 ** Math.floor(Math.log10(size));
  return power * ([1, 2, 5].find((factor) => power * factor >= size) ?? 10);
}

/** @param {string} text @param {number} x @param {number} y @param {string} anchor */
export function axisLabel(text, x, y, anchor) {
  return svg("text", { x, y, "text-anchor": anchor, dy: "0.35em" }, text);
}

/** @param {Frame} frame @param {number} y */
export function gridRow({ left, right }, y) {
  return svg("line", { class: "grid", x1: left, x2: right, y1: y, y2: y });
}

/**
 * Draws a scale from 0 up the left side, and returns the height of a value.
 * @param {Frame} frame
 * @param {number} greatest
 * @param {string} unit
 * @returns {(value: number) => number}
 */
export function valueAxis(frame, greatest, unit) {
  const { root, left, top, bottom } = frame;
  const step = roundStep(greatest / Math.max(3, Math.floor((bottom - top) / 24)));
  const steps = Math.ceil(greatest / step);
  /** @param {number} value */
  const yOf = (value) => bottom - (value / (steps * step)) * (bottom - top);
  for (let index = 0; index <= steps; index++) {
    const value = +(index * step).toPrecision(6);
    root.append(gridRow(frame, yOf(value)), axisLabel(`${value}`, left - 5, yOf(value), "end"));
  }
  root.append(axisLabel(unit, 0, 6, "start"));
  return yOf;
}

/**
 * Draws round times of day along the bottom, and returns the place of a time.
 * @param {Frame} frame
 * @param {number} from
 * @param {number} to Later than `from`.
 * @param {string} [timeZone]
 * @returns {(time: number) => number}
 */
export function timeAxis({ root, left, right, top, bottom }, from, to, timeZone) {
  /** @param {number} time */
  const xOf = (time) => left + ((time - from) / (to - from)) * (right - left);
  const least = (to - from) / 60_000 / Math.max(3.1, (right - left) / 56);
  const step = TICK_MINUTES.find((minutes) => minutes >= least) ?? Math.ceil(least);
  const clock = clockOf(timeZone);
  const day = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", timeZone }).format;
  /** @param {number} time */
  const minuteOfDay = (time) =>
    clock(time)
      .split(":")
      .reduce((sum, part) => sum * 60 + +part, 0);

  const round = Math.min(step, DAY_MINUTES);
  for (let time = Math.ceil(from / 60_000) * 60_000; time <= to; time += step * 60_000) {
    // Each tick is rounded afresh, since the clocks may have changed since the last.
    time += ((round - (minuteOfDay(time) % round)) % round) * 60_000;
    if (time > to) break;
    const x = xOf(time);
    const label = minuteOfDay(time) === 0 ? day(time) : clock(time);
    root.append(svg("line", { class: "grid", x1: x, x2: x, y1: top, y2: bottom + 3 }));
    root.append(axisLabel(label, x, bottom + 12, "middle"));
  }
  return xOf;
}

/**
 * Draws a time axis with room for a bar at each of `times`, and returns a maker of bars.
 * @param {Frame} frame
 * @param {number[]} times
 * @param {string} [timeZone]
 */
export function barsThroughTime(frame, times, timeZone) {
  const [first, last] = rangeOf(times);
  const room = Math.max(60_000, (last - first) / 25);
  const xOf = timeAxis(frame, first - room, last + room, timeZone);
  const width = Math.min(8, Math.max(1, (frame.right - frame.left) / times.length / 2));
  /** @param {number} time @param {number} top @param {string} title */
  const bar = (time, top, title) => {
    const height = Math.max(2, frame.bottom - top);
    const box = { x: xOf(time) - width / 2, y: frame.bottom - height, width, height };
    return frame.root.appendChild(svg("rect", box, svg("title", {}, title)));
  };
  return { xOf, bar };
}
