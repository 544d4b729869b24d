// How far the figures can be trusted: what was reported, when, and what became of it.

import { chartFrame, timeAxis, valueAxis } from "../../../live/web/js/draw/axes.js";
import { chartKey, element, figures, svg, table } from "../../../live/web/js/draw/elements.js";
import { counted, NO_VALUE } from "../../../live/web/js/draw/format.js";
import { routeCells } from "./csv.js";
import {
  byRouteName,
  checkedOf,
  hasTimetable,
  localTime,
  report,
  routeName,
  servedBy,
  timeZone,
  whole,
} from "./data.js";
import { block, fitted, listBlock, note, section, sideBySide, twoLines } from "./parts.js";

/** @typedef {import("./data.js").Outcomes} Outcomes */

/** @param {Outcomes} outcomes */
function outcomeCells(outcomes) {
  /** @param {number} count */
  const known = (count) =>
    (checkedOf(outcomes) > 0 || outcomes.reports === 0) && hasTimetable ? count : null;
  return {
    reports: outcomes.reports,
    matched: known(outcomes.matched),
    off_route: known(outcomes.offRoute),
    unknown_trip: known(outcomes.unknownTrip),
    no_trip: known(outcomes.noTrip),
  };
}

/** @param {number} minutes */
function spanText(minutes) {
  return minutes < 120 ? `${minutes} min` : `${(minutes / 60).toFixed(1)} h`;
}

/** @param {number} width */
function reportsChart(width) {
  const { steps, stepMinutes, gaps, gapCount } = report.positions.timeline;
  const length = stepMinutes * 60_000;
  const description = `Reports a minute through time, with ${counted(gapCount, "gap")}`;
  const frame = chartFrame(description, width, 180, { left: 40, right: 20 });
  const most = Math.max(1, ...steps.map(({ reports, minutes }) => reports / minutes));
  const yOf = valueAxis(frame, most, "reports a minute");
  const xOf = timeAxis(frame, steps[0].time, steps[steps.length - 1].time + length, timeZone);
  /** @param {string} kind @param {number} from @param {number} to @param {number} y @param {number} bottom @param {string} title */
  const bar = (kind, from, to, y, bottom, title) => {
    const box = { x: xOf(from), y, width: Math.max(1, xOf(to) - xOf(from)), height: bottom - y };
    frame.root.append(svg("rect", { class: kind, ...box }, svg("title", {}, title)));
  };
  for (const { time, minutes } of gaps) {
    const title = `No report for ${spanText(minutes)} from ${localTime(time)}`;
    bar("silence", time, time + minutes * 60_000, frame.top, frame.bottom, title);
  }
  for (const step of steps) {
    const { time, minutes, reports } = step;
    const title = `${localTime(time)}: ${counted(reports, "report")} in ${spanText(minutes)}`;
    const parts = { unchecked: reports, unmatched: checkedOf(step), matched: step.matched };
    for (const [kind, count] of Object.entries(parts)) {
      if (count > 0)
        bar(kind, time, time + length * 0.85, yOf(count / minutes), frame.bottom, title);
    }
  }
  const { outcomes } = report.positions;
  /** @type {[string, string][]} */
  const key = [];
  if (hasTimetable) key.push(["matched", "matched to a trip"], ["unmatched", "not matched"]);
  if (checkedOf(outcomes) < outcomes.reports) key.push(["unchecked", "with no timetable"]);
  return element("div", frame.root, chartKey([...key, ["silence", "a gap"]]));
}

function timelineBlocks() {
  const { steps, days, gaps, gapCount, gapMinutes, leastGapMinutes } = report.positions.timeline;
  const csv = () =>
    steps.map((it) => ({
      local_time: localTime(it.time),
      minutes: it.minutes,
      ...outcomeCells(it),
    }));
  const gap = `${leastGapMinutes} minutes or more without any report`;
  const remark =
    gapCount === 0
      ? `There was no gap of ${gap}.`
      : `${counted(gapCount, "gap")} of ${gap}, ${spanText(gapMinutes)} in all. A night without service is one too.`;
  return [
    block("reports", "Reports through time", csv, note(remark), fitted(reportsChart).holder),
    sideBySide(
      listBlock("gaps", "The longest gaps", {
        rows: gaps,
        total: gapCount,
        draw: (rows) =>
          table(
            ["From", "Length"],
            rows.map((it) => [localTime(it.time), spanText(it.minutes)]),
          ),
        cells: ({ time, minutes }) => ({ local_time: localTime(time), minutes }),
      }),
      listBlock("reports-by-day", "Days with the fewest reports", {
        rows: days.length > 1 ? [...days].sort((a, b) => a.reports - b.reports) : [],
        draw: (rows) =>
          table(
            ["Day", "Reports"],
            rows.map((it) => [it.of, whole(it.reports)]),
          ),
        cells: (day) => ({ date: day.of, ...outcomeCells(day) }),
      }),
    ),
  ];
}

