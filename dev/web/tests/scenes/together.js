// Shared sessions, overlays and products, on a replay that has ended.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { PHONE } from "../support/browser.js";
import { startCable } from "../support/cable.js";
import { until } from "../support/wait.js";

const MARKUP = '<img src="x" id="injected"><b>Détour</b>';

async function download(page, selector) {
  const [file] = await Promise.all([page.waitForEvent("download"), page.click(selector)]);
  return JSON.parse(readFileSync(await file.path(), "utf8"));
}

async function finishSketch(page, note) {
  await page.fill("#sketch-note", note);
  await page.keyboard.press("Enter");
  await page.shows("#overlay-list", new RegExp(note));
}

function hasNotes(page, ...notes) {
  return until(`the map has the notes ${notes}`, async () => {
    const shown = await page.locator(".leaflet-tooltip.note").allTextContents();
    return `${shown.sort()}` === `${notes.sort()}`;
  });
}

/** Moves the leader's camera far off, and waits until the follower's is there. */
async function lead(leader, follower, place) {
  await leader.goTo(place, 14);
  await isAt(follower, place);
}

function isAt(page, place) {
  const isThere = ({ map }, place) => map.getZoom() > 11 && map.getBounds().contains(place);
  return until(`the camera is at ${place}`, () => page.inspect(isThere, place));
}

