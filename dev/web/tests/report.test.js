// The report on the simulator: its numbers, its choices and its refusals.

import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { latLngToCell } from "h3-js";

import {
  checkFigures,
  checkReport,
  clockIn,
  isLeg,
  openReport,
  runReport,
  whole,
} from "./report-checks.js";
import { startBrowser } from "./support/browser.js";
import { start, temporaryFolder } from "./support/processes.js";
import { enrichTables } from "./support/replay.js";
import { groups, mph, placeOf } from "./support/truth.js";

/** With this, so small a fleet has alarms in the hour that is simulated. */
const RULES = { BUNCHED_BELOW: "0.9" };

/** Returns an archive of a little over an hour, and the timetable that the run left in its state. */
async function simulate(t) {
  const [state, archive] = [temporaryFolder(), temporaryFolder()];
  const fleet = { SIMULATE_VEHICLES: "24", SIMULATE_SNAPSHOTS: "130", NO_LIVE: "true" };
  const folders = { STATE_DIR: state, ARCHIVE_DIR: archive };
  const flags = ["--simulate", "--simulate-until=2026-12-02T15:15:00Z"];
  const run = start(t, ["rtd", "run", ...flags], { ...fleet, ...folders, ...RULES });
  assert.equal(await run.ended, 0, run.output);
  const zip = readdirSync(state, { recursive: true }).find((file) => file.endsWith(".zip"));
  return { archive, timetable: join(state, zip) };
}

/** A copy of a folder of CSV tables, with each file's lines changed. */
function edited(folder, edit) {
  const copy = temporaryFolder();
  for (const file of readdirSync(folder).filter((name) => name.endsWith(".csv"))) {
    const [header, ...lines] = readFileSync(join(folder, file), "utf8").trimEnd().split("\n");
    writeFileSync(join(copy, file), [header, ...edit(lines, header.split(","))].join("\n"));
  }
  return copy;
}

async function assertRefused(t, folder, flags, pattern) {
  const { code, output, file } = await runReport(t, folder, flags);
  assert.match(output, pattern);
  assert.ok(code !== 0 && !existsSync(file));
}

