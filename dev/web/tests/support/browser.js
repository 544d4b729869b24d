// Headless Chromium, from CHROMIUM or PATH, and ways to read the map's page.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import axe from "axe-core";
import { chromium } from "playwright-core";

import { PATIENCE_MILLIS, until } from "./wait.js";

export const DESKTOP = { viewport: { width: 1440, height: 900 } };
export const PHONE = { viewport: { width: 390, height: 780 }, isMobile: true, hasTouch: true };

export const SIDEWAYS = { ...PHONE, viewport: { width: 667, height: 375 } };

export async function startBrowser(test) {
  const onPath = () => execFileSync("sh", ["-c", "command -v chromium"]).toString().trim();
  const browser = await chromium.launch({
    executablePath: process.env.CHROMIUM || onPath(),
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ],
  });
  test.after(() => browser.close());

  /** Opens a page that is closed when `t` ends, and fails `t` if it had a fault. */
  browser.open = async (t, url, device) => {
    const page = await openMap(browser, url, device);
    t.after(async () => (await page.context().close(), page.assertFaultless()));
    return page;
  };
  return browser;
}

/** With PAGE_FILES=apps/live/web, a change to the page is tried without building the binary. */
async function serveFromFolder(page, folder) {
  // A page that did not come from loopback needs leave to connect to it.
  await page.context().grantPermissions(["local-network-access"]);
  const fileOf = ({ pathname }) => join(folder, pathname === "/" ? "index.html" : pathname);
  return page.route(
    (url) => existsSync(fileOf(url)),
    (route) => route.fulfill({ path: fileOf(new URL(route.request().url())) }),
  );
}

async function openMap(browser, url, device = DESKTOP) {
  // Without sliding, a vehicle is painted where its report says.
  const habits = { locale: "en-US", timezoneId: "America/Denver", reducedMotion: "reduce" };
  const page = await browser.newPage({ ...habits, ...device });
  page.setDefaultTimeout(PATIENCE_MILLIS);
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on(
    "console",
    (line) => /Content Security Policy/.test(line.text()) && faults.push(line.text()),
  );
  page.on("request", (request) => {
    if (new URL(request.url()).hostname !== "127.0.0.1") faults.push(`asked for ${request.url()}`);
  });
  if (process.env.PAGE_FILES) await serveFromFolder(page, process.env.PAGE_FILES);
  await page.goto(url);

  /** Runs `read` in the page, on the exports of its main module. */
  const inspect = async (read, argument) =>
    (await page.evaluateHandle(() => import("./js/main.js"))).evaluate(read, argument);
  const isStill = async () => !(await page.$(".leaflet-zoom-anim, .leaflet-pan-anim"));

  return Object.assign(page, {
    inspect,
    assertFaultless: () => assert.deepEqual(faults, []),

    /** Waits until an element is visible with a text, or with one that matches. */
    async shows(selector, expected) {
      let text;
      const read = (all) => all.filter((it) => it.checkVisibility()).map((it) => it.textContent)[0];
      await until(`${selector} shows ${expected}`, async () => {
        text = await page.locator(selector).evaluateAll(read);
        return text !== undefined && (expected.test ? expected.test(text) : text === `${expected}`);
      }).catch((error) => assert.fail(`${error.message}, but it shows ${text} ${faults}`));
    },

    /** The texts of the parts of each element, once there are any. */
    rows: (selector, parts) =>
      until(`${selector} shows`, async () => {
        const read = (all, parts) =>
          all.map((row) => [...row.querySelectorAll(parts)].map((part) => part.textContent));
        const rows = await page.locator(selector).evaluateAll(read, parts);
        return rows[0]?.length > 0 && rows;
      }),

    focused: () => page.evaluate(() => document.activeElement.id),
    paste: (hash) => page.evaluate((hash) => void (location.hash = hash), hash),

    async find(text) {
      await page.fill("#search", text);
      await page.keyboard.press("Enter");
    },

    async assertAccessible() {
      if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);
      const { violations } = await page.evaluate(() =>
        window.axe.run({ resultTypes: ["violations"] }),
      );
      const serious = violations.filter(({ impact }) => /serious|critical/.test(impact));
      assert.deepEqual(
        serious.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`)),
        [],
      );
    },

    /** Where the camera is, once it is still. */
    async camera() {
      await until("the map is still", isStill);
      return inspect(({ map }) => ({ ...map.getCenter(), zoom: map.getZoom() }));
    },

    /** Puts a place in a free part of the screen, and returns where that is. */
    async goTo(place, zoom) {
      await until("the map is still", isStill);
      const go = ({ map, scene }, [place, zoom]) => {
        scene.choose({});
        map.setView(place, zoom, { animate: false });
        return map.latLngToContainerPoint(place);
      };
      const point = await inspect(go, [place, zoom]);
      // Until the next frame, each canvas shows the last view, stretched.
      await page.evaluate(() => new Promise((resolve) => requestAnimationFrame(resolve)));
      return point;
    },

    /** Waits until nothing moves, and returns the shown vehicles with their places on the screen. */
    async vehicles() {
      const read = ({ scene, map }) =>
        performance.now() > scene.fleet.glidesUntil &&
        scene.vehicles.map(({ report }) => ({
          ...report,
          ...map.latLngToContainerPoint([report.lat, report.lon]),
        }));
      await until("the map is still", isStill);
      return until("the vehicles have arrived", () => inspect(read));
    },

    /** Waits until a canvas has exactly this colour within `reach` pixels of a place. */
    paints: (id, color, place, reach = 0) =>
      until(`${id} has ${color} at ${place.x}, ${place.y}`, async () =>
        (await page.colorsAt(id, place, reach)).includes(color),
      ),

    /** The colours that a canvas has around a place on the screen, as `#rrggbb`. */
    colorsAt: (id, { x, y }, reach = 0) =>
      page.locator(`#${id}`).evaluate(
        (canvas, [x, y, reach]) => {
          const box = canvas.getBoundingClientRect();
          const scale = canvas.width / box.width;
          const area = [x - box.left - reach, y - box.top - reach, 2 * reach + 1, 2 * reach + 1];
          const { data } = canvas.getContext("2d").getImageData(...area.map((it) => it * scale));
          const colors = new Set();
          for (let at = 0; at < data.length; at += 4) {
            const [red, green, blue, alpha] = data.subarray(at, at + 4);
            const hex = ((red << 16) | (green << 8) | blue).toString(16).padStart(6, "0");
            if (alpha > 200) colors.add(`#${hex}`);
          }
          return [...colors];
        },
        [x, y, reach],
      ),

    /** The colour of the band with this label. With two scales, the vehicles' is the first. */
    legendColor: (label) =>
      page
        .locator("#legend-scales")
        .getByText(label, { exact: true })
        .first()
        .evaluate((band) => {
          const parts = getComputedStyle(band).borderTopColor.match(/\d+/g);
          return `#${parts.map((part) => (+part).toString(16).padStart(2, "0")).join("")}`;
        }),
  });
}
