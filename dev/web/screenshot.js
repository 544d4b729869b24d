// Takes the pictures of docs/live.md, in six minutes: BINARIES=<folder of rtd> node dev/web/screenshot.js

import { test } from "node:test";
import { fileURLToPath } from "node:url";

import { startBrowser } from "./tests/support/browser.js";
import { startGateway } from "./tests/support/processes.js";
import { startReplay } from "./tests/support/replay.js";
import { until } from "./tests/support/wait.js";

const REPORTS = 10;

function pictureFile(name) {
  return fileURLToPath(new URL(`../../docs/images/${name}.png`, import.meta.url));
}

test("the route that bunches most in a simulated hour and a half", async (t) => {
  const fleet = { SIMULATE: "true", SIMULATE_VEHICLES: "48", SIMULATE_SNAPSHOTS: "180" };
  const { url } = await startReplay(t, fleet);
  const get = async (path) => (await fetch(url + path)).json();
  const { routes } = await get("api/network");
  const answers = await Promise.all(routes.map(({ id }) => get(`api/route?minutes=90&id=${id}`)));
  const [{ id, directionId }] = answers
    .flatMap(({ id, directions }) => directions.map((direction) => ({ id, ...direction })))
    .sort((a, b) => b.headways.bunched - a.headways.bunched);

  const page = await (await startBrowser(t)).open(t, `${url}#color=delay`);
  await page.selectOption("#route", id);
  await page.selectOption("#route-direction", String(directionId));
  await page.click("#open-slowest");
  await page.shows("#slowest-segments", /mph/);
  await page.click("#fit");
  await page.vehicles();
  await page.screenshot({ path: pictureFile("live-route") });
});

test("the simulated fleet, five minutes after the start", async (t) => {
  const gateway = await startGateway(t, ["rtd", "run", "--simulate"]);
  for (let count = 1; count <= REPORTS; count++) {
    const isLonger = async () =>
      (await gateway.get("map/traces")).some(([, p]) => p.length >= count);
    await until(`trails have ${count} points`, isLonger);
  }
  const page = await (await startBrowser(t)).open(t, gateway.url);
  await page.shows("#average-speed", /\d/);
  const isGoodSubject = (it) =>
    it.milesPerHour > 18 && it.bearing && it.delaySeconds > 60 && it.x > 950;
  const subjects = (await page.vehicles()).filter(isGoodSubject);
  const answers = await Promise.all(subjects.map(({ id }) => gateway.get(`api/vehicle?id=${id}`)));
  const { x, y } = subjects[answers.findIndex(({ nextStops }) => nextStops.length > 6)];
  await page.mouse.click(x, y);
  await page.shows("#details-chart svg", /mph/);
  await page.shows("#details-stops", /min/);
  await page.screenshot({ path: pictureFile("live-map") });
});
