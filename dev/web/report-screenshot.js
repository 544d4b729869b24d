// Takes docs/images/report.png: BINARIES=<folder of rtd> node dev/web/report-screenshot.js

import assert from "node:assert/strict";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

import { openReport } from "./tests/report-checks.js";
import { startBrowser } from "./tests/support/browser.js";
import { start, temporaryFolder } from "./tests/support/processes.js";

const PICTURE = fileURLToPath(new URL("../../docs/images/report.png", import.meta.url));

/** The page is long, so the picture has some of its parts side by side. */
const EXCERPT = `
  body { max-width: none; padding: 16px; }
  main { display: grid; grid-template-columns: 1fr 1fr; gap: 0 16px; }
  section { margin: 0; min-width: 0; }
  #on-time { grid-column: span 2; margin-bottom: 16px; }
  #headways, #quality, #on-time-by-stop, #on-time-by-day, #slowest-segments, #speeds .columns,
  #stop-headways, .reading,
  #on-time tr:nth-child(n + 5), .more, section > .note { display: none; }`;

test("three simulated hours", async (t) => {
  const archive = temporaryFolder();
  const fleet = { SIMULATE_VEHICLES: "100", SIMULATE_SNAPSHOTS: "360", NO_LIVE: "true" };
  const run = start(t, ["rtd", "run", "--simulate"], { ...fleet, ARCHIVE_DIR: archive });
  assert.equal(await run.ended, 0, run.output);
  const flags = ["--title", "Service report of a simulated fleet"];
  const page = await openReport(t, await startBrowser(t), archive, { flags });
  await page.addStyleTag({ content: EXCERPT });
  await page.evaluate(() => dispatchEvent(new Event("resize")));
  await page.screenshot({ path: PICTURE, fullPage: true });
});
