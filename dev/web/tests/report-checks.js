// Makes a report, and compares what it shows with the tables, using none of the page's code.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "csv-parse/sync";

import { PHONE } from "./support/browser.js";
import { serve, start, temporaryFolder } from "./support/processes.js";
import { groups, minutes, mph, percent, sum } from "./support/truth.js";

export const whole = (count) => count.toLocaleString("en");
export const isLeg = (row) => row.seconds !== null && !row.layover;
const total = (rows, ...columns) => sum(rows, (row) => sum(columns, (column) => +row[column]));
const seenIn = (rows) => total(rows, "early", "on_time", "late");

/** Runs `rtd report`, and returns its exit code, what it said, and the page's file. */
export async function runReport(t, folder, flags = [], settings = {}) {
  const file = join(temporaryFolder(), "report.html");
  const run = start(t, ["rtd", "report", folder, "--out", file, ...flags], settings);
  return { code: await run.ended, output: run.output, file };
}

/** Opens a new report. `t` fails if the page asks for anything but itself. */
export async function openReport(t, browser, folder, { flags, settings, device } = {}) {
  const { code, output, file } = await runReport(t, folder, flags, settings);
  assert.equal(code, 0, output);
  const asked = [];
  const url = await serve(t, (request, response) => {
    asked.push(request.url);
    response.setHeader("Content-Type", "text/html").end(readFileSync(file));
  });
  const page = await browser.open(t, url, device);
  t.after(() => assert.deepEqual(asked, ["/"]));
  return Object.assign(page, {
    /** Each large number within `selector`, by its name. */
    figures: async (selector) =>
      Object.fromEntries(await page.rows(`${selector} .figures div`, "dt, dd")),
    /** All the rows of a block's table, without the cells that only draw. */
    async table(id) {
      for (const more of await page.locator(`#${id} .more button`).all()) await more.click();
      return (await page.rows(`#${id} tbody tr`, "td")).map((row) => row.filter(Boolean));
    },
    async download(id) {
      const [file] = await Promise.all([page.waitForEvent("download"), page.click(`#${id} .csv`)]);
      return parse(readFileSync(await file.path()), { bom: true, columns: true });
    },
  });
}

function onTimeCells(rows) {
  const seen = seenIn(rows);
  const share = seen ? percent(total(rows, "on_time") / seen) : "–";
  const due = total(rows, "scheduled");
  return [share, whole(seen), due ? percent(seen / due) : "–"];
}

function excessWait(rows) {
  const wait = (of) => total(rows, `${of}_squares`) / total(rows, `${of}_seconds`) / 2;
  return minutes(wait("headway") - wait("scheduled_headway"));
}

const assertSameRows = (shown, expected) => assert.deepEqual(shown.sort(), expected.sort());

export async function checkFigures(page, table) {
  const [hours, positions] = [table("punctuality"), table("positions")];
  const [share, , coverage] = onTimeCells(hours);
  assert.deepEqual(await page.figures("header"), {
    "on time": share,
    coverage,
    "average speed": `${mph(positions.filter(isLeg)).toFixed(1)} mph`,
    bunched: percent(total(hours, "bunched") / total(hours, "headways")),
    "excess wait": excessWait(hours),
    "reports matched": percent(sum(positions, (it) => it.match === "matched") / positions.length),
  });
  const vehicles = groups(positions, (row) => row.id).length;
  await page.shows(".period", new RegExp(`${whole(positions.length)} reports from ${vehicles} `));
}

