// The map in a real browser.

import assert from "node:assert/strict";
import { test } from "node:test";

import { PHONE, openMap, startBrowser } from "./support/browser.js";
import { serve, startGateway, startPipeline } from "./support/processes.js";
import { until } from "./support/wait.js";

const MARKUP = '<img src="x" id="injected"><b>7</b>';
const FLEET = [
  { id: "a", label: MARKUP, route: MARKUP, lat: -33.87, lon: 151.2, bearing: 90 },
  { id: "b", label: "Ferry", route: "F1", lat: -33.85, lon: 151.25, bearing: 0 },
  { id: "c", route: "F1", lat: -33.9, lon: 151.22 },
];

async function startWithFleet(t, settings) {
  const gateway = await startPipeline(t, settings);
  gateway.feed.show(...FLEET);
  return gateway;
}

test("map", async (suite) => {
  const browser = await startBrowser(suite);
  const open = async (t, url, device) => {
    const page = await openMap(browser, url, device);
    t.after(async () => (await page.close(), page.assertFaultless()));
    return page;
  };

  await suite.test("colour is speed, the arrow is heading, and unknown is hollow", async (t) => {
    const gateway = await startWithFleet(t);
    const page = await open(t, gateway.url);
    await page.shows("#vehicle-count", /^3$/);
    assert.ok(!(await page.isVisible("#simulated")));
    // 16 mph, 0 mph, and no second report.
    gateway.feed.show({ ...FLEET[0], lat: -33.87 + 1 / 512 }, FLEET[1]);
    await page.shows("#average-speed", /^8\.1$/);

    const [east, north, unknown] = await page.vehicles();
    const hasColor = (place, color) =>
      until(`${color} is painted`, async () => (await page.colorAt("markers", place)) === color);
    await hasColor(east, "#4fd8b0");
    await hasColor(north, "#ff5470");
    await hasColor(unknown, "#0c121b");
    const reaches = async ({ x, y }, dx, dy) =>
      !!(await page.colorAt("markers", { x: x + dx, y: y + dy }));
    assert.deepEqual([await reaches(east, 8, 0), await reaches(east, 0, -8)], [true, false]);
    assert.deepEqual([await reaches(north, 8, 0), await reaches(north, 0, -8)], [false, true]);

    const middle = ({ fleet, map }) =>
      [...fleet.cells.values()].slice(0, 1).map(({ corners }) => {
        const point = corners[0].multiplyBy(3).add(corners[3]).divideBy(4);
        return map.latLngToContainerPoint(map.unproject(point, 0));
      })[0];
    const cell = await until("a cell arrives", () => page.inspect(middle));
    await until("the cell is painted", () => page.colorAt("ground", cell));
  });

  await suite.test("text from the feed and from clients stays text", async (t) => {
    const gateway = await startWithFleet(t);
    const page = await open(t, gateway.url);
    await page.shows("#vehicle-count", /^3$/);
    const [vehicle] = await page.vehicles();
    await page.mouse.move(vehicle.x, vehicle.y);
    await page.shows(".leaflet-tooltip", /<b>7/);
    await page.fill("#search", "<B>7");
    await page.click("#results li:last-child button");
    assert.equal(await page.textContent("#details-name"), MARKUP);
    assert.equal(await page.locator("#injected").count(), 0);

    await gateway.connect({ agent: MARKUP });
    await page.goto(`${gateway.url}status.html`);
    await page.shows("#sessions", /<b>7/);
    await page.shows("#channels", /rtd\/route\/<img/);
    assert.equal(await page.locator("#injected").count(), 0);
  });

  await suite.test(
    "a follower on a phone gets the camera and filter, across a restart",
    async (t) => {
      const gateway = await startWithFleet(t);
      const leader = await open(t, gateway.url);
      await leader.shows("#vehicle-count", /^3$/);
      await leader.selectOption("#route", "F1");
      await leader.click("#share");
      await leader.shows("#sharing-state", /Anyone with this link/);
      const follower = await open(t, await leader.inputValue("#sharing-link"), PHONE);
      await follower.shows("#vehicle-count", /^2$/);

      const lead = async (place) => {
        await leader.vehicles();
        await leader.inspect(
          ({ map }, place) => void map.setView(place, 14, { animate: false }),
          place,
        );
        const isThere = ({ map }, place) => map.getZoom() > 11 && map.getBounds().contains(place);
        await until("the follower is there", () => follower.inspect(isThere, place));
      };
      await lead([-37.8, 145]);

      await gateway.kill();
      await leader.shows("#health", /Reconnecting/);
      const restarted = await startPipeline(t, { LIVE_LISTEN: gateway.port });
      restarted.feed.show(FLEET[1]);
      await leader.shows("#vehicle-count", /^1$/);
      await lead([-27.5, 153]);

      await leader.click("#share");
      await follower.shows("#sharing-state", /not being shared/);
    },
  );

  await suite.test("a read-only gateway still gives a link to the view", async (t) => {
    const gateway = await startWithFleet(t, { LIVE_READ_ONLY: "true" });
    const page = await open(t, gateway.url);
    await page.shows("#vehicle-count", /^3$/);
    await page.selectOption("#route", "F1");
    await page.click("#share");
    await page.shows("#sharing-state", /read-only/);
    const other = await open(t, await page.inputValue("#sharing-link"));
    await other.shows("#vehicle-count", /^2$/);
  });

  await suite.test("tiles come from the setting, and the map works when they fail", async (t) => {
    let isUp = false;
    const tiles = await serve(t, (_, response) => {
      response.writeHead(isUp ? 200 : 503, { "content-type": "image/svg+xml" });
      response.end(isUp ? '<svg xmlns="http://www.w3.org/2000/svg"/>' : "");
    });
    const settings = { LIVE_BASEMAP: `${tiles}{z}/{x}/{y}`, LIVE_BASEMAP_CREDIT: MARKUP };
    const page = await open(t, (await startWithFleet(t, settings)).url);
    await page.shows(".leaflet-control-attribution", /Base map unavailable/);
    await page.shows("#vehicle-count", /^3$/);
    isUp = true;
    await page.reload();
    await page.shows(".leaflet-control-attribution", /<b>7/);
  });

  await suite.test("a failing feed shows", async (t) => {
    const gateway = await startWithFleet(t);
    const page = await open(t, gateway.url);
    await page.shows("#vehicle-count", /^3$/);
    gateway.feed.serve("<html>Maintenance</html>");
    await page.shows("#problems", /^feed: /);
    await page.shows("#health", /Degraded/);
  });

  await suite.test("3,000 simulated vehicles are marked as such and fit a phone", async (t) => {
    const gateway = await startGateway(t, ["rtd", "run", "--simulate"], {
      SIMULATE_VEHICLES: "3000",
    });
    const page = await open(t, gateway.url, PHONE);
    await page.shows("#vehicle-count", /^(2,9\d\d|3,000)$/);
    await page.shows("#simulated", /Simulated/);
    const vehicles = await page.vehicles();
    const controls = await page.locator("#controls").boundingBox();
    const isClear = ({ x, y }) => x > 0 && x < 390 && y > controls.y + controls.height && y < 700;
    assert.ok(vehicles.filter(isClear).length > vehicles.length * 0.99);
    const { x, y } = vehicles.find(isClear);
    await page.touchscreen.tap(x, y);
    await page.shows("#details-name", /^Simulated \d+$/);
  });
});
