// What the report covers, and its main figures.

import { classed, element, figures } from "../../../live/web/js/draw/elements.js";
import {
  counted,
  minutesText,
  mphOf,
  NO_VALUE,
  percent,
  shareOf,
} from "../../../live/web/js/draw/format.js";
import { excessWait } from "../../../live/web/js/draw/headways.js";
import { punctualityOf } from "../../../live/web/js/draw/punctuality.js";
import {
  checkedOf,
  hasTimetable,
  hourText,
  report,
  routesText,
  timeZone,
  units,
  whole,
} from "./data.js";

const WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

/** The first and the last of each run of successive numbers. @param {number[]} members */
function runsOf(members) {
  const lasts = members.filter((member) => !members.includes(member + 1));
  return members.filter((it) => !members.includes(it - 1)).map((first, at) => [first, lasts[at]]);
}

function choiceList() {
  const days = runsOf(report.days ?? []).map((run) => [...new Set(run)].map((it) => WEEKDAYS[it]));
  const hours = runsOf(report.hours ?? []).map(([first, last]) => [first, last + 1].map(hourText));
  /** @param {string[][]} spans */
  const spansText = (spans) => spans.map((ends) => ends.join("–")).join(", ") || "All";
  const pairs = [
    ...(report.feed ? [["Feed", report.feed]] : []),
    ["Routes", routesText(report.routes, 30) || "All"],
    ["Days", spansText(days)],
    ["Hours", spansText(hours)],
    ["Time zone", `${timeZone}, ${report.isZoneGiven ? "as chosen" : "where the vehicles run"}`],
  ];
  const items = pairs.map(([name, text]) =>
    element("div", element("dt", name), element("dd", text)),
  );
  return classed("dl", "choice", ...items);
}

/** @returns {[string, string][]} */
function mainFigures() {
  const { outcomes, travel, vehicles } = report.positions;
  const { all } = report.punctuality;
  const mph = mphOf(travel.meters, travel.seconds);
  /** @type {[string, string]} */
  const speed = [mph === null ? NO_VALUE : units.speedText(mph, 1), "average speed"];
  if (!hasTimetable) {
    return [speed, [whole(vehicles), "vehicles"], [whole(outcomes.reports), "reports"]];
  }
  const { onTimeShare, coverage } = punctualityOf(all);
  return [
    [percent(onTimeShare), "on time"],
    [percent(coverage), "coverage"],
    speed,
    [percent(shareOf(all.bunched, all.headways)), "bunched"],
    [minutesText(excessWait(all)), "excess wait"],
    [percent(shareOf(outcomes.matched, checkedOf(outcomes))), "reports matched"],
  ];
}

/** @param {HTMLElement[]} sections */
export function heading(sections) {
  const { outcomes, vehicles, timeline } = report.positions;
  const title = report.title ?? "Service report";
  const period = new Intl.DateTimeFormat("en", {
    dateStyle: "medium",
    timeStyle: "short",
    hourCycle: "h23",
    timeZone,
  }).formatRange(timeline.first, timeline.last);
  document.title = [title, report.feed, period].filter(Boolean).join(" · ");
  const size = `${counted(outcomes.reports, "report")} from ${counted(vehicles, "vehicle")}`;
  const links = sections.map((it) =>
    Object.assign(element("a", it.querySelector("h2")?.textContent ?? ""), { href: `#${it.id}` }),
  );
  const parts = [element("h1", title), classed("p", "period", `${period} · ${size}`), choiceList()];
  return element("header", ...parts, figures(mainFigures()), element("nav", ...links));
}