async function checkService(page, table, hourOf) {
  const hours = table("punctuality");
  const routes = groups(hours, (row) => row.route_id);
  assertSameRows(
    await page.table("on-time-by-route"),
    routes.map((rows) => [rows[0].route_name, ...onTimeCells(rows)]),
  );
  assertSameRows(
    await page.table("on-time-by-hour"),
    groups(hours, hourOf).map((rows) => [`${hourOf(rows[0])}:00`, ...onTimeCells(rows)]),
  );
  const counts = ["scheduled", "early", "on_time", "late"];
  const stopLine = (rows) => [rows[0].stop_id, ...counts.map((column) => total(rows, column))];
  assertSameRows(
    (await page.download("on-time-by-stop")).map((row) => stopLine([row])),
    groups(hours, (row) => row.stop_id).map(stopLine),
  );
  const headwayLine = (rows) => {
    const count = total(rows, "headways");
    const mean = (column) => total(rows, column) / count;
    const lengths = ["headway_seconds", "scheduled_headway_seconds"].map(mean).map(minutes);
    const shares = ["bunched", "gapped"].map(mean).map(percent);
    return [rows[0].route_name, whole(count), ...lengths, ...shares, excessWait(rows)];
  };
  assertSameRows(
    await page.table("headways-by-route"),
    routes.filter((rows) => total(rows, "headways") > 0).map(headwayLine),
  );
}

async function checkSpeeds(page, table, hourOf) {
  const speedLine = (rows) => [`${hourOf(rows[0])}:00`, mph(rows).toFixed(1), whole(rows.length)];
  assertSameRows(
    await page.table("speed-by-hour"),
    groups(table("positions").filter(isLeg), hourOf).map(speedLine),
  );
  const keyOf = (row) => `${row.from_stop_id} ${row.to_stop_id}`;
  const segments = groups(table("segment_speeds"), keyOf);
  const saved = new Map((await page.download("segment-speeds")).map((row) => [keyOf(row), row]));
  assert.equal(saved.size, segments.length);
  for (const rows of segments) {
    const { miles_per_hour, samples } = saved.get(keyOf(rows[0]));
    assert.ok(Math.abs(miles_per_hour - mph(rows)) < 1e-4 && +samples === rows.length);
  }

  const [, least] = (await page.textContent("#slowest-segments .note")).match(/(\d+) samples/);
  const [slowest] = segments
    .filter((rows) => rows.length >= least && total(rows, "meters") / rows.length >= 100)
    .sort((a, b) => mph(a) - mph(b));
  const name = `${slowest[0].from_stop_name} → ${slowest[0].to_stop_name}`;
  const [[label, speed, time]] = await page.rows("#slowest-segments tbody tr", "td");
  assert.ok(label.startsWith(`1. ${name}`), label);
  const meanTime = minutes(total(slowest, "seconds") / slowest.length);
  assert.deepEqual([speed, time], [mph(slowest).toFixed(1), meanTime]);

  // The first pin's line starts on that segment.
  await page.locator(".map").scrollIntoViewIfNeeded();
  const pin = page.locator(".pin line").first();
  const [x, y] = [+(await pin.getAttribute("x1")), +(await pin.getAttribute("y1"))];
  await page.hover(".map", { position: { x, y } });
  const reading = `${mph(slowest).toFixed(1)} mph, ${slowest.length} samples: ${name}`;
  assert.equal((await page.textContent(".reading")).slice(0, reading.length), reading);
  await page.getByLabel("Zoom in").click();
  assert.notEqual(await page.locator(".map.zoomed .pin line").first().getAttribute("x1"), `${x}`);
}

async function checkTrips(page, table, dayOf) {
  const chooser = (name) => page.locator(`select[name=${name}]`);
  await chooser("route").selectOption({ index: 1 });
  await chooser("hours").selectOption("All");
  const [route, direction, day, stop] = await Promise.all(
    ["route", "direction", "day", "stop"].map((name) => chooser(name).inputValue()),
  );
  const isChosen = (row) =>
    row.route_id === route && row.direction_id === direction && dayOf(row) === day;
  const timeOf = (row) => row.actual_arrival_time ?? row.actual_departure_time;
  const visits = table("stop_visits").filter((row) => isChosen(row) && timeOf(row) !== null);
  const line = (row, time) => [row.trip_id_performed, row.stop_id, Math.floor(time / 1000)].join();
  assertSameRows(
    (await page.download("time-distance")).map((row) =>
      line(row, Date.parse(row.actual_arrival_time || row.actual_departure_time)),
    ),
    visits.map((row) => line(row, timeOf(row))),
  );
  const drawn = await page.locator("#time-distance g.trip title").allTextContents();
  const trips = groups(visits, (row) => row.trip_id_performed);
  const names = trips.map(([row]) => `Vehicle ${row.vehicle_id}, trip ${row.trip_id_performed}`);
  assert.ok(drawn.length > trips.length / 2 && drawn.every((name) => names.includes(name)));

  // A vehicle that came before midnight and left after it is on neither day's chart of headways.
  const departures = new Set(visits.map((row) => line(row, row.actual_departure_time)));
  const headways = table("headways").filter(
    (row) => isChosen(row) && row.stop_id === stop && departures.has(line(row, row.timestamp)),
  );
  const kinds = (bars) => bars.map((bar) => bar.getAttribute("class"));
  assertSameRows(
    await page.locator("#stop-headways rect").evaluateAll(kinds),
    headways.map((row) => row.spacing ?? "regular"),
  );
}

