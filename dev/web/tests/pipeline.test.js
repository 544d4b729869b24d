// The pipeline's channels, inside `rtd run` and alone on Kafka.

import assert from "node:assert/strict";
import { test } from "node:test";

import { decode } from "./support/client.js";
import { startFeed, startGateway, startPipeline } from "./support/processes.js";
import { until } from "./support/wait.js";

/** 217.2 m, which is 16.2 mph over the feed's 30 s. */
const STEP = 1 / 512;

const json = (payload) => payload && JSON.parse(payload.data);

async function follow(gateway, ...channels) {
  const client = await gateway.connect();
  for (const channel of channels) await client.open(channel);
  client.waitFor = (channel, id, wanted = () => true) =>
    until(`${id} is in ${channel}`, () => {
      const object = json(client.objects(channel).get(id));
      return object && wanted(object) && object;
    });
  return client;
}

test("vehicles come as JSON and as symbols, by fleet, route and area", async (t) => {
  const gateway = await startPipeline(t);
  await gateway.prints(/^map +http:/m);
  const bus = { id: "bus", label: "Bus 7", route: "15", bearing: 90 };
  const early = await follow(gateway, "rtd/route/15", "rtd/route/16");
  gateway.feed.show(bus, { id: "far", lat: 41 });
  assert.equal((await early.waitFor("rtd/route/15", "bus")).milesPerHour, null);
  gateway.feed.show({ ...bus, lat: 39.75 + STEP });
  await early.waitFor("rtd/route/15", "bus", ({ milesPerHour }) => milesPerHour > 16);

  const areas = (await early.find("rtd/area/*")).map(({ name }) => name);
  const late = await follow(gateway, "rtd/fleet", "rtd/symbols/route/15", "rtd/cells", ...areas);
  await late.call("channel_delete", { channel_name: "" });
  assert.deepEqual([...late.objects("rtd/fleet").keys()], ["bus", "far"]);
  assert.deepEqual(areas.flatMap((area) => [...late.objects(area).keys()]).sort(), ["bus", "far"]);

  const [{ id, type, data }] = late.objects("rtd/symbols/route/15").values();
  assert.equal(type, "org.cmapi.primitives.proto.CmapiProto$MilStdSymbol");
  assert.match(id, /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/);
  assert.deepEqual(decode("MilStdSymbol", data), {
    geo_id: id,
    name: "Bus 7",
    symbol_code: "SNGPEVC--------",
    position: [{ latitude: 39.75 + STEP, longitude: -105, altitude: 0 }],
    modifier: {
      UNIQUE_DESIGNATOR_1: "bus",
      SPEED: "16 MPH",
      DIRECTION_OF_MOVEMENT: "90",
      DATE_TIME_GROUP: "14221450ZNOV2023",
      ADDITIONAL_INFO_1: "15",
    },
  });
  const cell = json(await until("a cell", () => [...late.objects("rtd/cells").values()][0]));
  assert.deepEqual([cell.milesPerHour.toFixed(1), cell.boundary.length], ["16.2", 6]);

  gateway.feed.show({ ...bus, route: "16", lat: 39.75 + STEP });
  await early.waitFor("rtd/route/16", "bus");
  assert.equal(early.objects("rtd/route/15").size, 0);
  await until("the symbol is deleted", () => late.objects("rtd/symbols/route/15").size === 0);
});

test("the pipeline's channels are read-only, and a group of them starts with state", async (t) => {
  const gateway = await startPipeline(t);
  gateway.feed.show({ id: "bus", route: "15" });
  const [viewer, meddler] = [
    await follow(gateway, "rtd/fleet"),
    await follow(gateway, "rtd/fleet"),
  ];
  await viewer.waitFor("rtd/fleet", "bus");
  await viewer.drain();

  const channel_name = "rtd/fleet";
  await meddler.publish(channel_name, "ghost", "{}");
  await meddler.publishToGroup(await meddler.createGroup(channel_name), "ghost", "{}");
  await meddler.fails("channel_delete", { channel_name, payload_id: "bus" }, /read-only/);
  await meddler.fails("delete_channel", { channel_name }, /read-only/);
  const squatted = { channel_name: "rtd/route/9", type: "TEMPORARY", visibility: "PUBLIC" };
  await meddler.fails("create_channel", squatted, /read-only/);
  assert.deepEqual(await viewer.drain(), []);

  await viewer.ok("channel_group_open", {
    channel_group_name: await viewer.createGroup("rtd/route/15"),
  });
  await viewer.waitFor("rtd/route/15", "bus");
});

test("a vehicle that stops reporting is deleted", async (t) => {
  const gateway = await startPipeline(t, { LIVE_EXPIRE_AFTER: "3s" });
  const client = await follow(gateway, "rtd/fleet");
  gateway.feed.show({ id: "bus" });
  await until("it is deleted", () => client.received.some((m) => m.body.payload_id === "bus"));
  assert.deepEqual(await (await follow(gateway, "rtd/fleet")).drain(), []);
});

test("on Kafka, vehicles, trails and cells come back after a kill", async (t) => {
  const kafka = JSON.parse(process.env.KAFKA_SETTINGS);
  const feed = await startFeed(t);
  const alone = await startGateway(t, ["rtd-live"], kafka);
  const first = await follow(alone, "rtd/fleet");
  const polling = { FEED_URL: feed.url, POLL_INTERVAL: "100ms" };
  const run = await startGateway(t, ["rtd", "run"], { ...kafka, ...polling });
  feed.show({ id: "bus" }, { id: "parked" });
  await first.waitFor("rtd/fleet", "bus");
  feed.show({ id: "bus", lat: 39.75 + STEP });
  const moved = await first.waitFor("rtd/fleet", "bus", ({ milesPerHour }) => milesPerHour > 16);

  await until(
    "rtd run shows it too",
    async () => (await fetch(`${run.url}map/trail?vehicle=bus`)).ok,
  );
  assert.equal(await run.kill("SIGTERM"), 0);
  await alone.kill();

  const restarted = await startGateway(t, ["rtd-live"], kafka);
  await restarted.prints(/the map is following/);
  const second = await follow(restarted, "rtd/fleet", "rtd/cells");
  assert.deepEqual(await second.waitFor("rtd/fleet", "bus"), moved);
  await second.waitFor("rtd/fleet", "parked");
  assert.equal((await restarted.get("map/trail?vehicle=bus")).length, 2);
  const cell = json(await until("a cell", () => [...second.objects("rtd/cells").values()][0]));
  assert.equal(cell.reports, 1);
  assert.equal(await restarted.kill("SIGTERM"), 0);

  // Records that have expired are not even read.
  const forgetful = await startGateway(t, ["rtd-live"], { ...kafka, LIVE_EXPIRE_AFTER: "1ms" });
  await forgetful.prints(/the map is following/);
  const [metrics] = await forgetful.prints(/http:\S+\/metrics/);
  assert.doesNotMatch(await (await fetch(metrics)).text(), /rtd_live_records_total\{/);
});
