// The map on real recordings, whose folder SHARED_DATA names.

import { join } from "node:path";
import { test } from "node:test";

import { checkAll } from "./scenes/all.js";
import { startBrowser } from "./support/browser.js";
import { feedsSettings } from "./support/processes.js";
import { enrichTables, startReplay } from "./support/replay.js";
import { truthOf } from "./support/truth.js";

function scheduled(name) {
  const folder = join(process.env.SHARED_DATA, "scheduled", name);
  return { url: join(folder, "positions"), gtfs_url: join(folder, "gtfs.zip") };
}

test("Washington's buses, beside Kingston's", async (t) => {
  const [wmata, kingston] = ["wmata", "kingston"].map(scheduled);
  const replay = await startReplay(t, feedsSettings({ kingston, wmata }), "wmata");
  const table = await enrichTables(t, wmata.url, { GTFS_URL: wmata.gtfs_url });
  await checkAll(t, await startBrowser(t), replay, truthOf(table, "America/New_York"));
});