async function checkQuality(page, table) {
  const positions = table("positions");
  const count = (rows, column, value) => sum(rows, (row) => row[column] === value);
  const [routes, steps] = [await page.download("matches-by-route"), await page.download("reports")];
  const shares = await page.figures("#quality");
  for (const outcome of ["matched", "off-route", "unknown-trip", "no-trip"]) {
    const [column, expected] = [outcome.replace("-", "_"), count(positions, "match", outcome)];
    assert.deepEqual([total(routes, column), total(steps, column)], [expected, expected]);
    const share = ((100 * expected) / positions.length).toFixed(1);
    assert.equal(shares[outcome.replace("-", " ")], `${share}%`);
  }
  const alarms = ["silent", "stuck", "off-route", "bunched"].map(
    (kind) => `${count(table("events"), "kind", kind)} ${kind.replace("-", " ")}`,
  );
  await page.shows("#alarms .note", `In all: ${alarms.join(", ")}.`);
  const [skipped, missing] = ["Skipped", "Missing"].map((it) =>
    count(table("stop_visits"), "schedule_relationship", it),
  );
  const stops = skipped + missing > 0 ? await page.download("unseen-stops") : [];
  assert.deepEqual([total(stops, "skipped"), total(stops, "missing")], [skipped, missing]);
}

/** Functions that give a row's local day and hour. */
export function clockIn(timeZone) {
  const { format } = new Intl.DateTimeFormat("sv", {
    dateStyle: "short",
    timeStyle: "short",
    timeZone,
  });
  return {
    dayOf: (row) => format(row.timestamp).slice(0, 10),
    hourOf: (row) => format(row.timestamp).slice(11, 13),
  };
}

/** `table` gives the rows of the tables in `table.folder`, whose vehicles run in `timeZone`. */
export async function checkReport(suite, browser, table, timeZone) {
  const { dayOf, hourOf } = clockIn(timeZone);
  const page = await openReport(suite, browser, table.folder);
  await suite.test("it is accessible, and names its zone", async () => {
    await page.shows(".choice", new RegExp(`${timeZone}, where the vehicles run`));
    await page.assertAccessible();
  });
  await suite.test("the main figures", () => checkFigures(page, table));
  await suite.test("punctuality and headways", () => checkService(page, table, hourOf));
  await suite.test("speeds", () => checkSpeeds(page, table, hourOf));
  await suite.test("the time-distance chart", () => checkTrips(page, table, dayOf));
  await suite.test("data quality", () => checkQuality(page, table));

  await suite.test("it fits a phone, and is drawn again for paper", async (t) => {
    const phone = await openReport(t, browser, table.folder, { device: PHONE });
    const width = () => phone.evaluate(() => document.documentElement.scrollWidth);
    assert.equal(await width(), PHONE.viewport.width);
    await phone.evaluate(() => dispatchEvent(new Event("beforeprint")));
    assert.match(await phone.getAttribute("#time-distance .chart", "viewBox"), /^0 0 700 /);
    const routes = groups(table("punctuality"), (row) => row.route_id);
    assert.equal(await phone.locator("#on-time-by-route tbody tr").count(), routes.length);
  });
}
