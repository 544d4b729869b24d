// The speeds of cells and segments on the map, against the tables.

import assert from "node:assert/strict";
import { cellToBoundary, cellToLatLng, latLngToCell } from "h3-js";

import { PHONE } from "../support/browser.js";
import { groups, mph, placeOf, samples, speedBand } from "../support/truth.js";
import { until } from "../support/wait.js";

const cellOf = (row) => latLngToCell(...placeOf(row), 8);
const pairOf = (row) => `${row.from_stop_id} ${row.to_stop_id}`;
const titleOf = ([row]) => `${row.from_stop_name} → ${row.to_stop_name}`;
const valueOf = (rows) => `${mph(rows).toFixed(1)} mph · ${samples(rows)}`;

/** Of the groups that several routes share, or else of all, the largest. */
function busiest(all, routeOf) {
  const weight = (rows) => new Set(rows.map(routeOf)).size * 1000 + rows.length;
  return all.sort((a, b) => weight(b) - weight(a))[0];
}

/** Points at a place until the tooltip tells one of these groups, and returns that. */
function pointAt(page, { x, y }, all, textOf, point = (x, y) => page.mouse.move(x, y)) {
  let told = [];
  return until("the tooltip tells what the table has", async () => {
    await point(x, y);
    told = await page.locator("#tip").allTextContents();
    return all.find((rows) => told[0]?.endsWith(textOf(rows)));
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
  const cells = groups(truth.legs, cellOf);

  await suite.test("a segment tells its speed and samples, in the legend's colour", async (t) => {
    const page = await open(t, showing("segments"));
    const textOf = (rows) => titleOf(rows) + valueOf(rows);
    const hasAll = (all) => {
      const read = ({ scene }) =>
        scene.segments.value?.map(
          (it) => `${it.fromStopId} ${it.toStopId} ${it.milesPerHour.toFixed(1)} ${it.samples}`,
        );
      const expected = all
        .map((rows) => `${pairOf(rows[0])} ${mph(rows).toFixed(1)} ${rows.length}`)
        .sort();
      return until(
        "the page has the table's segments",
        async () => `${(await page.inspect(read))?.sort()}` === `${expected}`,
      );
    };
    // The other direction passes the same place, and so may an express route's segment.
    const check = async (all, row, zoom) => {
      const place = await page.goTo(placeOf(row), zoom);
      const rows = await pointAt(page, place, all, textOf);
      const color = await page.legendColor(speedBand(mph(rows)));
      await page.paints("ground", color, place, 7);
      return { place, color };
    };
    const [row] = busiest([...segments], (row) => row.route_id);
    await hasAll(segments);
    for (const zoom of [14.5, 18]) await check(segments, row, zoom);

    await page.selectOption("#route", row.route_id);
    const own = groups(
      truth.segments.filter((it) => it.route_id === row.route_id),
      pairOf,
    );
    await hasAll(own);
    const { place, color } = await check(own, row, 17);
    await page.click("#open-layers");
    await page.uncheck("[name=segments]");
    await until(
      "it is hidden",
      async () => !(await page.colorsAt("ground", place, 7)).includes(color),
    );
    await page.assertAccessible();
  });

  await suite.test(
    "a tapped cell tells its speed and samples, and follows the filter",
    async (t) => {
      const rows = busiest([...cells], (row) => row.routeId);
      const page = await open(t, showing("cells"), PHONE);
      await page.shows("#legend-window", "10 min average");
      const tap = (x, y) => page.touchscreen.tap(x, y);
      const center = cellToLatLng(cellOf(rows[0]));
      const [first, second] = cellToBoundary(cellOf(rows[0]));
      const edge = first.map((degrees, at) => (degrees + second[at]) / 2);
      await pointAt(page, await page.goTo(center, 13), [rows], valueOf, tap);
      const color = await page.legendColor(speedBand(mph(rows)));
      for (const zoom of [14, 17])
        await page.paints("ground", color, await page.goTo(edge, zoom), 5);

      const { routeId } = rows.find((row) => row.routeId);
      await page.selectOption("#route", routeId);
      await page.tap("#route-close");
      const own = rows.filter((row) => row.routeId === routeId);
      assert.ok(own.length < rows.length, "other routes cross the cell");
      await pointAt(page, await page.goTo(center, 13), [own], valueOf, tap);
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
