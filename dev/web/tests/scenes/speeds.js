// The speeds of cells and segments on the map, against the tables.

import assert from "node:assert/strict";

import { PHONE } from "../support/browser.js";
import { groups, mph, placeOf, samples, speedBand } from "../support/truth.js";
import { until } from "../support/wait.js";

const pairOf = (row) => `${row.from_stop_id} ${row.to_stop_id}`;
const titleOf = ([row]) => `${row.from_stop_name} → ${row.to_stop_name}`;
const valueOf = (rows) => `${mph(rows).toFixed(1)} mph · ${samples(rows)}`;

/** Of the groups that several routes share, or else of all, the largest. */
function busiest(all, routeOf) {
  const weight = (rows) => new Set(rows.map(routeOf)).size * 1000 + rows.length;
  return all.sort((a, b) => weight(b) - weight(a))[0];
}

/** Points around a place until the tooltip tells this. The place may lie between two directions. */
function pointUntil(page, { x, y }, text, point = (x, y) => page.mouse.move(x, y)) {
  const around = [
    [0, 0],
    [4, 4],
    [-4, -4],
    [4, -4],
    [-4, 4],
  ];
  let [tries, told] = [0, []];
  return until(`the tooltip tells ${text}`, async () => {
    const [dx, dy] = around[tries++ % around.length];
    await point(x + dx, y + dy);
    told = await page.locator("#tip").allTextContents();
    return told.some((it) => it.endsWith(text));
  }).catch((error) => assert.fail(`${error.message}, but it tells ${told}`));
}

export async function checkSpeeds(suite, { open, replay, truth }) {
  const showing = (layer) => {
    const hidden = ["vehicles", "alarms", "stops", "cells", "segments"].filter(
      (it) => it !== layer,
    );
    return `${replay.url}${replay.url.includes("#") ? "&" : "#"}layers=${layer},-${hidden.join(",-")}`;
  };
  const segments = groups(truth.segments, pairOf);
  const cells = groups(truth.legs, (row) => row.h3);

  await suite.test("a segment tells its speed and samples, in the legend's colour", async (t) => {
    const rows = busiest([...segments], (row) => row.route_id);
    const page = await open(t, showing("segments"));
    await page.shows("#vehicle-count", truth.vehicles.length);
    for (const zoom of [14.5, 18]) {
      const place = await page.goTo(placeOf(rows[0]), zoom);
      await pointUntil(page, place, titleOf(rows) + valueOf(rows));
      await page.paints("ground", await page.legendColor(speedBand(mph(rows))), place, 7);
    }
    await page.selectOption("#route", rows[0].route_id);
    const own = rows.filter((row) => row.route_id === rows[0].route_id);
    await pointUntil(page, await page.goTo(placeOf(rows[0]), 17), titleOf(own) + valueOf(own));
    const painted = await page.inspect(({ scene }) => scene.segments.value.length);
    assert.equal(
      painted,
      segments.filter((it) => it.some((row) => row.route_id === own[0].route_id)).length,
    );

    const place = await page.goTo(placeOf(rows[0]), 17);
    await page.click("#open-layers");
    await page.uncheck("[name=segments]");
    await page.uncheck("[name=routes]");
    await until("nothing is painted", async () => {
      const colors = await page.colorsAt("ground", place, 7);
      return colors.every((color) => color === "#172130");
    });
    await page.assertAccessible();
  });

  await suite.test(
    "a tapped cell tells its speed and samples, and follows the filter",
    async (t) => {
      const rows = busiest([...cells], (row) => row.routeId);
      const page = await open(t, showing("cells"), PHONE);
      await page.shows("#legend-window", "10 min average");
      const tap = (x, y) => page.touchscreen.tap(x, y);
      const { center, edge } = await until("the cell arrives", () =>
        page.inspect(({ scene, map }, h3) => {
          const cell = scene.cells.value?.find((cell) => cell.h3 === h3);
          const [a, b] = cell?.points ?? [];
          return (
            cell && {
              center: map.unproject(cell.box.getCenter(), 0),
              edge: map.unproject(a.add(b).divideBy(2), 0),
            }
          );
        }, rows[0].h3),
      );
      await pointUntil(
        page,
        await page.goTo(center, 13),
        `All routes in this cell${valueOf(rows)}`,
        tap,
      );
      const color = await page.legendColor(speedBand(mph(rows)));
      for (const zoom of [14, 17])
        await page.paints("ground", color, await page.goTo(edge, zoom), 5);

      const { routeId } = rows.find((row) => row.routeId);
      await page.selectOption("#route", routeId);
      await page.tap("#route-close");
      const own = rows.filter((row) => row.routeId === routeId);
      assert.ok(own.length < rows.length, "other routes cross the cell");
      await pointUntil(page, await page.goTo(center, 13), valueOf(own), tap);
    },
  );

  await suite.test("the slowest places are named, and a press goes to one", async (t) => {
    const slowest = (all, least) =>
      all
        .filter(({ length }) => length >= least)
        .sort((a, b) => mph(a) - mph(b))
        .slice(0, 10);
    const page = await open(t, replay.url);
    await page.click("#open-slowest");
    const listed = async (list) =>
      (await page.rows(`${list} button`, "span > span, small, b")).map(([title, note, value]) => {
        return { title, value: `${value} · ${note.split(" · ")[0]}` };
      });
    const expected = slowest(segments, 2).map((rows) => ({
      title: titleOf(rows),
      value: valueOf(rows),
    }));
    assert.deepEqual(await listed("#slowest-segments"), expected);
    const speedsOf = (values) => values.map((value) => value.split(" · ")[0]);
    const listedCells = await listed("#slowest-cells");
    assert.deepEqual(
      speedsOf(listedCells.map(({ value }) => value)),
      speedsOf(slowest(cells, 5).map(valueOf)),
    );
    assert.ok(listedCells.some(({ title }) => /^Near \S/.test(title)));

    await page.click("#slowest-segments button");
    await page.shows("#tip", expected[0].title + expected[0].value);
    await page.assertAccessible();
  });
}
