// A vehicle's recent speeds.

import { barsThroughTime, chartFrame, rangeOf, valueAxis } from "./axes.js";
import { classed } from "./elements.js";
import { clockOf, counted } from "./format.js";
import { speedScale } from "./scales.js";

/**
 * @param {{time: number, milesPerHour: number | null}[]} reports
 * @param {{width: number, height?: number, units: import("./format.js").Units, timeZone?: string}} options
 */
export function speedChart(reports, { width, height = 96, units, timeZone }) {
  const known = reports.flatMap(({ time, milesPerHour: mph }) =>
    mph === null ? [] : { time, mph },
  );
  if (known.length === 0) return classed("p", "nothing", "No speed has been measured yet.");
  const [slowest, fastest] = rangeOf(known.map(({ mph }) => mph));
  const description =
    `${counted(known.length, "recent speed")} ` +
    `from ${units.speedText(slowest)} to ${units.speedText(fastest)}`;
  const frame = chartFrame(description, width, height, { left: 26, right: 16 });
  const yOf = valueAxis(frame, Math.max(20, units.speed(fastest)), units.speedUnit);
  const times = known.map(({ time }) => time);
  const { bar } = barsThroughTime(frame, times, timeZone);
  const [clock, scale] = [clockOf(timeZone), speedScale(units)];
  for (const { time, mph } of known) {
    const title = `${clock(time)}: ${units.speedText(mph)}`;
    bar(time, yOf(units.speed(mph)), title).style.fill = scale.color(mph);
  }
  return frame.root;
}
