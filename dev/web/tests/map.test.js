// The map in a real browser.

import assert from "node:assert/strict";
import { test } from "node:test";

import { PHONE, startBrowser } from "./support/browser.js";
import {
  feedsSettings,
  serve,
  startFeed,
  startGateway,
  startPipeline,
} from "./support/processes.js";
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
  const { open } = await startBrowser(suite);

  await suite.test("colour is speed, the arrow is heading, and unknown is hollow", async (t) => {
    const gateway = await startWithFleet(t);
    const page = await open(t, gateway.url);
    await page.shows("#vehicle-count", /^3$/);
    assert.ok(!(await page.isVisible("#simulated")));
    // 16 mph, 0 mph, and no second report.
    gateway.feed.show({ ...FLEET[0], lat: -33.87 + 1 / 512 }, FLEET[1]);
    await page.shows("#average-speed", /^8\.1$/);

    const [east, north, unknown] = await page.vehicles();
    await page.paints("markers", "#4fd8b0", east);
    await page.paints("markers", "#ff5470", north);
    await page.paints("markers", "#0c121b", unknown);
    const reaches = async ({ x, y }, dx, dy) =>
      (await page.colorsAt("markers", { x: x + dx, y: y + dy })).length > 0;
    assert.deepEqual([await reaches(east, 9, 0), await reaches(east, 0, -9)], [true, false]);
    assert.deepEqual([await reaches(north, 9, 0), await reaches(north, 0, -9)], [false, true]);
  });

  await suite.test("with no timetable and no archive, nothing that needs one shows", async (t) => {
    const gateway = await startWithFleet(t);
    const page = await open(t, `${gateway.url}#color=delay&layers=stops,segments&at=1&stop=1`);
    await page.shows("#vehicle-count", 3);
    await page.selectOption("#route", "F1");
    await page.click("#open-layers");
    const layers = await page.locator("#layers label:visible").allInnerTexts();
    assert.deepEqual(layers, ["Vehicles", "Alarms", "Cell speeds", "Recent paths", "Overlays"]);
    await page.click("#open-slowest");
    await page.shows("#slowest-cells", /enough samples/);
    assert.ok(!(await page.isVisible("#slowest-segments")));
    await page.find("ferry");
    await page.shows("#details-name", "Ferry");
    const text = await page.innerText("body");
    assert.doesNotMatch(text, /delay|late|Punctuality|Next stops|Past|last hour/);
    await page.assertAccessible();
  });

  await suite.test("UNITS=metric changes every speed, the legend and the scale", async (t) => {
    const gateway = await startWithFleet(t, { UNITS: "metric" });
    const page = await open(t, gateway.url);
    await page.shows("#vehicle-count", 3);
    // 217 m in 30 s
    gateway.feed.show({ ...FLEET[1], lat: -33.85 + 1 / 512 });
    await page.shows("#totals", /km\/h average\s*26\.1/);
    await page.find("ferry");
    await page.shows("#details-pace", /26 km\/h/);
    await page.shows("#details-chart", /km\/h/);
    const ferry = (await page.vehicles()).find(({ id }) => id === "b");
    await page.paints("markers", await page.legendColor("24–40"), ferry);
    await page.shows(".leaflet-control-scale", /^\d+ k?m$/);
    assert.doesNotMatch(await page.innerText("body"), /mph/);
  });

  await suite.test("the feed chooser keeps feeds with the same ids apart", async (t) => {
    const [north, south] = [await startFeed(t), await startFeed(t)];
    north.show({ id: "b", label: "Tram", route: "F1", lat: 52.4, lon: 16.9 });
    south.show(...FLEET);
    const gateway = await startGateway(
      t,
      ["rtd", "run"],
      feedsSettings({ north: { url: north.url }, south: { url: south.url } }),
    );
    const page = await open(t, `${gateway.url}#feed=north&vehicle=b`);
    await page.shows("#details-name", "Tram");
    await page.shows("#vehicle-count", 1);
    await page.selectOption("#feed", "south");
    await page.shows("#vehicle-count", 3);
    await until("the camera is in Sydney", async () => (await page.camera()).lat < -33);
    await page.find("b");
    await page.shows("#details-name", "Ferry");
    await page.assertAccessible();
  });

  await suite.test("text from the feed and from clients stays text", async (t) => {
    const gateway = await startWithFleet(t);
    const page = await open(t, gateway.url);
    await page.shows("#vehicle-count", /^3$/);
    const [vehicle] = await page.vehicles();
    await page.mouse.move(vehicle.x, vehicle.y);
    await page.shows(".leaflet-tooltip", /<b>7/);
    await page.fill("#search", "<B>7");
    await page.click("#results li:last-child");
    assert.equal(await page.textContent("#details-name"), MARKUP);
    assert.equal(await page.locator("#injected").count(), 0);

    await gateway.connect({ agent: MARKUP });
    await page.goto(`${gateway.url}status.html`);
    await page.shows("#sessions", /<b>7/);
    await page.shows("#channels", /rtd\/route\/<img/);
    assert.equal(await page.locator("#injected").count(), 0);
  });

  await suite.test("a read-only gateway still gives a link to the view", async (t) => {
    const gateway = await startWithFleet(t, { LIVE_READ_ONLY: "true" });
    const page = await open(t, gateway.url);
    await page.shows("#vehicle-count", /^3$/);
    await page.selectOption("#route", "F1");
    await page.click("#open-together");
    await page.shows("#access-state", /read-only/);
    assert.equal(
      await page.locator("#session-start, #token, #product-save").filter({ visible: true }).count(),
      0,
    );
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
