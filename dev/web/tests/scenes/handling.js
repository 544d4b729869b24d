// Searching, the keyboard, the address, the token and small screens, on a replay that has ended.

import assert from "node:assert/strict";

import { PHONE, SIDEWAYS } from "../support/browser.js";
import { until } from "../support/wait.js";

/** The share of the screen's height and width that is free around a place. */
function freeAround(page, place) {
  return page.evaluate(({ x, y }) => {
    const isFree = (x, y) => document.elementFromPoint(x, y)?.closest("#map");
    const along = (size, isFreeAt) => [...Array(size).keys()].filter(isFreeAt).length / size;
    return {
      height: along(innerHeight, (y) => isFree(x, y)),
      width: along(innerWidth, (x) => isFree(x, y)),
      isFree: Boolean(isFree(x, y)),
    };
  }, place);
}

export async function checkHandling(suite, { open, replay, route }) {
  await suite.test("search follows the route filter, and works by keyboard", async (t) => {
    const page = await open(t, replay.url);
    await page.shows("#vehicle-count", /^[1-9]/);
    const stranger = (await page.vehicles()).find(({ routeId }) => routeId && routeId !== route);
    await page.selectOption("#route", route);
    const mine = await page.vehicles();
    await page.find(stranger.tripId);
    await page.shows("#no-results", /^Nothing matches on route/);
    assert.ok(!(await page.isVisible("#details")));

    await page.fill("#search", mine[0].id[0]);
    await page.assertAccessible();
    const titles = await page.locator("#results span").allTextContents();
    const wanted = titles.findLastIndex((title) =>
      mine.some(({ id, label }) => title === (label || id)),
    );
    assert.ok(wanted > 0, `${titles}`);
    await page.keyboard.press("ArrowUp");
    await page.shows('#results [aria-selected="true"] span', titles.at(-1));
    for (let presses = 0; presses <= wanted; presses++) await page.keyboard.press("ArrowDown");
    await page.keyboard.press("Enter");
    await page.shows("#details-name", titles[wanted]);
    assert.equal(await page.focused(), "details-name");
    assert.equal(await page.inputValue("#route"), route);
    await page.keyboard.press("Escape");
    assert.equal(await page.focused(), "search");
    assert.ok(!(await page.isVisible("#details")));
  });

  await suite.test("the address keeps the view through a reload", async (t) => {
    const page = await open(t, replay.url);
    await page.selectOption("#route", route);
    await page.click("#open-layers");
    await page.check("[name=color][value=delay]");
    await page.uncheck("[name=stops]");
    const [{ id, label }] = await page.vehicles();
    await page.find(id);
    const before = await page.camera();
    await until("the address has the vehicle", () => page.url().includes("vehicle="));

    await page.reload();
    await page.shows("#details-name", label || id);
    await page.shows("#legend-scales", /minutes late/);
    assert.equal(await page.inputValue("#route"), route);
    assert.ok(!(await page.isChecked("[name=stops]")));
    const after = await page.camera();
    assert.equal(after.zoom, before.zoom);
    assert.ok(Math.hypot(after.lat - before.lat, after.lng - before.lng) < 0.001);

    await page.paste(
      `${new URL(replay.url).hash.slice(1)}&bounds=1,x,3&at=never&layers=,-&vehicle=%`,
    );
    await page.shows("#route option:checked, #route", /^All routes/);
    await page.locator("#details").waitFor({ state: "hidden" });
  });

  await suite.test("a pasted token counts, a wrong one is named, a good one is kept", async (t) => {
    const page = await open(t, replay.url);
    await page.click("#open-together");
    await page.shows("#access-state", /need a token/);
    await page.fill("#token", "not the right token é");
    await page.keyboard.press("Enter");
    await page.shows("#notice", /token is wrong. You can look/);
    await page.shows("#vehicle-count", /^[1-9]/);
    await page.assertAccessible();

    await page.paste(`token=${replay.token}`);
    await page.shows("#session-start", /Start/);
    assert.doesNotMatch(page.url(), /token/);
    assert.ok(!(await page.isVisible("#notice")));
    await page.paste("token=another-wrong-token");
    await page.shows("#notice", /The last one is kept/);
    await page.reload();
    await page.click("#open-together");
    await page.shows("#session-start", /Start/);
  });

  for (const [name, device] of Object.entries({ upright: PHONE, "on its side": SIDEWAYS })) {
    await suite.test(`on a phone ${name}, a card leaves the map in sight`, async (t) => {
      const page = await open(t, replay.url, device);
      await page.shows("#vehicle-count", /^[1-9]/);
      await page.assertAccessible();
      await page.selectOption("#route", route);
      await page.shows("#route-punctuality", /%/);
      await page.assertAccessible();
      await page.tap("#route-close");

      const [{ id }] = await page.vehicles();
      await page.find(id);
      await page.shows("#details-chart svg", /mph/);
      const free = await freeAround(
        page,
        (await page.vehicles()).find((it) => it.id === id),
      );
      assert.ok(free.isFree && free.height > 0.28 && free.width > 0.45, JSON.stringify(free));
      await page.assertAccessible();
    });
  }
}
