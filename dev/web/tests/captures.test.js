// The map on a real recording: Boston's MBTA, whose folder MBTA_SEQUENCE names.

import assert from "node:assert/strict";
import { test } from "node:test";

import { DESKTOP, openMap, startBrowser } from "./support/browser.js";
import { startGateway } from "./support/processes.js";
import { until } from "./support/wait.js";

test("a replay moves, a route can be filtered, and a vehicle opens with its trail", async (t) => {
  const browser = await startBrowser(t);
  const settings = { FEED_URL: process.env.MBTA_SEQUENCE, POLL_INTERVAL: "2500ms" };
  const gateway = await startGateway(t, ["rtd", "run"], settings);
  // Without sliding, a vehicle is painted where its report says.
  const page = await openMap(browser, gateway.url, { ...DESKTOP, reducedMotion: "reduce" });
  await page.shows("#vehicle-count", /^[3-9]\d\d$/);
  await page.shows("#health", /Replay of Nov 21, 2022/);
  assert.ok(
    await page.inspect(({ map }) => map.getZoom() > 7 && map.getBounds().contains([42.36, -71.06])),
  );

  const before = new Map((await page.vehicles()).map((vehicle) => [vehicle.id, vehicle]));
  await until("100 vehicles are painted at a new place", async () => {
    const distance = ({ id, x, y }) => Math.hypot(x - before.get(id)?.x, y - before.get(id)?.y);
    const moved = (await page.vehicles()).filter((v) => distance(v) >= 2 && v.x > 0 && v.y > 0);
    return moved.length >= 100 && page.colorAt("markers", moved[0]);
  });

  await page.selectOption("#route", "Red");
  const trains = await page.vehicles();
  assert.ok(trains.length > 3 && trains.length < 40, `${trains.length} trains`);
  assert.ok(trains.every(({ routeId }) => routeId === "Red"));
  await page.shows("#route-count", /^1$/);

  await until("a train opens", async () => {
    const { x, y } = (await page.vehicles()).find(({ milesPerHour }) => milesPerHour > 5);
    await page.mouse.click(x, y);
    return page.isVisible("#details");
  });
  await page.shows("#details-facts", /RouteRed/);
  await until("its trail shows", () => page.inspect(({ fleet }) => fleet.selectedTrail.length > 1));
  page.assertFaultless();
});
