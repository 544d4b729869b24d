// The time-distance chart of a chosen route, direction and day, and the headways at one of its stops.

import { rangeOf } from "../../../live/web/js/draw/axes.js";
import { classed, element } from "../../../live/web/js/draw/elements.js";
import { clockOf } from "../../../live/web/js/draw/format.js";
import { headwayChart } from "../../../live/web/js/draw/headways.js";
import { timeDistanceChart, tripsOfVisits } from "../../../live/web/js/draw/time-distance.js";
import { routeCells } from "./csv.js";
import { dayText, inReadingOrder, report, routeName, timeZone, units, whole } from "./data.js";
import { block, fitted, note, section } from "./parts.js";

/** @typedef {import("./data.js").Chart} Chart */

const HOUR_MILLIS = 3_600_000;

/** More hours than these are hard to read in one chart. */
const WINDOW_MILLIS = 4 * HOUR_MILLIS;

/** @param {Chart} chart */
function tripsOf({ trips }) {
  return trips.map(({ id, vehicle, start, visits }) => {
    /** @param {number | null} seconds */
    const at = (seconds) => (seconds === null ? null : (start + seconds) * 1000);
    const calls = visits.map(([stop, arrival, departure, scheduled, headway]) => {
      const spacing = ["bunched", "regular", "gapped"].find((it) => it[0] === headway?.[2]) ?? null;
      const time = at(departure ?? arrival) ?? NaN;
      return {
        stopId: String(stop),
        time,
        arrival: at(arrival),
        departure: at(departure),
        scheduled: at(scheduled),
        bunched: spacing === "bunched",
        headway: headway && { time, seconds: headway[0], scheduledSeconds: headway[1], spacing },
      };
    });
    return { id, vehicle, name: `Vehicle ${vehicle}, trip ${id}`, visits: calls };
  });
}

/** The parts of a day that have visits, and all of it. @param {number[]} times */
function windowsOf(times) {
  const [first, last] = rangeOf(times);
  const all = { from: first, to: last, visits: 0, name: "All" };
  if (last - first <= WINDOW_MILLIS) return [all];
  const [clock, windows] = [clockOf(timeZone), [all]];
  for (let from = first - (first % HOUR_MILLIS); from <= last; from += WINDOW_MILLIS) {
    const to = from + WINDOW_MILLIS;
    const visits = times.filter((time) => time >= from && time < to).length;
    const span = { from: Math.max(from, first), to: Math.min(to, last) };
    if (visits > 0) windows.push({ ...span, visits, name: `${clock(from)}–${clock(to)}` });
  }
  return windows;
}

/** @param {string} name */
function chooser(name) {
  const select = Object.assign(element("select"), { name: name.toLowerCase() });
  /**
   * Offers values with their words, and returns the chosen one: as before, or else `preferred`.
   * @param {[string, string][]} options
   * @param {string} preferred
   */
  const offer = (options, preferred) => {
    const chosen = options.some(([value]) => value === select.value) ? select.value : preferred;
    select.replaceChildren(
      ...[...new Map(options)].map(([value, text]) => new Option(text, value)),
    );
    return (select.value = chosen);
  };
  return { label: element("label", element("span", name), select), select, offer };
}

/** @template Item @param {Item[]} items @param {(item: Item) => number} sizeOf */
function greatest(items, sizeOf) {
  return items.reduce((best, item) => (sizeOf(item) > sizeOf(best) ? item : best));
}

/** @param {Chart} chart */
function destinationOf({ stops, axis, direction }) {
  const last = stops[axis.at(-1)?.[1] ?? 0].name;
  return `To ${last}${direction === null ? "" : ` (${direction})`}`;
}

/** @param {Chart} chart */
function visitRows(chart) {
  /** @param {number | null} time */
  const utc = (time) => (time === null ? null : new Date(time).toISOString());
  return tripsOf(chart).flatMap(({ id, vehicle, visits }) =>
    visits.map(({ stopId, arrival, departure, scheduled, headway }) => ({
      ...routeCells(chart.route),
      direction_id: chart.direction,
      trip_id_performed: id,
      vehicle_id: vehicle,
      stop_id: chart.stops[+stopId].id,
      stop_name: chart.stops[+stopId].name,
      schedule_arrival_time: utc(scheduled),
      actual_arrival_time: utc(arrival),
      actual_departure_time: utc(departure),
      headway_seconds: headway?.seconds ?? null,
      spacing: headway?.spacing ?? null,
    })),
  );
}

