// Takes docs/images/live-map.png: BINARIES=<folder of rtd> node dev/web/screenshot.js

import { test } from "node:test";
import { fileURLToPath } from "node:url";

import { openMap, startBrowser } from "./tests/support/browser.js";
import { startGateway } from "./tests/support/processes.js";
import { until } from "./tests/support/wait.js";

const PICTURE = fileURLToPath(new URL("../../docs/images/live-map.png", import.meta.url));
const REPORTS = 10;

test("the simulated fleet, five minutes after the start", async (t) => {
  const gateway = await startGateway(t, ["rtd", "run", "--simulate"]);
  for (let count = 1; count <= REPORTS; count++) {
    const isLonger = async () =>
      (await gateway.get("map/traces")).some(([, p]) => p.length >= count);
    await until(`trails have ${count} points`, isLonger);
  }
  const page = await openMap(await startBrowser(t), gateway.url);
  await page.shows("#average-speed", /\d/);
  const { x, y } = (await page.vehicles()).find(
    (v) => v.milesPerHour > 18 && v.bearing && v.x > 1050,
  );
  await page.mouse.click(x, y);
  await page.waitForSelector("#details-chart i");
  await page.screenshot({ path: PICTURE });
});
