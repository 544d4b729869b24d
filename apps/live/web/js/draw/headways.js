// The time between vehicles: as totals, and through time at one stop.

import { barsThroughTime, chartFrame, rangeOf, valueAxis } from "./axes.js";
import { chartKey, classed, element, figures, svg } from "./elements.js";
import { clockOf, counted, minutesText, percent, shareOf } from "./format.js";

/**
 * @typedef {object} Headway
 * @property {number} time
 * @property {number} seconds
 * @property {number | null} scheduledSeconds
 * @property {string | null} spacing `bunched`, `regular` or `gapped`.
 */

/** @typedef {ReturnType<typeof sumHeadways>} HeadwaySums */

/** The sums of the headways that have a scheduled one. @param {Headway[]} headways */
export function sumHeadways(headways) {
  const known = headways.filter(({ scheduledSeconds }) => scheduledSeconds !== null);
  /** @param {(headway: Headway) => number} valueOf */
  const sum = (valueOf) => known.reduce((total, headway) => total + valueOf(headway), 0);
  return {
    headways: known.length,
    bunched: sum(({ spacing }) => +(spacing === "bunched")),
    gapped: sum(({ spacing }) => +(spacing === "gapped")),
    headwaySeconds: sum(({ seconds }) => seconds),
    headwaySquares: sum(({ seconds }) => seconds ** 2),
    scheduledHeadwaySeconds: sum(({ scheduledSeconds }) => scheduledSeconds ?? 0),
    scheduledHeadwaySquares: sum(({ scheduledSeconds }) => (scheduledSeconds ?? 0) ** 2),
  };
}

/** How much longer than by the timetable a rider waits who comes at random. @param {HeadwaySums} sums */
export function excessWait(sums) {
  const actual = shareOf(sums.headwaySquares, 2 * sums.headwaySeconds);
  const scheduled = shareOf(sums.scheduledHeadwaySquares, 2 * sums.scheduledHeadwaySeconds);
  return actual === null || scheduled === null ? null : actual - scheduled;
}

/**
 * @typedef {object} HeadwayMeans
 * @property {number} count
 * @property {number} bunched
 * @property {number | null} meanSeconds
 * @property {number | null} scheduledMeanSeconds
 * @property {number | null} excessWaitSeconds
 */

/** @param {HeadwayMeans} means */
export function headwayMeanFigures(means) {
  return figures([
    [minutesText(means.meanSeconds), "mean headway"],
    [minutesText(means.scheduledMeanSeconds), "scheduled"],
    [percent(shareOf(means.bunched, means.count)), "bunched"],
    [minutesText(means.excessWaitSeconds), "excess wait"],
  ]);
}

/** @param {HeadwaySums} sums */
export function headwayFigures(sums) {
  return headwayMeanFigures({
    count: sums.headways,
    bunched: sums.bunched,
    meanSeconds: shareOf(sums.headwaySeconds, sums.headways),
    scheduledMeanSeconds: shareOf(sums.scheduledHeadwaySeconds, sums.headways),
    excessWaitSeconds: excessWait(sums),
  });
}

/**
 * A bar for each departure, as high as the wait before it, with a dash for the scheduled wait.
 * @param {Headway[]} headways
 * @param {{width: number, height?: number, timeZone?: string}} options
 */
export function headwayChart(headways, { width, height = 150, timeZone }) {
  if (headways.length === 0) return classed("p", "nothing", "No headways have been measured.");
  const [shortest, longest] = rangeOf(headways.map(({ seconds }) => seconds));
  const [, longestDue] = rangeOf(headways.map(({ scheduledSeconds }) => scheduledSeconds ?? 0));
  const description =
    `${counted(headways.length, "headway")} from ${minutesText(shortest)} ` +
    `to ${minutesText(longest)}, ${sumHeadways(headways).bunched} bunched`;
  const frame = chartFrame(description, width, height, { left: 28, right: 16 });
  const yOf = valueAxis(frame, Math.max(60, longest, longestDue) / 60, "minutes");
  const times = headways.map(({ time }) => time);
  const { xOf, bar } = barsThroughTime(frame, times, timeZone);
  const clock = clockOf(timeZone);

  for (const { time, seconds, scheduledSeconds, spacing } of headways) {
    const title = `${clock(time)}: ${minutesText(seconds)}, scheduled ${minutesText(scheduledSeconds)}`;
    bar(time, yOf(seconds / 60), title).setAttribute("class", spacing ?? "regular");
    if (scheduledSeconds === null) continue;
    const [x, y] = [xOf(time), yOf(scheduledSeconds / 60)];
    frame.root.append(svg("line", { class: "due", x1: x - 6, x2: x + 6, y1: y, y2: y }));
  }
  const key = chartKey([
    ["bunched", "bunched"],
    ["regular", "regular"],
    ["gapped", "gap"],
    ["due line", "scheduled"],
  ]);
  return element("div", frame.root, key);
}
