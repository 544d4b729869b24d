// The report on a real recording, whose folder CAPTURES names.

import { join } from "node:path";
import { test } from "node:test";

import { checkReport } from "./report-checks.js";
import { startBrowser } from "./support/browser.js";
import { enrichTables } from "./support/replay.js";

test("five hours of Washington's buses", async (t) => {
  const folder = join(process.env.CAPTURES, "scheduled/wmata");
  const timetable = { GTFS_URL: join(folder, "gtfs.zip") };
  const table = await enrichTables(t, join(folder, "positions"), timetable);
  await checkReport(t, await startBrowser(t), table, "America/New_York");
});