/** Narrows the charts down by each chooser in turn. @param {Chart[]} charts @param {ReturnType<typeof chooser>[]} choosers */
function chosenChart(charts, [route, direction, day]) {
  /** @param {typeof route} by @param {(chart: Chart) => [string, string]} optionOf @param {0 | 1} order */
  const narrow = (by, optionOf, order) => {
    const busiest = greatest(charts, ({ trips }) => trips.length);
    const options = charts.map(optionOf).sort((a, b) => inReadingOrder(a[order], b[order]));
    const value = by.offer(options, optionOf(busiest)[0]);
    charts = charts.filter((chart) => optionOf(chart)[0] === value);
  };
  narrow(route, (chart) => [chart.route, routeName(chart.route)], 1);
  narrow(direction, (chart) => [String(chart.direction), destinationOf(chart)], 0);
  narrow(day, (chart) => [chart.day, dayText(chart.day)], 0);
  return charts[0];
}

export function tripSection() {
  const charts = report.charts.filter(({ trips, axis }) => trips.length > 0 && axis.length > 0);
  const title = "Time and distance";
  if (charts.length === 0) return section("trips", title, "No trip was seen at a stop.");
  const choosers = ["Route", "Direction", "Day", "Hours", "Stop"].map(chooser);
  const [hours, stop] = choosers.slice(3);

  function choose() {
    const chart = chosenChart(charts, choosers);
    const trips = tripsOf(chart);
    const visits = trips.flatMap((trip) => trip.visits);
    const windows = windowsOf(visits.map(({ time }) => time));
    const name = hours.offer(
      windows.map((it) => [it.name, it.name]),
      greatest(windows, (it) => it.visits).name,
    );
    const { from, to } = windows.find((it) => it.name === name) ?? windows[0];
    /** @param {{time: number}} visit */
    const isShown = ({ time }) => time >= from && time <= to;
    const stops = chart.axis.map(([meters, at]) => ({
      id: String(at),
      name: chart.stops[at].name,
      meters,
    }));
    /** @param {string} id */
    const idOf = (id) => chart.stops[+id].id;
    const stopId = stop.offer(
      stops.map(({ id, name }) => [idOf(id), name]),
      idOf(stops[(stops.length - 1) >> 1].id),
    );
    const headways = visits.flatMap(
      (it) => (idOf(it.stopId) === stopId && isShown(it) && it.headway) || [],
    );
    const lines = tripsOfVisits(
      stops,
      trips.filter((trip) => trip.visits.some(isShown)),
    );
    return { chart, stops, lines, headways, from, to };
  }

  let chosen = choose();
  const lines = fitted((width) => {
    const { stops, from, to } = chosen;
    return timeDistanceChart(
      { stops, trips: chosen.lines },
      { width, height: 440, units, timeZone, from, to },
    );
  });
  const waits = fitted((width) => headwayChart(chosen.headways, { width, timeZone }));
  for (const { select } of choosers) {
    select.addEventListener("change", () => {
      chosen = choose();
      lines.redraw();
      waits.redraw();
    });
  }

  const held = new Set(report.charts.map(({ day, route }) => `${day} ${route}`)).size;
  const others =
    `This page holds ${whole(held)} of the ${whole(report.chartable)} pairs of a route and a day. ` +
    "For others, make it again with --chart-route or --chart-day.";
  const controls = classed("div", "choosers", ...choosers.slice(0, 4).map(({ label }) => label));
  return section(
    "trips",
    title,
    "Each line is a trip. A flat stretch is a vehicle that stands, and lines that close up are vehicles that bunch.",
    held < report.chartable ? note(others) : "",
    block("time-distance", "Trips", () => visitRows(chosen.chart), controls, lines.holder),
    block(
      "stop-headways",
      "Their headways at one stop",
      null,
      classed("div", "choosers", stop.label),
      waits.holder,
    ),
  );
}
