// Vehicles, stops, routes, alarms and the past on the map, against the tables.

import assert from "node:assert/strict";

import {
  MINUTE,
  ROUTE_MINUTES,
  commonest,
  groups,
  minutes,
  mph,
  percent,
  placeOf,
  sum,
} from "../support/truth.js";
import { until } from "../support/wait.js";

function delayText({ delaySeconds }) {
  const size = Math.round(Math.abs(delaySeconds));
  if (size === 0) return "on time";
  return `${size < 60 ? `${size} s` : minutes(size)} ${delaySeconds > 0 ? "late" : "early"}`;
}

function delayBand({ delaySeconds }) {
  const late = [300, 600, 1200].filter((limit) => delaySeconds > limit).length;
  return delaySeconds < -60 ? "early" : ["on time", "5–10", "10–20", "20+"][late];
}

export async function checkService(suite, { open, replay, truth, route }) {
  const { table, clock, time } = truth;
  const page = await open(suite, replay.url);
  const predictions = truth.within(table("predictions"), 1, "report_time");
  const ahead = (vehicle) =>
    predictions
      .filter((row) => row.vehicle_id === vehicle.id && row.report_time === vehicle.timestamp)
      .sort((a, b) => a.stop_sequence - b.stop_sequence);
  const running = truth.vehicles.filter(
    (it) =>
      it.delaySeconds !== null &&
      it.milesPerHour > 0 &&
      !it.layover &&
      clock - it.timestamp < MINUTE,
  );
  const vehicle = running
    .sort((a, b) => b.delaySeconds - a.delaySeconds)
    .find((it) => ahead(it).length > 6);
  const stopName = (id) => table("stop_visits").find((row) => row.stop_id === id).stop_name;

  await suite.test("the totals are those of the data's last ten minutes", async () => {
    await page.shows("#health", /Replay ended/);
    await page.shows("#vehicle-count", truth.vehicles.length);
    await page.shows(
      "#route-count",
      groups(
        truth.vehicles.filter((it) => it.routeId),
        (it) => it.routeId,
      ).length,
    );
    await page.shows("#average-speed", mph(truth.vehicles.filter(truth.isLeg)).toFixed(1));
    await page.assertAccessible();
  });

  await suite.test("a vehicle shows its headsign, delay, age and next stops", async () => {
    await page.click("#open-layers");
    await page.check("[name=color][value=delay]");
    await page.find(vehicle.id);
    await page.shows("#details-headsign", `→ ${vehicle.headsign}`);
    await page.shows("#details-delay", delayText(vehicle));
    await page.shows("#details-speed", vehicle.milesPerHour.toFixed(0));
    await page.shows(
      "#details-facts",
      new RegExp(`Reported${(clock - vehicle.timestamp) / 1000} s ago`),
    );
    const stops = await page.rows("#details-stops button", "span > span, small");
    assert.deepEqual(
      stops.map(([name, note]) => [name, note.slice(0, 5)]),
      ahead(vehicle)
        .slice(0, 6)
        .map((row) => [stopName(row.stop_id), time(row.arrival_time)]),
    );
    const place = (await page.vehicles()).find(({ id }) => id === vehicle.id);
    await page.paints("markers", await page.legendColor(delayBand(vehicle)), place, 2);

    await page.shows("#details-chart svg", /0.*\d0.*mph.*\d\d:\d\d/);
    await page.shows(
      "#details-chart rect:last-of-type",
      `${time(vehicle.timestamp)}: ${vehicle.milesPerHour.toFixed(0)} mph`,
    );
    await page.assertAccessible();
  });

  await suite.test("a stop has its name on the map, and shows its next departures", async () => {
    const next = ahead(vehicle)[4];
    await page.click("#details-stops li:nth-child(5) button");
    await page.shows("#stop-name", stopName(next.stop_id));
    const departures = await page.rows("#stop-departures li", "span > span, small, b");
    const wait = Math.floor((next.departure_time - clock) / MINUTE);
    const own = departures.find(
      ([title, note]) =>
        title === `${vehicle.routeName} → ${vehicle.headsign}` &&
        note.startsWith(time(next.departure_time)),
    );
    assert.equal(own?.[2], wait < 1 ? "due" : `${wait} min`, `${departures}`);
    await page.assertAccessible();

    await page.click("#stop-close");
    await page.uncheck("[name=vehicles]");
    await page.evaluate(() => {
      const { fillText } = CanvasRenderingContext2D.prototype;
      window.written = new Set();
      CanvasRenderingContext2D.prototype.fillText = function (...all) {
        window.written.add(all[0]);
        fillText.apply(this, all);
      };
    });
    const { x, y } = await page.goTo(
      placeOf(table("stop_visits").find((row) => row.stop_id === next.stop_id)),
      19,
    );
    await until("its name is written", () =>
      page.evaluate((name) => window.written.has(name), stopName(next.stop_id)),
    );
    await page.mouse.click(x, y);
    await page.shows("#stop-name", stopName(next.stop_id));
    await page.click("#stop-close");
    await page.check("[name=vehicles]");
  });

  await suite.test("a route shows punctuality, headways and its bunching", async () => {
    await page.selectOption("#route", route);
    await page.shows("#vehicle-count", truth.vehicles.filter((it) => it.routeId === route).length);
    const ofRoute = (name) => table(name).filter((row) => row.route_id === route);
    const dueAt = (row) =>
      row.actual_arrival_time ? row.schedule_arrival_time : row.schedule_departure_time;
    // What was due before the first visit was seen is left out, as it is from the coverage.
    const first = table("stop_visits").reduce(
      (least, row) => Math.min(least, row.timestamp),
      clock,
    );
    const judged = ofRoute("stop_visits").filter((row) => row.adherence && dueAt(row) >= first);
    const visits = truth.within(
      judged.map((row) => ({ ...row, timestamp: dueAt(row) })),
      ROUTE_MINUTES,
    );
    const [[, , share, seen, coverage]] = await page.rows("#route-punctuality tbody tr", "td");
    assert.equal(seen, visits.length.toLocaleString("en"));
    assert.equal(share, percent(sum(visits, (row) => row.adherence === "on-time") / visits.length));
    assert.match(coverage, /^\d+%$/);

    const all = truth.within(ofRoute("headways"), ROUTE_MINUTES);
    const direction = commonest(
      all.filter((row) => row.spacing === "bunched"),
      "direction_id",
    );
    const headways = all.filter((row) => row.direction_id === direction);
    await page.selectOption("#route-direction", direction);
    const known = headways.filter((row) => row.scheduled_seconds !== null);
    const mean = (column) => sum(known, (row) => row[column]) / known.length;
    const wait = (column) =>
      sum(known, (row) => row[column] ** 2) / sum(known, (row) => 2 * row[column]);
    const bunched = known.filter((row) => row.spacing === "bunched");
    assert.deepEqual(await page.locator("#route-headways dd").allTextContents(), [
      minutes(mean("seconds")),
      minutes(mean("scheduled_seconds")),
      percent(bunched.length / known.length),
      minutes(wait("seconds") - wait("scheduled_seconds")),
    ]);

    await page.selectOption("#route-stop", bunched[0].stop_id);
    const here = headways
      .filter((row) => row.stop_id === bunched[0].stop_id)
      .sort((a, b) => a.timestamp - b.timestamp);
    const bars = await page.locator("#route-headway-chart rect").allTextContents();
    assert.deepEqual(
      bars.map((bar) => bar.split(",")[0]),
      here.map((row) => `${time(row.timestamp)}: ${minutes(row.seconds)}`),
    );

    const red = await page.locator("#route-time-distance .trip:has(.bunched)").allTextContents();
    const closeUp = groups(bunched, (row) => row.trip_id_performed).filter(
      ({ length }) => length > 2,
    );
    for (const [row] of closeUp) assert.ok(red.includes(`Vehicle ${row.vehicle_id}`), `${red}`);
    assert.ok(
      closeUp.length > 0 && red.length <= groups(bunched, (row) => row.trip_id_performed).length,
    );
    assert.ok((await page.locator("#route-time-distance .stop").count()) > 5);
    await page.assertAccessible();
  });

  await suite.test("alarms are listed, and marked on the map", async () => {
    await page.selectOption("#route", "");
    const vehicleOf = (alarm) => truth.vehicles.find(({ id }) => id === alarm.id);
    const nameOf = (alarm) => alarm.label || vehicleOf(alarm)?.label || alarm.id;
    await page.click("#open-alarms");
    await page.shows("#alarm-count", truth.alarms.length);
    const listed = await page.rows("#alarm-list button", "span > span, small, b");
    assert.deepEqual(
      listed.map(([name, note, kind]) => `${name} ${note.slice(-5)} ${kind}`).sort(),
      truth.alarms.map((row) => `${nameOf(row)} ${time(row.timestamp)} ${row.kind}`).sort(),
    );
    await page.assertAccessible();
    // The mark is on its vehicle, or where it was raised once that has left the map.
    const [alarm] = truth.alarms;

    const { x, y } = await page.goTo(placeOf(vehicleOf(alarm) ?? alarm), 19);
    await page.paints("markers", "#ffffff", { x: x + 10, y: y - 10 }, 4);
    await page.mouse.move(x, y);
    const spotOf = (it) => `${placeOf(vehicleOf(it) ?? it)}`;
    const here = truth.alarms.filter((it) => spotOf(it) === spotOf(alarm));
    await page.shows("#tip", new RegExp(here.map((it) => `^${nameOf(it)}.*${it.kind}`).join("|")));
  });

  await suite.test("the slider shows a past moment, plays on, and comes back", async () => {
    await page.click("#open-past");
    await page.shows("#past-time", /Kept since/);
    await page.focus("#past-slider");
    for (let presses = 0; presses < 20; presses++) await page.keyboard.press("ArrowLeft");
    const isShown = async () => {
      const at = await page.inspect(({ scene }) => scene.view.at);
      const shown = (await page.vehicles()).map(({ id, timestamp }) => `${id} ${timestamp}`);
      const expected = truth.vehiclesAt(at).map(({ id, timestamp }) => `${id} ${timestamp}`);
      return `${shown.sort()}` === `${expected.sort()}` && at;
    };
    const at = await until("the vehicles of then are shown", isShown);
    assert.equal(at, clock - 20 * MINUTE);
    await page.shows("#health", new RegExp(`The past.*${time(at)}`, "s"));
    await page.shows("#average-speed", mph(truth.vehiclesAt(at).filter(truth.isLeg)).toFixed(1));
    await page.assertAccessible();

    await page.click("#past-play");
    await until("it plays", () => page.inspect(({ scene }, at) => scene.view.at > at + 60_000, at));
    await page.click("#past-play");
    await until("the vehicles have moved on", isShown);
    await page.click("#past-close");
    await page.shows("#health", /Replay ended/);
    await page.shows("#vehicle-count", truth.vehicles.length);
  });
}
