// Headways: bunching, gaps and the wait that they add.

import { element, table } from "../../../live/web/js/draw/elements.js";
import { counted, minutesText, percent, shareOf } from "../../../live/web/js/draw/format.js";
import { excessWait, headwayFigures } from "../../../live/web/js/draw/headways.js";
import { routeCells } from "./csv.js";
import { byRouteName, hourText, report, routeName, whole } from "./data.js";
import { listBlock, note, section } from "./parts.js";

/** @typedef {import("./data.js").Service} Service */

/** @param {Service} sums */
function headwayCells(sums) {
  const { headways, bunched, gapped } = sums;
  return {
    headways,
    bunched,
    gapped,
    mean_seconds: shareOf(sums.headwaySeconds, headways),
    mean_scheduled_seconds: shareOf(sums.scheduledHeadwaySeconds, headways),
    excess_wait_seconds: excessWait(sums),
  };
}

/** @template {Service} Row @param {string} heading @param {(row: Row) => string} labelOf */
function headwayTable(heading, labelOf) {
  /** @param {Row} row */
  const line = (row) => {
    const cells = headwayCells(row);
    return [
      labelOf(row),
      whole(row.headways),
      minutesText(cells.mean_seconds),
      minutesText(cells.mean_scheduled_seconds),
      element("b", percent(row.bunched / row.headways)),
      percent(row.gapped / row.headways),
      element("b", minutesText(cells.excess_wait_seconds)),
    ];
  };
  const headings = [heading, "Headways", "Mean", "Due", "Bunched", "Gaps", "Excess wait"];
  return (/** @type {Row[]} */ rows) => table(headings, rows.map(line));
}

export function headwaySection() {
  const { all, routes, hours } = report.punctuality;
  if (all.headways === 0) {
    return section(
      "headways",
      "Headways",
      "No two vehicles were seen to follow each other at a stop.",
    );
  }
  const lead =
    `Of ${counted(all.headways, "headway")}, ${percent(all.bunched / all.headways)} were bunched ` +
    `and ${percent(all.gapped / all.headways)} were gaps.`;
  const method = note(
    "A headway is the time between two departures of a route from a stop. By default, half the " +
      "scheduled time or less is bunched, and one and a half times or more is a gap. Excess wait is " +
      "how much longer than by the timetable a rider waits who comes at random. A vehicle that does " +
      "not report looks like a gap.",
  );
  const byRoute = listBlock("headways-by-route", "By route, most bunched first", {
    isPrintedWhole: true,
    rows: byRouteName(routes)
      .filter((row) => row.headways > 0)
      .sort((a, b) => b.bunched / b.headways - a.bunched / a.headways),
    draw: headwayTable("Route", (row) => routeName(row.of)),
    cells: (row) => ({ ...routeCells(row.of), ...headwayCells(row) }),
  });
  const byHour = listBlock("headways-by-hour", "By hour", {
    rows: hours.filter((row) => row.headways > 0),
    first: 24,
    draw: headwayTable("Hour", (row) => hourText(row.of)),
    cells: (row) => ({ hour: +row.of, ...headwayCells(row) }),
  });
  return section("headways", "Headways", lead, method, headwayFigures(all), byRoute, byHour);
}