export async function checkTogether(suite, { open, replay, route }) {
  const openAsWriter = async (t, url, device) => {
    const page = await open(
      t,
      `${url}${url.includes("#") ? "&" : "#"}token=${replay.token}`,
      device,
    );
    await page.shows("#health", /Replay ended/);
    await page.click("#open-together");
    return page;
  };
  const cable = await startCable(suite, replay);
  const leader = await openAsWriter(suite, cable.url + new URL(replay.url).hash);
  let link, follower;

  await suite.test("a double click starts one session, and a follower gets its view", async () => {
    await leader.click("#together-close");
    await leader.selectOption("#route", route);
    await leader.dblclick("#open-together");
    await leader.dblclick("#session-start");
    await leader.shows("#sharing-state", /You lead a session. Nobody else/);
    await leader.fill("#display-name", MARKUP.slice(-14));
    await leader.keyboard.press("Enter");
    const { hash } = new URL(await leader.inputValue("#sharing-link"));
    assert.doesNotMatch(hash, /token/);
    link = new URL(hash, replay.url).href;

    follower = await open(suite, link, PHONE);
    await follower.shows("#sharing-state", /You are following/);
    await until("the filter follows", async () => (await follower.inputValue("#route")) === route);
    await follower.tap("#open-together");
    await follower.shows("#members", /<b>Détour<\/b>leads/);
    await leader.shows("#members", /Guest/);
    await leader.shows("#sharing-state", /1 other is here/);
    await lead(leader, follower, [-37.8, 145]);
  });

  await suite.test("a follower who strays stays away until they ask to follow again", async () => {
    await follower.focus("#map");
    await follower.keyboard.press("ArrowLeft");
    await follower.shows("#sharing-state", /left the leader's view/);
    await follower.assertAccessible();
    await leader.goTo([-27.5, 153], 14);
    await until("the leader has sent it", () => leader.url().includes("bounds=-27"));
    assert.ok((await follower.camera()).lat < -37);
    await follower.tap("#catch-up");
    await isAt(follower, [-27.5, 153]);
  });

  await suite.test(
    "overlays are drawn by mouse, keyboard and touch, and all see them",
    async (t) => {
      await leader.click("#draw-Polygon");
      for (const [x, y] of [
        [500, 300],
        [700, 300],
        [600, 500],
      ])
        await leader.mouse.click(x, y);
      await leader.shows("#sketch-state", "3 points.");
      await leader.assertAccessible();
      await finishSketch(leader, MARKUP);

      await leader.press("#draw-LineString", "Enter");
      await leader.keyboard.press("Enter");
      await leader.keyboard.press("ArrowDown");
      await leader.camera();
      await leader.keyboard.press("Enter");
      await finishSketch(leader, "By keyboard");

      const writer = await openAsWriter(t, link, PHONE);
      await writer.tap("#draw-Point");
      await writer.touchscreen.tap(120, 330);
      await finishSketch(writer, "By touch");
      for (const page of [leader, follower, writer]) {
        await hasNotes(page, MARKUP, "By keyboard", "By touch");
        assert.equal(await page.locator("#injected").count(), 0);
      }
      await leader.assertAccessible();

      await leader.click('[aria-label="Edit By touch"]');
      await finishSketch(leader, "Stop closed");
      await hasNotes(writer, MARKUP, "By keyboard", "Stop closed");
    },
  );

  await suite.test("without the token, a follower changes nothing for the others", async () => {
    assert.equal(await follower.locator('#overlay-list [aria-label^="Remove"]').count(), 0);
    await follower.tap("#draw-Point");
    await follower.tap("#sketch-add");
    await finishSketch(follower, "Mine");
    await follower.shows("#overlay-list", /MinePin, which only you see/);
    await follower.tap("#catch-up");
    await lead(leader, follower, [-31.9, 115.9]);
    await hasNotes(leader, MARKUP, "By keyboard", "Stop closed");
    await follower.tap('[aria-label="Remove Mine"]');
  });

  await suite.test("a reload keeps the link, the leader's view and the overlays", async () => {
    await until("the address has the view", () => leader.url().includes("bounds=-31"));
    await leader.reload();
    await leader.shows("#sharing-state", /You lead a session. 1 other/);
    await isAt(leader, [-31.9, 115.9]);
    await hasNotes(leader, MARKUP, "By keyboard", "Stop closed");
    await follower.reload();
    await lead(leader, follower, [-34.9, 138.6]);
    await leader.click("#open-together");
  });

  await suite.test(
    "when the leader's connection drops without a close, both sides say so",
    async () => {
      cable.cut();
      await leader.shows("#sharing-state", /nobody follows you/);
      await follower.shows("#sharing-state", /leader is away/);
      cable.mend();
      await follower.shows("#sharing-state", /You are following/);
      await lead(leader, follower, [-42.9, 147.3]);
    },
  );

  await suite.test("a product is listed, opened and exported, also after a restart", async (t) => {
    const name = "Main St / <i>closed</i> & more";
    const save = async (answer) => {
      await leader.fill("#product-name", name);
      await leader.click("#product-save");
      await leader.shows("#product-state", answer);
    };
    await save(/^Saved .* 3 overlays/);
    await leader.click('[aria-label="Remove By keyboard"]');
    await hasNotes(follower, MARKUP, "Stop closed");
    await save(/exists/);
    await save(/^Saved .* 2 overlays/);
    const drawn = await download(leader, "#overlay-export");

    await replay.restart();
    const reader = await open(t, replay.url);
    await reader.click("#open-together");
    await reader.shows("#product-list button", `${name}2 overlays`);
    await reader.click("#product-list button");
    await hasNotes(reader, MARKUP, "Stop closed");
    await isAt(reader, [-27.5, 153]);

    const exported = await download(reader, "#product-list a");
    const byNote = ({ features }) =>
      features.sort((a, b) => a.properties.note.localeCompare(b.properties.note));
    assert.equal(exported.type, "FeatureCollection");
    assert.deepEqual(byNote(exported), byNote(drawn));
    const [ring] = byNote(exported)[0].geometry.coordinates;
    const [[ax, ay], [bx, by], [cx, cy]] = ring;
    assert.deepEqual([ring.length, ring[3], Math.round(ax)], [4, ring[0], 153]);
    assert.ok((bx - ax) * (cy - ay) - (by - ay) * (cx - ax) > 0, "the ring runs anticlockwise");
  });

  await suite.test(
    "the session has outlasted the restart, and ends when its leader says",
    async () => {
      await lead(leader, follower, [-12.5, 130.8]);
      await hasNotes(follower, MARKUP, "Stop closed");
      await leader.click("#session-end");
      await follower.shows("#sharing-state", /not being shared/);
      await hasNotes(leader, MARKUP, "Stop closed");

      await leader.click('#product-list [aria-label^="Delete"]');
      await leader.shows("#product-state", /Press again/);
      await leader.click('#product-list [aria-label^="Delete"]');
      await leader.shows("#product-list", /None has been saved/);
    },
  );
}
