// Tokens, origins and limits, and a client that stops reading.

import assert from "node:assert/strict";
import { test } from "node:test";

import { payload } from "./support/client.js";
import { start, startPipeline, temporaryFolder } from "./support/processes.js";
import { until } from "./support/wait.js";

const token = "sixteen-letters-or-more";

test("only our own page and listed sites may connect", async (t) => {
  const gateway = await startPipeline(t, { LIVE_ALLOWED_ORIGINS: "https://maps.example" });
  await gateway.connect({}, { Origin: gateway.url.slice(0, -1) });
  await gateway.connect({}, { Origin: "https://maps.example" });
  await assert.rejects(gateway.connect({}, { Origin: "https://other.example" }), /403/);
  await assert.rejects(gateway.connect({}, { Host: "other.example" }), /403/);
  const headers = { Origin: "https://other.example" };
  assert.equal((await fetch(`${gateway.url}rest/status`, { headers })).status, 403);
});

test("it does not start beyond loopback with writing open to all", async (t) => {
  const settings = { LIVE_LISTEN: "0.0.0.0:0", STATE_DIR: temporaryFolder() };
  const run = start(t, ["rtd", "run", "--simulate"], settings);
  assert.equal(await run.ended, 1);
  assert.match(run.output, /LIVE_TOKEN, or LIVE_READ_ONLY/);
});

test("with a token set, a client without it can only read", async (t) => {
  const gateway = await startPipeline(t, { LIVE_TOKEN: token });
  await assert.rejects(gateway.connect({ token: "wrong" }), /401/);
  const writer = await gateway.connect({}, { Authorization: `Bearer ${token}` });
  const reader = await gateway.connect();
  assert.deepEqual([writer.info.read_only, reader.info.read_only], [false, true]);

  const channel_name = await writer.create();
  for (const client of [writer, reader]) await client.open(channel_name);
  await reader.publish(channel_name, "a", "refused");
  await writer.publish(channel_name, "b", "taken");
  assert.deepEqual([await writer.texts(), await reader.texts()], [[], ["taken"]]);
  for (const kind of ["create_channel", "create_channel_group", "channel_delete"]) {
    await reader.fails(kind, { channel_name }, /read-only/);
  }
  assert.ok(!(gateway.output + JSON.stringify(await gateway.get("rest/status"))).includes(token));
});

test("limits refuse the one client and leave the others alone", async (t) => {
  const limits = { LIVE_MAX_CONNECTIONS: "2", LIVE_MAX_CHANNELS: "1", LIVE_MAX_FRAME: "1000" };
  const gateway = await startPipeline(t, limits);
  const bystander = await gateway.connect();
  await bystander.open(await bystander.create());
  const another = { channel_name: "x", type: "TEMPORARY", visibility: "PUBLIC" };
  await bystander.fails("create_channel", another, /limit/);

  const faults = [
    ["text", 1003],
    [Buffer.from([255]), 1007],
    [Buffer.alloc(1001), 1009],
  ];
  for (const [frame, code] of faults) {
    const client = await until("a place is free", () => gateway.connect().catch(() => null));
    await assert.rejects(gateway.connect(), /503/);
    client.socket.send(frame);
    assert.equal(await client.closed(), code);
  }
  assert.deepEqual(await bystander.drain(), []);
});

test("a client that stops reading holds one entry per object and holds up nobody", async (t) => {
  const [OBJECTS, ROUNDS] = [40, 100];
  const gateway = await startPipeline(t);
  const [sender, stalled, attentive] = await gateway.clients(3);
  const channel_name = await sender.create();
  for (const client of [sender, stalled, attentive]) await client.open(channel_name);
  const rounds = (client) =>
    [...client.objects(channel_name).values()].map(({ data }) => parseInt(data.toString()));

  stalled.socket.pause();
  // 32 MB in all, far more than the sockets' buffers take.
  for (let round = 1; round <= ROUNDS; round++) {
    for (let id = 0; id < OBJECTS; id++) {
      const update = payload(String(id), String(round).padEnd(8000));
      sender.send("channel_publish", { channel_name }, { payload: update });
    }
    await sender.ok("get_client_info");
    const received = (await attentive.texts()).map((text) => parseInt(text));
    assert.deepEqual(received, Array(OBJECTS).fill(round));
    assert.ok((await gateway.session(stalled.id)).outboundQueueSize <= OBJECTS);
  }
  const waiting = await gateway.get(`rest/queues/${stalled.id}`);
  assert.equal(waiting.length, OBJECTS);
  assert.match(waiting[0].entry, /^seqNum-\d+, priority-100, operation-CHANNEL_PUBLISH$/);

  // A delete takes its object's place, and a reply goes ahead of them all.
  await sender.ok("channel_delete", { channel_name, payload_id: "0" });
  stalled.send("find_channel_groups", {});
  const queue = await until("the reply is queued", async () => {
    const entries = await gateway.get(`rest/queues/${stalled.id}`);
    return entries.length > OBJECTS && entries;
  });
  assert.deepEqual([queue.length, /priority-50/.test(queue[0].entry)], [OBJECTS + 1, true]);

  stalled.socket.resume();
  await stalled.call("channel_delete", { channel_name: "" });
  assert.deepEqual(rounds(stalled), Array(OBJECTS - 1).fill(ROUNDS));
  assert.ok(stalled.received.length < (OBJECTS * ROUNDS) / 4, `${stalled.received.length} came`);
});
