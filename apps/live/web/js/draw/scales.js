// The colour scales, and their legends. A colour is a variable of draw.css.

import { classed, element } from "./elements.js";

export const UNKNOWN_COLOR = "var(--unknown)";

/**
 * @typedef {object} Scale
 * @property {string} title
 * @property {{label: string, color: string}[]} bands
 * @property {(value: number | null) => string} color
 */

/**
 * @param {string} name
 * @param {string} title
 * @param {string[]} labels
 * @param {(value: number) => number} bandOf
 * @returns {Scale}
 */
function bandedScale(name, title, labels, bandOf) {
  const bands = labels.map((label, index) => ({ label, color: `var(--${name}-${index})` }));
  return {
    title,
    bands,
    color: (value) => (value === null ? UNKNOWN_COLOR : bands[bandOf(value)].color),
  };
}

/** A scale of miles per hour, with round limits in `units`. @param {import("./format.js").Units} units */
export function speedScale(units) {
  const limits = units.isMetric ? [8, 16, 24, 40] : [5, 10, 15, 25];
  const labels = [0, ...limits].map((low, at) => (limits[at] ? `${low}–${limits[at]}` : `${low}+`));
  /** @param {number} mph */
  const bandOf = (mph) => limits.filter((limit) => units.speed(mph) >= limit).length;
  return bandedScale("speed", `Speed, ${units.speedUnit}`, labels, bandOf);
}

/** A scale of seconds of delay. Both limits are still on time. */
export function delayScale(earlySeconds = 60, lateSeconds = 300) {
  const limits = [lateSeconds, lateSeconds + 300, lateSeconds + 900];
  const [late, later, latest] = limits.map((seconds) => +(seconds / 60).toFixed(1));
  const labels = ["early", "on time", `${late}–${later}`, `${later}–${latest}`, `${latest}+`];
  /** @param {number} seconds */
  const bandOf = (seconds) =>
    seconds < -earlySeconds ? 0 : 1 + limits.filter((limit) => seconds > limit).length;
  return bandedScale("delay", "Minutes late", labels, bandOf);
}

/** @param {Scale} scale */
export function legend({ title, bands }) {
  const items = bands.map(({ label, color }) => {
    const item = element("li", label);
    item.style.borderColor = color;
    return item;
  });
  return classed("div", "scale", element("span", title), element("ol", ...items));
}

/** A scale's colour as a canvas takes it. @param {string} color */
export function resolveColor(color) {
  const variable = color.slice("var(".length, -1);
  return getComputedStyle(document.documentElement).getPropertyValue(variable).trim();
}
