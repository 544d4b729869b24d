// Feeds, batches, shared sessions and products, by a client that shares no code with the page.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gunzipSync } from "node:zlib";

import { payload } from "./support/client.js";
import { startFeed, startGateway, startPipeline, temporaryFolder } from "./support/processes.js";
import { until } from "./support/wait.js";

const token = "sixteen-letters-or-more";
const key = "the-leaders-own-secret";

const statusOf = async (gateway, path, headers) =>
  (await fetch(gateway.url + path, { headers })).status;

/** The vehicles, by id, after all the batches that the client has had. */
function vehiclesOf(client) {
  const vehicles = new Map();
  for (const message of client.received) {
    const { whole, deleted, fields, rows } = JSON.parse(gunzipSync(message.payload.data));
    if (whole) vehicles.clear();
    deleted.forEach((id) => vehicles.delete(id));
    for (const row of rows)
      vehicles.set(row[0], Object.fromEntries(fields.map((name, n) => [name, row[n]])));
  }
  return vehicles;
}

test("feeds with the same ids are apart in batches, answers and metrics", async (t) => {
  const feeds = { north: await startFeed(t), south: await startFeed(t) };
  const FEEDS_FILE = join(temporaryFolder(), "feeds.toml");
  const entry = ([name, { url }]) => `[[feed]]\nname = "${name}"\nurl = "${url}"\n`;
  writeFileSync(FEEDS_FILE, Object.entries(feeds).map(entry).join(""));
  const settings = { FEEDS_FILE, FEED_URL: undefined, POLL_INTERVAL: "100ms", UNITS: "metric" };
  const gateway = await startGateway(t, ["rtd", "run"], settings);
  const client = await gateway.connect();
  await client.open("rtd/batches/south");
  feeds.north.show({ id: "bus", lat: 50 }, { id: "tram", lat: 50 });
  feeds.south.show({ id: "bus", lat: 30 });

  await until("the batch has come", () => vehiclesOf(client).size > 0);
  assert.deepEqual(
    [...vehiclesOf(client).values()].map(({ id, lat }) => [id, lat]),
    [["bus", 30]],
  );
  const listed = await until("both feeds have their vehicles", async () => {
    const list = await gateway.get("api/feeds");
    return list[0].vehicles === 2 && list;
  });
  assert.deepEqual(
    listed.map(({ name, bounds }) => [name, bounds[0]]),
    [
      ["north", 50],
      ["south", 30],
    ],
  );
  assert.equal((await gateway.get("api/vehicle?feed=north&id=bus")).report.location.lat, 50);
  assert.equal((await gateway.get("map/config")).units, "metric");
  const [metrics] = await gateway.prints(/http:\S+\/metrics/);
  assert.match(
    await (await fetch(metrics)).text(),
    /rtd_live_records_total\{feed="north",outcome="shown"\} 2/,
  );

  for (const [path, status, why] of [
    ["api/cells", 400, /north, south/],
    ["api/cells?feed=west", 404, /no feed/],
    ["api/vehicle?feed=south&id=tram", 404, /no vehicle/],
    ["api/segments?feed=south&minutes=121", 400, /minutes must be from 1 to 120/],
    ["api/segments?feed=south&minutes=soon", 400, /minutes/],
    ["gtfs-rt/trip-updates.pb?feed=south", 404, /GTFS_URL/],
    ["api/past?feed=south", 404, /ARCHIVE_DIR/],
  ]) {
    const response = await fetch(gateway.url + path);
    assert.equal(response.status, status, path);
    assert.match((await response.json()).error, why);
  }
});