test("a simulated hour", async (suite) => {
  const { archive, timetable } = await simulate(suite);
  const table = await enrichTables(suite, archive, { ...RULES, GTFS_URL: timetable });
  const positions = table("positions");
  const browser = await startBrowser(suite);
  await checkReport(suite, browser, table, "America/Denver");

  await suite.test("only the chosen day, hour and route count, in the chosen zone", async (t) => {
    const { dayOf, hourOf } = clockIn("Asia/Tokyo");
    const [row] = groups(positions, hourOf).sort((a, b) => b.length - a.length)[0];
    const { route_id: id, route_name: name } = table("headways").at(-1);
    const [day, hour] = [dayOf(row), hourOf(row)];
    const flags = ["--time-zone", "Asia/Tokyo", "--from", day, "--to", day, "--hours", hour];
    const page = await openReport(t, browser, table.folder, { flags: [...flags, "--route", name] });
    const isChosen = (it) => (it.routeId ?? it.route_id) === id && hourOf(it) === hour;
    await checkFigures(page, (name) => table(name).filter(isChosen));
    await page.shows(
      ".choice",
      new RegExp(`Routes${name}.*Hours${hour}:00.*Asia/Tokyo, as chosen`),
    );
  });

  await suite.test("an archive of Parquet, in metric units", async (t) => {
    const page = await openReport(t, browser, archive, { settings: { UNITS: "metric" } });
    const speed = (mph(positions.filter(isLeg)) * 1.609344).toFixed(1);
    assert.equal((await page.figures("header"))["average speed"], `${speed} km/h`);
    assert.doesNotMatch(await page.innerText("body"), /\b(mph|mi|ft)\b/);
    assert.ok("km_per_hour" in (await page.download("segment-speeds"))[0]);
  });

  await suite.test("without a timetable it has cells, and says what is missing", async (t) => {
    const plain = await enrichTables(t, archive, {});
    const page = await openReport(t, browser, plain.folder);
    const legs = plain("positions").filter(isLeg);
    assert.deepEqual(await page.figures("header"), {
      "average speed": `${mph(legs).toFixed(1)} mph`,
      vehicles: "24",
      reports: whole(plain("positions").length),
    });
    const cellOf = (row) => latLngToCell(...placeOf(row), 9);
    const saved = new Map((await page.download("cell-speeds")).map((row) => [row.h3, row]));
    assert.equal(saved.size, groups(legs, cellOf).length);
    for (const rows of groups(legs, cellOf)) {
      assert.ok(Math.abs(saved.get(cellOf(rows[0])).miles_per_hour - mph(rows)) < 1e-4);
    }
    assert.equal((await page.download("reports"))[0].matched, "");
    await page.shows("#no-timetable", /on-time performance/);
    await page.assertAccessible();
  });

  await suite.test("an agency's text stays text, on the page and in a spreadsheet", async (t) => {
    const text = `=1+1</script><img src="x">, <!-- ü`;
    const cell = `"${text.replaceAll('"', '""')}"`;
    const rename = (lines, columns) =>
      lines.map((line) =>
        line
          .split(",")
          .map((it, at) => (columns[at].endsWith("_name") ? cell : it))
          .join(),
      );
    const page = await openReport(t, browser, edited(table.folder, rename));
    assert.ok((await page.textContent("#slowest-segments td")).startsWith(`1. ${text} → `));
    assert.equal(await page.locator("img").count(), 0);
    assert.equal((await page.download("on-time-by-stop"))[0].stop_name, `'${text}`);
  });

  await suite.test("feeds never merge", async (t) => {
    const twice = edited(table.folder, (lines, columns) => {
      const named = (name) => (line) => line.split(",").with(columns.indexOf("feed"), name).join();
      return [...lines.slice(0, 100).map(named("north")), ...lines.map(named("south"))];
    });
    await assertRefused(t, twice, [], /choose it with --feed.*feed "north".*feed "south"/s);
    await assertRefused(t, twice, ["--feed", "west"], /nothing to report.*feed "north"/s);
    await checkFigures(await openReport(t, browser, twice, { flags: ["--feed", "south"] }), table);
  });

  await suite.test("gaps and unknown trips are listed", async (t) => {
    const from = Math.ceil(positions[0].timestamp / 60_000 + 20) * 60_000;
    const faulty = edited(table.folder, (lines, columns) => {
      const minuteOf = (line) =>
        (Date.parse(line.split(",")[columns.indexOf("timestamp")]) - from) / 60_000;
      const kept = lines.filter((line) => !(minuteOf(line) >= 0 && minuteOf(line) < 12));
      const unknown = (line) =>
        line
          .split(",")
          .with(columns.indexOf("match"), "unknown-trip")
          .with(columns.indexOf("tripId"), "extra")
          .join();
      return columns.includes("match")
        ? [...kept.slice(0, 3).map(unknown), ...kept.slice(3)]
        : kept;
    });
    const page = await openReport(t, browser, faulty, { flags: ["--time-zone", "UTC"] });
    const start = new Date(from).toISOString().slice(0, 16).replace("T", " ");
    assert.deepEqual(await page.table("gaps"), [[start, "12 min"]]);
    const trips = await page.download("unknown-trips");
    assert.deepEqual(
      trips.map((it) => [it.trip_id, it.reports]),
      [["extra", "3"]],
    );
  });

  await suite.test("an empty choice is told what the folder holds", async (t) => {
    const day = clockIn("America/Denver").dayOf(positions[0]);
    const holds = new RegExp(`holds:.*from \\w+ ${day} .*America/Denver.*with routes \\w`, "s");
    for (const flags of [
      ["--to", "2020-01-01"],
      ["--route", "none"],
      ["--chart-day", "2020-01-01"],
    ]) {
      await assertRefused(t, archive, flags, holds);
    }
    await assertRefused(t, temporaryFolder(), [], /holds no positions/);
    await assertRefused(t, archive, ["--from", "2020-01-02", "--to", "2020-01-01"], /is after/);
  });
});