/** The shares of the reports that were checked. @param {Outcomes} row @returns {[string, string][]} */
function outcomeShares(row) {
  const parts = {
    matched: row.matched,
    "off route": row.offRoute,
    "unknown trip": row.unknownTrip,
    "no trip": row.noTrip,
  };
  const checked = checkedOf(row);
  return Object.entries(parts).map(([name, count]) => [
    checked > 0 ? `${((100 * count) / checked).toFixed(1)}%` : NO_VALUE,
    name,
  ]);
}

function matchBlocks() {
  const { outcomes, routes, unknownTrips, unknownTripCount } = report.positions;
  const { all, stops, stopCount } = report.visits;
  /** @param {Outcomes} row */
  const unmatched = (row) => checkedOf(row) - row.matched;
  const matches = listBlock("matches-by-route", "Match outcomes, most unmatched reports first", {
    rows: byRouteName(routes).sort((a, b) => unmatched(b) - unmatched(a)),
    draw: (rows) =>
      table(
        ["Route", "Reports", "Matched", "Off route", "Unknown trip", "No trip"],
        rows.map((it) => [
          routeName(it.of),
          whole(it.reports),
          ...outcomeShares(it).map(([share]) => share),
        ]),
      ),
    cells: (row) => ({ ...routeCells(row.of), ...outcomeCells(row) }),
  });
  const unknown = listBlock("unknown-trips", "Trips that the timetable lacks", {
    rows: unknownTrips,
    total: unknownTripCount,
    remark: "Many of these mean that the timetable is out of date.",
    draw: (rows) =>
      table(
        ["Trip", "Reports"],
        rows.map((it) => [
          twoLines(it.id, servedBy(it.route === null ? [] : [it.route])),
          whole(it.reports),
        ]),
      ),
    cells: ({ id, route, reports }) => ({ trip_id: id, ...routeCells(route), reports }),
  });
  const unseen = listBlock("unseen-stops", "Skipped and missing stops", {
    rows: stops,
    total: stopCount,
    remark:
      `In all: ${whole(all.skipped)} skipped on a detour, ${whole(all.missing)} missing for lack ` +
      `of reports nearby, and ${whole(all.seen)} seen.`,
    draw: (rows) =>
      table(
        ["Stop", "Skipped", "Missing", "Seen"],
        rows.map((it) => [
          twoLines(it.name, servedBy(it.routes)),
          ...[it.skipped, it.missing, it.seen].map(whole),
        ]),
      ),
    cells: ({ id, name, skipped, missing, seen }) => ({
      stop_id: id,
      stop_name: name,
      skipped,
      missing,
      seen,
    }),
  });
  return {
    shares: figures(outcomeShares(outcomes)),
    blocks: [matches, sideBySide(unseen, unknown)],
  };
}

function alarmBlock() {
  /** @typedef {import("./data.js").Alarms} Alarms */
  /** @type {[keyof Alarms, string][]} */
  const kinds = [
    ["silent", "Silent"],
    ["stuck", "Stuck"],
  ];
  if (hasTimetable) kinds.push(["offRoute", "Off route"], ["bunched", "Bunched"]);
  /** @param {Alarms} row */
  const totalOf = (row) => kinds.reduce((sum, [kind]) => sum + row[kind], 0);
  const totals = kinds.map(([kind, name]) => {
    return `${whole(report.alarms.reduce((sum, row) => sum + row[kind], 0))} ${name.toLowerCase()}`;
  });
  const list = listBlock("alarms", "Alarms", {
    rows: byRouteName(report.alarms).sort((a, b) => totalOf(b) - totalOf(a)),
    remark: `In all: ${totals.join(", ")}.`,
    draw: (rows) =>
      table(
        ["Route", ...kinds.map(([, name]) => name)],
        rows.map((row) => [routeName(row.of), ...kinds.map(([kind]) => whole(row[kind]))]),
      ),
    cells: (row) => ({
      ...routeCells(row.of),
      ...Object.fromEntries(
        kinds.map(([kind, name]) => [name.toLowerCase().replace(" ", "_"), row[kind]]),
      ),
    }),
  });
  return list || block("alarms", "Alarms", null, note("The tables have no alarm in this time."));
}

export function qualitySection() {
  const { outcomes, vehicles } = report.positions;
  const unchecked = outcomes.reports - checkedOf(outcomes);
  const lead =
    `${counted(vehicles, "vehicle")} gave ${counted(outcomes.reports, "accepted report")}. ` +
    (hasTimetable && unchecked > 0
      ? `The shares leave out ${whole(unchecked)} that had no timetable.`
      : "");
  const { shares, blocks } = hasTimetable ? matchBlocks() : { shares: "", blocks: [] };
  return section(
    "quality",
    "Data quality",
    lead,
    shares,
    ...timelineBlocks(),
    ...blocks,
    alarmBlock(),
  );
}
