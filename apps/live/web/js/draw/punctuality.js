// How many stop visits were early, on time and late, beside how many of those due were seen.

import { chartKey, classed, element, table } from "./elements.js";
import { percent, shareOf } from "./format.js";

/**
 * @typedef {object} Visits
 * @property {number} early
 * @property {number} onTime
 * @property {number} late
 * @property {number | null} scheduled
 */

/** @param {Visits} visits */
export function punctualityOf({ early, onTime, late, scheduled }) {
  const seen = early + onTime + late;
  const coverage = shareOf(seen, scheduled);
  return { seen, onTimeShare: shareOf(onTime, seen), coverage: coverage && Math.min(1, coverage) };
}

/** @param {Visits} visits */
function stackedBar({ early, onTime, late }) {
  const parts = Object.entries({ early, "on-time": onTime, late }).map(([kind, count]) => {
    const part = classed("i", kind);
    part.style.flexGrow = String(count);
    return part;
  });
  const bar = classed("span", "stack", ...parts);
  bar.setAttribute("role", "img");
  bar.title = `${early} early, ${onTime} on time, ${late} late`;
  return bar;
}

/** @param {(Visits & {label: string})[]} rows @param {string} [heading] Of the labels. */
export function punctualityBars(rows, heading = "Of") {
  const cells = rows.map((row) => {
    const { seen, onTimeShare, coverage } = punctualityOf(row);
    const share = element("b", percent(onTimeShare));
    return [row.label, stackedBar(row), share, seen.toLocaleString("en"), percent(coverage)];
  });
  const key = chartKey([
    ["early", "early"],
    ["on-time", "on time"],
    ["late", "late"],
  ]);
  const headings = [heading, "Punctuality", "On time", "Visits", "Coverage"];
  return classed("div", "punctuality", table(headings, cells), key);
}
