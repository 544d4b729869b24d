// The map on real recordings, whose folder CAPTURES names.

import assert from "node:assert/strict";
import { copyFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { checkAll } from "./scenes/all.js";
import { startBrowser } from "./support/browser.js";
import { feedsSettings, temporaryFolder } from "./support/processes.js";
import { enrichTables, startReplay } from "./support/replay.js";
import { truthOf } from "./support/truth.js";

/** A folder with the first snapshots of a recording. */
function beginningOf(recording, snapshots) {
  const [whole, part] = [join(process.env.CAPTURES, recording), temporaryFolder()];
  for (const file of readdirSync(whole).sort().slice(0, snapshots))
    copyFileSync(join(whole, file), join(part, file));
  return part;
}

/** A feed that has a timetable. */
function scheduled(name, snapshots) {
  const url = beginningOf(`scheduled/${name}/positions`, snapshots);
  return { url, gtfs_url: join(process.env.CAPTURES, "scheduled", name, "gtfs.zip") };
}

test("captures", async (suite) => {
  const browser = await startBrowser(suite);

  await suite.test("two hours of Washington's buses, beside Kingston's", async (t) => {
    const [wmata, kingston] = [scheduled("wmata", 240), scheduled("kingston", 5)];
    const replay = await startReplay(t, feedsSettings({ kingston, wmata }), "wmata");

    await t.test("the other feed has its own vehicles and clock", async (t) => {
      const other = truthOf(
        await enrichTables(t, kingston.url, { GTFS_URL: kingston.gtfs_url }),
        "America/Toronto",
      );
      const page = await browser.open(t, replay.url);
      await page.selectOption("#feed", "kingston");
      await page.shows("#vehicle-count", other.vehicles.length);
      await page.shows("#health", new RegExp(`Jan 15, 2026, ${other.time(other.clock)}`));
    });

    const table = await enrichTables(t, wmata.url, { GTFS_URL: wmata.gtfs_url });
    await checkAll(t, browser, replay, truthOf(table, "America/New_York"));
  });

  // The topics of KAFKA_SETTINGS hold one replay.
  if (process.env.KAFKA_SETTINGS) return;
  await suite.test("38 minutes of Boston at full speed, with no timetable", async (t) => {
    const boston = beginningOf("gtfs-rt/mbta/sequence-30s", 76);
    const replay = await startReplay(t, { FEED_URL: boston });
    const { vehicles, table } = truthOf(await enrichTables(t, boston));
    const page = await browser.open(t, replay.url);
    await page.shows("#health", /Replay ended\s+at Nov 21, 2022/);
    const seen = new Set(table("positions").map(({ id }) => id));
    assert.ok(vehicles.length < seen.size - 50, "many have left");
    await page.shows("#vehicle-count", vehicles.length);
    const { lat, lng, zoom } = await page.camera();
    assert.ok(zoom > 7 && Math.hypot(lat - 42.36, lng + 71.06) < 0.5);

    // A train has the same label as the bus.
    await page.fill("#search", "1402");
    assert.ok((await page.locator("#results span", { hasText: /^1402$/ }).count()) > 1);
    await page.selectOption("#route", "450");
    await page.find("1402");
    await page.shows("#details-facts", /Route450.*y1402/);
    await page.shows("#details-chart svg", /mph/);
  });
});