test("after an embedded restart the vehicles and the alarms are there at once", async (t) => {
  const alarming = { SILENT_AFTER: "40s", MAX_LAYOVER: "40s", STATE_DIR: temporaryFolder() };
  const first = await startPipeline(t, alarming);
  first.feed.show({ id: "lost", route: "15" }, { id: "bus" });
  const knows = async (id) => (await statusOf(first, `api/vehicle?id=${id}`)) === 200;
  await until("both are shown", () => knows("lost"));
  for (let poll = 0; poll < 5; poll++) {
    first.feed.show({ id: "bus" }, { id: `new ${poll}` });
    await until("the poll is shown", () => knows(`new ${poll}`));
  }
  const { alarms } = await until("one is silent", async () => {
    const answer = await first.get("api/alarms");
    return answer.alarms.length > 0 && answer;
  });
  assert.deepEqual(
    alarms.map(({ kind, vehicleId }) => [kind, vehicleId]),
    [["silent", "lost"]],
  );
  assert.equal(await first.kill("SIGTERM"), 0);

  const second = await startPipeline(t, alarming);
  const [feed] = await until("the vehicles are back", async () => {
    const feeds = await second.get("api/feeds");
    return feeds[0]?.vehicles > 0 && feeds;
  });
  assert.deepEqual([feed.vehicles, feed.state], [7, "waiting"]);
  assert.deepEqual((await second.get("api/alarms")).alarms, alarms);
});

test("a session lists who is there, and notices a leader whose link has died", async (t) => {
  const gateway = await startPipeline(t, { LIVE_TOKEN: token });
  const [leader, reader] = [await gateway.connect({ token, key }), await gateway.connect()];
  const channel_name = await leader.create({ outlasts: true });
  await reader.open(channel_name, { presence: true, display_name: "Desk" });
  await leader.open(channel_name, { presence: true, display_name: "Dispatch" });
  await leader.publish(channel_name, "view", "downtown");
  const lists = (...wanted) =>
    until(`the list is ${wanted}`, () => {
      const list = reader.objects(channel_name).get("rtd/members");
      const members = list ? JSON.parse(list.data).members : [];
      return `${members.map((it) => [it.name, it.isOwner, it.canWrite])}` === `${wanted}`;
    });
  await lists(["Dispatch", true, true], ["Desk", false, false]);
  const forged = { payload: payload("rtd/members", "{}"), acknowledge: true };
  await leader.fails("channel_publish", { channel_name }, /read-only/, forged);

  leader.socket.pause();
  await lists(["Desk", false, false]);
  const reloaded = await gateway.connect({ token, key });
  await reloaded.open(channel_name, { replay: true });
  assert.deepEqual(await reloaded.texts(), ["downtown"]);
  await reloaded.ok("delete_channel", { channel_name });
  await lists();
});

test("a product survives a kill and exports as GeoJSON, and a wrong token is told", async (t) => {
  const settings = { LIVE_TOKEN: token, STATE_DIR: temporaryFolder() };
  const first = await startPipeline(t, settings);
  const access = (text) =>
    fetch(`${first.url}api/access`, { headers: { Authorization: `Bearer ${text}` } });
  assert.equal((await access("wrong")).status, 401);
  assert.deepEqual(await (await access(token)).json(), { access: "write", takesToken: true });

  const writer = await first.connect({ token, key });
  const channel_name = await writer.create({ channel_name: "product/A & B", type: "PERSISTENT" });
  await writer.create({
    channel_name: "product/secret",
    type: "PERSISTENT",
    visibility: "PRIVATE",
  });
  await writer.open(channel_name);
  const geometry = { type: "Point", coordinates: [-105, 39.7] };
  const pin = { type: "Feature", geometry, properties: { note: "Closed" } };
  const saved = { payload: payload("pin", JSON.stringify(pin)), acknowledge: true };
  await writer.ok("channel_publish", { channel_name }, saved);
  await first.kill();

  const second = await startPipeline(t, settings);
  assert.deepEqual(
    (await second.get("api/products")).map(({ name, overlays }) => [name, overlays]),
    [["A & B", 1]],
  );
  assert.deepEqual(await second.get(`api/product?name=${encodeURIComponent("A & B")}`), {
    type: "FeatureCollection",
    name: "A & B",
    features: [{ ...pin, id: "pin" }],
  });
  assert.equal(await statusOf(second, "api/product?name=secret"), 404);
});
