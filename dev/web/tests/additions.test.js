// What MirrorCache only documents: flows, filters, invitations and persistence.

import assert from "node:assert/strict";
import { test } from "node:test";

import { payload } from "./support/client.js";
import { startPipeline, temporaryFolder } from "./support/processes.js";

const UNKNOWN = /unknown name/;
const CODE = "a-code-of-sixteen-or-more";

test("flows, filters and invitations", async (suite) => {
  const gateway = await startPipeline(suite);

  await suite.test("only senders send and only receivers receive", async () => {
    const clients = await gateway.clients(4);
    const channel_name = await clients[0].create();
    const flows = ["INGRESS", "EGRESS", "BOTH"];
    for (const [n, flow] of flows.entries()) await clients[n].open(channel_name, { flow });
    for (const [n, client] of clients.entries()) {
      await client.publish(channel_name, String(n), flows[n] ?? "not open");
    }
    const received = await Promise.all(clients.map((client) => client.texts()));
    assert.deepEqual(received, [["EGRESS", "BOTH"], [], ["EGRESS"], []]);

    const asking = { acknowledge: true, payload: payload("a", "1") };
    await clients[0].fails("channel_publish", { channel_name }, /not open for sending/, asking);
    await clients[0].fails("channel_delete", { channel_name }, /not open for sending/);
    await clients[1].ok("channel_publish", { channel_name }, asking);
  });

  await suite.test("filters pick names and payload ids, also in a replay", async () => {
    const [owner, member] = await gateway.clients(2);
    for (const channel_name of ["f-1", "f-22", "g-1"]) await owner.create({ channel_name });
    assert.deepEqual(
      (await member.find("f-*")).map(({ name }) => name),
      ["f-1", "f-22"],
    );
    assert.deepEqual(
      (await member.find("?-1")).map(({ name }) => name),
      ["f-1", "g-1"],
    );
    await member.fails("find_channels", { filter: "*".repeat(257) }, /limit/);

    await owner.open("f-1");
    for (const text of ["old", "new"]) await owner.publish("f-1", "bus-1", text);
    await owner.publish("f-1", "tram-1", "tram");
    await member.open("f-1", { filter: "bus-*", replay: true });
    for (const id of ["tram-2", "bus-2"]) await owner.publish("f-1", id, id);
    assert.deepEqual(await member.texts(), ["new", "bus-2"]);
  });

  await suite.test("a private channel does not exist for a stranger, even in a group", async () => {
    const [owner, stranger] = await gateway.clients(2);
    const channel_name = await owner.create({ visibility: "PRIVATE" });
    const channel_group_name = await owner.createGroup(channel_name);
    await owner.open(channel_name);
    await owner.publish(channel_name, "secret-1", "secret");
    await stranger.ok("channel_group_open", { channel_group_name, replay: true });
    await owner.publish(channel_name, "secret-2", "secret");
    assert.deepEqual(await stranger.drain(), []);

    await stranger.fails("channel_open", { channel_name, flow: "INGRESS" }, UNKNOWN);
    await stranger.fails("delete_channel", { channel_name }, UNKNOWN);
    const own = { channel_group_name: await stranger.createGroup(), channel_name };
    await stranger.fails("channel_group_add_channel", own, UNKNOWN);
    assert.deepEqual((await stranger.ok("channel_cache", { channel_name })).entity_id, []);
    assert.deepEqual((await stranger.ok("channel_history", { channel_name })).history.log, []);
    const paths = ["channels", "channelgroups", "status", "cache/channel", "cache/entity"];
    const seen = await Promise.all(paths.map((path) => gateway.get(`rest/${path}`)));
    seen.push(await stranger.ok("find_channel_groups", { filter: "*" }));
    assert.doesNotMatch(JSON.stringify(seen), new RegExp(`${channel_name}|secret`));
  });

  await suite.test("an invitation admits a client or a code until it is revoked", async () => {
    const [owner, guest, bearer] = await gateway.clients(3);
    const channel_name = await owner.create({ visibility: "PRIVATE" });
    await owner.open(channel_name);
    await owner.ok("channel_invite", { channel_name, client_id: guest.id, flow: "BOTH" });
    await owner.ok("channel_invite", { channel_name, code: CODE, flow: "INGRESS" });
    await owner.fails("channel_invite", { channel_name, code: "short", flow: "BOTH" }, /16/);
    await guest.fails("channel_invite", { channel_name, code: CODE, flow: "BOTH" }, /owner/);

    assert.equal((await guest.find(channel_name)).length, 1);
    await guest.open(channel_name);
    await bearer.fails(
      "channel_open",
      { channel_name, flow: "INGRESS", code: `${CODE}?` },
      UNKNOWN,
    );
    await bearer.fails("channel_open", { channel_name, flow: "BOTH", code: CODE }, /flow/);
    await bearer.open(channel_name, { flow: "INGRESS", code: CODE });
    await guest.publish(channel_name, "a", "hello");
    await bearer.publishToGroup(await bearer.createGroup(channel_name), "b", "by a side door");
    assert.deepEqual([await owner.texts(), await bearer.texts()], [["hello"], ["hello"]]);

    await owner.ok("channel_invite", { channel_name, code: CODE, revoke: true });
    await owner.publish(channel_name, "c", "later");
    assert.deepEqual([await guest.texts(), await bearer.texts()], [["later"], []]);
  });
});

test("persistent channels survive a kill, with owner, invitations and history", async (t) => {
  const settings = { STATE_DIR: temporaryFolder(), LIVE_ADMIN_TOKEN: "the-admin-token-here" };
  const key = "the-owners-own-key";
  let gateway = await startPipeline(t, settings);
  let owner = await gateway.connect({ key });
  const kept = { channel_name: "../kept", type: "PERSISTENT", visibility: "PRIVATE" };
  const channel_name = await owner.create(kept);
  const orphan = await (await gateway.connect()).create({ type: "PERSISTENT" });
  await owner.create({ channel_name: "temporary" });
  await owner.ok("delete_channel", { channel_name: await owner.create({ type: "PERSISTENT" }) });
  await owner.ok("channel_invite", { channel_name, code: CODE, flow: "INGRESS" });
  await owner.open(channel_name);
  await owner.publish(channel_name, "a", "1");
  await owner.ok(
    "channel_publish",
    { channel_name },
    { acknowledge: true, payload: payload("a", "2") },
  );
  const { entity_id } = await owner.ok("channel_cache", { channel_name });
  await gateway.kill();

  gateway = await startPipeline(t, settings);
  owner = await gateway.connect({ key });
  const names = (await owner.find("*")).map(({ name }) => name).filter((n) => !/^rtd\//.test(n));
  assert.deepEqual(names, [channel_name, orphan]);
  assert.deepEqual((await owner.ok("channel_cache", { channel_name })).entity_id, entity_id);
  assert.equal((await owner.ok("channel_history", { channel_name })).history.log.length, 2);

  const guest = await gateway.connect();
  await guest.open(channel_name, { flow: "INGRESS", code: CODE, replay: true });
  assert.deepEqual(await guest.texts(), ["2"]);
  await guest.fails("delete_channel", { channel_name }, /owner/);
  await owner.ok("delete_channel", { channel_name });

  await owner.fails("delete_channel", { channel_name: orphan }, /owner/);
  const admin = await gateway.connect({ token: settings.LIVE_ADMIN_TOKEN });
  await admin.ok("delete_channel", { channel_name: orphan });
  assert.equal(await gateway.kill("SIGTERM"), 0);
});
