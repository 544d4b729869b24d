// Headless Chromium, from CHROMIUM or PATH, and ways to read the map's page.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

import { PATIENCE_MILLIS, until } from "./wait.js";

export const DESKTOP = { viewport: { width: 1440, height: 900 } };
export const PHONE = { viewport: { width: 390, height: 780 }, isMobile: true, hasTouch: true };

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
  return browser;
}

export async function openMap(browser, url, device = DESKTOP) {
  const page = await browser.newPage({ locale: "en-US", timezoneId: "America/Denver", ...device });
  page.setDefaultTimeout(PATIENCE_MILLIS);
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("request", (request) => {
    if (new URL(request.url()).hostname !== "127.0.0.1") faults.push(`asked for ${request.url()}`);
  });
  await page.goto(url);

  /** Runs `read` in the page, on the exports of its main module. */
  const inspect = async (read, argument) =>
    (await page.evaluateHandle(() => import("./js/main.js"))).evaluate(read, argument);

  return Object.assign(page, {
    inspect,
    assertFaultless: () => assert.deepEqual(faults, []),
    shows: (selector, pattern) =>
      until(`${selector} shows ${pattern}`, async () => {
        const element = page.locator(selector);
        return (await element.isVisible()) && pattern.test(await element.textContent());
      }),

    /** Waits until nothing moves, and returns the shown vehicles with their places on the screen. */
    async vehicles() {
      const read = ({ fleet, map }) =>
        performance.now() > fleet.glidesUntil &&
        fleet.shown().map(({ report }) => ({
          ...report,
          ...map.latLngToContainerPoint([report.location.lat, report.location.lon]),
        }));
      await until(
        "the map is still",
        async () => !(await page.$(".leaflet-zoom-anim, .leaflet-pan-anim")),
      );
      return until("the vehicles have arrived", () => inspect(read));
    },

    /** The colour that a canvas has at a place on the screen, as `#rrggbb`, or null for none. */
    colorAt: (id, { x, y }) =>
      page.locator(`#${id}`).evaluate(
        (canvas, [x, y]) => {
          const box = canvas.getBoundingClientRect();
          const scale = canvas.width / box.width;
          const at = [(x - box.left) * scale, (y - box.top) * scale];
          const [red, green, blue, alpha] = canvas.getContext("2d").getImageData(...at, 1, 1).data;
          const hex = ((red << 16) | (green << 8) | blue).toString(16).padStart(6, "0");
          return alpha === 0 ? null : `#${hex}`;
        },
        [x, y],
      ),
  });
}
