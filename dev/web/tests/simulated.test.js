// The map on the simulator, whose timetable brings delays, bunching, a detour and a breakdown.

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { checkAll } from "./scenes/all.js";
import { startBrowser } from "./support/browser.js";
import { start, temporaryFolder } from "./support/processes.js";
import { enrichTables, startReplay } from "./support/replay.js";
import { truthOf } from "./support/truth.js";

const FLEET = { SIMULATE: "true", SIMULATE_VEHICLES: "48" };

/** A fixed hour, since at some times so small a fleet has no alarm or no bunching. */
const HOUR = { SIMULATE_SNAPSHOTS: "130", SIMULATE_UNTIL: "2026-12-02T15:15:00Z" };
const RULES = { BUNCHED_BELOW: "0.9" };

/** The simulator's timetable, which an embedded run leaves in its state. */
async function timetableFile(t) {
  const state = temporaryFolder();
  const run = start(t, ["rtd", "run"], { ...FLEET, SIMULATE_SNAPSHOTS: "1", STATE_DIR: state });
  assert.equal(await run.ended, 0, run.output);
  return join(
    state,
    readdirSync(state, { recursive: true }).find((file) => file.endsWith(".zip")),
  );
}

test("a simulated hour", async (t) => {
  const replay = await startReplay(t, { ...FLEET, ...RULES, ...HOUR });
  const table = await enrichTables(t, replay.archive, {
    ...RULES,
    GTFS_URL: await timetableFile(t),
  });
  await checkAll(t, await startBrowser(t), replay, truthOf(table, "America/Phoenix"));
});
