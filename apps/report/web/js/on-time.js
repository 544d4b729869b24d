// On-time performance with its coverage: by route, hour, day and stop.

import { counted, percent } from "../../../live/web/js/draw/format.js";
import { punctualityBars, punctualityOf } from "../../../live/web/js/draw/punctuality.js";
import { routeCells } from "./csv.js";
import {
  byRouteName,
  dayText,
  hourText,
  localTime,
  report,
  routeName,
  routesText,
  wellSampled,
  whole,
} from "./data.js";
import { listBlock, note, section, sideBySide } from "./parts.js";

/** @typedef {import("./data.js").Due} Due */

/** @param {Due} row */
function dueCells(row) {
  const { scheduled, early, onTime, late } = row;
  const { onTimeShare, coverage } = punctualityOf(row);
  return { scheduled, early, on_time: onTime, late, on_time_share: onTimeShare, coverage };
}

/** Those with no visit come last. @template {Due} Row @param {Row[]} rows */
function leastPunctualFirst(rows) {
  const ranked = rows.map((row) => ({ row, ...punctualityOf(row) }));
  ranked.sort((a, b) => (a.onTimeShare ?? 2) - (b.onTimeShare ?? 2) || b.seen - a.seen);
  return ranked.map(({ row }) => row);
}

/** @template {Due} Row @param {string} heading @param {(row: Row) => string} labelOf */
function bars(heading, labelOf) {
  return (/** @type {Row[]} */ rows) =>
    punctualityBars(
      rows.map((row) => ({ ...row, label: labelOf(row) })),
      heading,
    );
}

/** The job sums whole hours of UTC, which in a few zones do not start on the hour. */
function hourRemark() {
  const minute = localTime(Math.floor(report.positions.timeline.first / 3.6e6) * 3.6e6).slice(-2);
  return minute === "00" ? "" : `In this zone, each of these hours starts ${minute} minutes past.`;
}

export function onTimeSection() {
  const { all, routes, hours, days, stops } = report.punctuality;
  const { seen, onTimeShare, coverage } = punctualityOf(all);
  const title = "On-time performance";
  if (all.scheduled === 0) {
    const why = "A running job writes an hour's punctuality an hour after its end.";
    return section("on-time", title, `No visit is known to have been due in this time. ${why}`);
  }
  const lead =
    seen === 0
      ? `None of the ${whole(all.scheduled)} stop visits that were due was seen.`
      : `Of ${counted(seen, "stop visit")}, ${percent(onTimeShare)} were on time, ` +
        `${percent(all.early / seen)} early and ${percent(all.late / seen)} late. ` +
        `They cover ${percent(coverage)} of the ${whole(all.scheduled)} that were due.`;
  const ranked = wellSampled(stops, (stop) => punctualityOf(stop).seen);
  const byRoute = listBlock("on-time-by-route", "By route, least punctual first", {
    isPrintedWhole: true,
    rows: leastPunctualFirst(byRouteName(routes)),
    first: Math.max(12, Math.min(hours.length, 22)),
    draw: bars("Route", (row) => routeName(row.of)),
    cells: (row) => ({ ...routeCells(row.of), ...dueCells(row) }),
  });
  const byHour = listBlock("on-time-by-hour", "By hour", {
    rows: hours,
    first: 24,
    remark: hourRemark(),
    draw: bars("Hour", (row) => hourText(row.of)),
    cells: (row) => ({ hour: +row.of, ...dueCells(row) }),
  });
  const byDay = listBlock("on-time-by-day", "By day", {
    rows: days.length > 1 ? days : [],
    first: 31,
    draw: bars("Day", (row) => dayText(row.of)),
    cells: (row) => ({ date: row.of, ...dueCells(row) }),
  });
  const byStop = listBlock("on-time-by-stop", "By stop, least punctual first", {
    rows: leastPunctualFirst(ranked.rows),
    all: stops,
    remark: `Stops with at least ${ranked.least} visits, and their routes. The download has every stop.`,
    draw: bars("Stop", (stop) => `${stop.name} (${routesText(stop.routes)})`),
    cells: (stop) => ({
      stop_id: stop.id,
      stop_name: stop.name,
      routes: routesText(stop.routes, Infinity),
      ...dueCells(stop),
    }),
  });
  const method = note(
    "On time is by the limits that the tables were made with: by default, from 1 minute early to " +
      "5 minutes late. A visit that was not seen lowers the coverage, and not the share on time.",
  );
  return section("on-time", title, lead, method, sideBySide(byRoute, byHour), byStop, byDay);
}
