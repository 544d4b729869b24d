// MirrorCache's 21 operations and its REST endpoints, each with its failure cases.

import assert from "node:assert/strict";
import { test } from "node:test";

import { payload } from "./support/client.js";
import { startPipeline } from "./support/processes.js";
import { until } from "./support/wait.js";

const UNKNOWN = /unknown name/;
const NOT_OWNER = /only the owner/;

test("operations", async (suite) => {
  const gateway = await startPipeline(suite);

  await suite.test("120 gives each of more than ten connections its own id", async () => {
    const clients = await gateway.clients(12);
    assert.equal(new Set(clients.map((client) => client.id)).size, 12);
  });

  await suite.test("a reply keeps id and properties, and has the server's priority", async () => {
    const client = await gateway.connect();
    const extra = { id: "mine", priority: 1, property: { color: "red" } };
    const found = await client.call("find_channels", { filter: "*" }, extra);
    assert.deepEqual([found.id, found.priority, found.property], ["mine", 50, { color: "red" }]);
    assert.equal((await client.call("get_client_info", {}, { priority: 1 })).priority, 1);
    assert.equal((await client.call("create_channel", {}, { priority: 0 })).priority, 0);
    assert.match((await client.call("no_such_operation")).error, /unknown operation/);
  });

  await suite.test("100 and 101 create and delete a channel", async () => {
    const [owner, other] = await gateway.clients(2);
    const channel_name = await owner.create();
    const again = { channel_name, type: "TEMPORARY", visibility: "PUBLIC" };
    await other.fails("create_channel", again, /taken/);
    await other.fails("create_channel", { ...again, channel_name: "x", type: "brief" }, /type/);
    await other.fails("create_channel", { ...again, channel_name: "x", visibility: "" }, /visib/);
    await other.fails("create_channel", { ...again, channel_name: "" }, /name/);

    const group = await owner.createGroup(channel_name);
    await other.open(channel_name);
    await other.publish(channel_name, "a", "1");
    await other.fails("delete_channel", { channel_name }, NOT_OWNER);
    await owner.ok("delete_channel", { channel_name });
    await owner.fails("delete_channel", { channel_name }, UNKNOWN);
    assert.deepEqual(await other.drain(), []);

    await other.ok("create_channel", again);
    assert.deepEqual((await other.ok("channel_cache", { channel_name })).entity_id, []);
    const { channel_group } = await owner.ok("find_channel_groups", { filter: group });
    assert.deepEqual(channel_group[0].channel, []);
  });

  await suite.test("102 lists public channels and the caller's own", async () => {
    const [owner, other] = await gateway.clients(2);
    await owner.create({ channel_name: "find-a" });
    await owner.create({ channel_name: "find-b", visibility: "PRIVATE", type: "PERSISTENT" });
    await owner.open("find-a");
    const a = { name: "find-a", visibility: "PUBLIC", type: "TEMPORARY", member: [] };
    const b = { name: "find-b", visibility: "PRIVATE", type: "PERSISTENT", member: [] };
    const ours = async (client) => (await client.find("*")).filter((c) => /^find-/.test(c.name));
    assert.deepEqual(await ours(owner), [
      { ...a, is_open: true },
      { ...b, is_open: false },
    ]);
    assert.deepEqual(await ours(other), [{ ...a, is_open: false }]);
  });

  await suite.test("103 and 104 join and leave, and nothing is replayed", async () => {
    const [owner, member] = await gateway.clients(2);
    const channel_name = await owner.create();
    await owner.open(channel_name);
    await owner.publish(channel_name, "a", "before");
    await member.fails("channel_open", { channel_name: "nowhere", flow: "BOTH" }, UNKNOWN);
    await member.fails("channel_open", { channel_name, flow: "SIDEWAYS" }, /flow/);
    await member.fails("channel_close", { channel_name }, /not open/);
    await member.fails("channel_close", { channel_name: "nowhere" }, /not open/);
    await member.open(channel_name);
    await member.fails("channel_open", { channel_name, flow: "BOTH" }, /already open/);
    await owner.publish(channel_name, "b", "during");
    await member.ok("channel_close", { channel_name });
    await owner.publish(channel_name, "c", "after");
    assert.deepEqual(await member.texts(), ["during"]);
  });

  await suite.test("105 and 106 reach the channel's and its groups' members once", async () => {
    const [owner, sender, both, viaGroup] = await gateway.clients(4);
    const channel_name = await owner.create();
    const channel_group_name = await owner.createGroup(channel_name);
    for (const client of [sender, both]) await client.open(channel_name);
    for (const client of [sender, both, viaGroup]) {
      await client.ok("channel_group_open", { channel_group_name });
    }

    const extra = { priority: 1, property: { k: "v" }, payload: payload("a", "1") };
    const id = sender.send("channel_publish", { channel_name }, extra);
    sender.send("channel_publish", { channel_name });
    await sender.publish("nowhere", "a", "1");
    assert.deepEqual([await sender.drain(), await owner.drain()], [[], []]);
    for (const client of [both, viaGroup]) {
      const got = (await client.drain()).map((m) => [
        m.id,
        m.priority,
        m.property,
        m.body,
        m.payload,
      ]);
      const body = { status: "SUCCESS", channel_name };
      assert.deepEqual(got, [[id, 100, { k: "v" }, body, extra.payload]]);
    }

    const deletion = { channel_name, payload_id: "a", source_id: "forged" };
    const reply = await sender.call("channel_delete", deletion);
    assert.deepEqual([reply.priority, reply.body.source_id], [100, sender.id]);
    for (const client of [both, viaGroup]) assert.deepEqual(await client.drain(), [reply]);
    await sender.fails("channel_delete", { ...deletion, channel_name: "nowhere" }, UNKNOWN);
  });

  await suite.test(
    "107 lists entities, which belong to one channel and can be deleted",
    async () => {
      const owner = await gateway.connect();
      const [first, second] = [await owner.create(), await owner.create()];
      const ids = async (channel_name) =>
        (await owner.ok("channel_cache", { channel_name })).entity_id;
      for (const channel of [first, second]) await owner.open(channel);
      await owner.publish(first, "same", "1");
      await owner.publish(second, "same", "1");
      owner.send(
        "channel_publish",
        { channel_name: first },
        { payload: { id: "same", type: "new" } },
      );

      const [[updated], [untouched]] = [await ids(first), await ids(second)];
      const { createdTime, udpatedTime, ...rest } = await gateway.get(
        `rest/cache/entity/${updated}`,
      );
      assert.deepEqual(rest, { id: updated, version: 1, payloadId: "same", payloadType: "new" });
      assert.ok(createdTime <= udpatedTime && Math.abs(Date.now() - udpatedTime) < 600_000);
      assert.equal((await gateway.get(`rest/cache/entity/${untouched}`)).version, 0);

      await owner.ok("channel_delete", { channel_name: first, payload_id: "same" });
      assert.deepEqual(
        [await ids(first), await ids(second), await ids("nowhere")],
        [[], [untouched], []],
      );
      assert.equal((await fetch(`${gateway.url}rest/cache/entity/${updated}`)).status, 404);
      assert.ok(!(await gateway.get("rest/cache/channel")).some(({ name }) => name === "nowhere"));
    },
  );

  await suite.test("108 lists operations and payloads in a time range", async () => {
    const owner = await gateway.connect();
    const channel_name = await owner.create();
    const log = async (range) =>
      (await owner.ok("channel_history", { channel_name, ...range })).history.log;
    await owner.open(channel_name);
    await owner.publish(channel_name, "a", "1");
    const [{ time }] = await log();
    await until("the clock moves on", () => Date.now() > time);
    await owner.publish(channel_name, "a", "2");
    await owner.ok("channel_delete", { channel_name, payload_id: "a" });

    const entries = (await log()).map((e) => [e.id, e.operation.kind, e.payload?.data.toString()]);
    assert.deepEqual(entries, [
      [1, "channel_publish", "1"],
      [2, "channel_publish", "2"],
      [3, "channel_delete", undefined],
    ]);
    assert.deepEqual(
      (await log({ start_time: time, end_time: time })).map((e) => e.id),
      [1],
    );
    assert.deepEqual(
      (await log({ start_time: time + 1 })).map((e) => e.id),
      [2, 3],
    );
    assert.deepEqual(await log({ channel_name: "nowhere" }), []);
  });

  await suite.test("109 to 115 manage groups, in a name space of their own", async () => {
    const [owner, other] = await gateway.clients(2);
    const channel_name = await other.create();
    const group = { channel_group_name: channel_name };
    const [pair, nowhere] = [{ ...group, channel_name }, { channel_group_name: "nowhere" }];
    await owner.ok("create_channel_group", group);
    await other.fails("create_channel_group", group, /taken/);

    await other.fails("channel_group_add_channel", pair, NOT_OWNER);
    await owner.fails("channel_group_add_channel", { ...pair, ...nowhere }, UNKNOWN);
    await owner.fails("channel_group_add_channel", { ...pair, channel_name: "nowhere" }, UNKNOWN);
    await owner.ok("channel_group_add_channel", pair);
    await owner.fails("channel_group_add_channel", pair, /already in/);

    await other.fails("channel_group_open", nowhere, UNKNOWN);
    await other.fails("channel_group_close", group, /not open/);
    await other.fails("channel_group_close", nowhere, /not open/);
    await other.ok("channel_group_open", group);
    await other.fails("channel_group_open", group, /already open/);
    const { channel_group } = await other.ok("find_channel_groups", { filter: "*" });
    const found = channel_group.find(({ name }) => name === channel_name);
    assert.deepEqual(
      [found.is_open, found.channel.map(({ name }) => name), found.member],
      [true, [channel_name], [{ session_id: other.id }]],
    );
    await other.ok("channel_group_close", group);

    await other.fails("channel_group_remove_channel", pair, NOT_OWNER);
    await owner.fails("channel_group_remove_channel", { ...pair, ...nowhere }, UNKNOWN);
    await owner.ok("channel_group_remove_channel", pair);
    await owner.fails("channel_group_remove_channel", pair, /not in/);

    await other.fails("delete_channel_group", group, NOT_OWNER);
    await owner.ok("delete_channel_group", group);
    await owner.fails("delete_channel_group", group, UNKNOWN);
  });

  await suite.test("116 to 119 publish, delete and recall under a group", async () => {
    const [owner, member, viaChannel, both] = await gateway.clients(4);
    const channel_name = await owner.create();
    const channel_group_name = await owner.createGroup();
    const group = { channel_group_name };
    for (const client of [owner, member, both]) await client.ok("channel_group_open", group);
    for (const client of [viaChannel, both]) await client.open(channel_name);

    await owner.publishToGroup(channel_group_name, "a", "to nobody");
    await owner.ok("channel_group_add_channel", { ...group, channel_name });
    await owner.publishToGroup(channel_group_name, "b", "to all");
    await member.publishToGroup(channel_group_name, "c", "not the owner's");
    await member.fails("channel_group_delete", { ...group, payload_id: "a" }, NOT_OWNER);
    await owner.fails("channel_group_delete", { channel_group_name: "nowhere" }, UNKNOWN);
    assert.equal((await member.ok("channel_group_cache", group)).entity_id.length, 2);
    const deleted = await owner.ok("channel_group_delete", { ...group, payload_id: "a" });
    assert.equal(deleted.source_id, owner.id);

    for (const client of [member, viaChannel, both]) {
      assert.deepEqual(
        (await client.drain()).map((m) => [m.kind, m.priority, m.text]),
        [
          ["channel_group_publish", 100, "to all"],
          ["channel_group_delete", 100, undefined],
        ],
      );
    }
    assert.deepEqual(await owner.drain(), []);
    assert.equal((await member.ok("channel_group_cache", group)).entity_id.length, 1);
    assert.deepEqual((await member.ok("channel_cache", { channel_name })).entity_id, []);
    const { log } = (await member.ok("channel_group_history", group)).history;
    assert.deepEqual(
      log.map((entry) => entry.payload?.id),
      ["a", "b", undefined],
    );
    const nowhere = { channel_group_name: "nowhere" };
    assert.deepEqual((await member.ok("channel_group_cache", nowhere)).entity_id, []);
    assert.deepEqual((await member.ok("channel_group_history", nowhere)).history.log, []);
  });

  await suite.test("a disconnect ends memberships, temporary channels and groups", async () => {
    const [owner, other] = await gateway.clients(2);
    const [temporary, persistent] = [
      await owner.create(),
      await owner.create({ type: "PERSISTENT" }),
    ];
    const channel_group_name = await owner.createGroup(persistent);
    await owner.open(persistent);
    await owner.leave(gateway);
    assert.deepEqual(await other.find(temporary), []);
    await other.fails("channel_group_open", { channel_group_name }, UNKNOWN);
    const channels = await gateway.get("rest/channels");
    assert.deepEqual(channels.find(({ name }) => name === persistent).members, []);
  });

  await suite.test("REST describes channels, groups, connections and caches", async () => {
    const [owner, unnamed] = [
      await gateway.connect({ agent: "Ann & Co" }),
      await gateway.connect(),
    ];
    const channel = await owner.create();
    const group = await owner.createGroup(channel);
    await owner.open(channel);
    await owner.ok("channel_group_open", { channel_group_name: group });
    await owner.publish(channel, "a", "1");
    await owner.publishToGroup(group, "b", "1");

    const named = (list, wanted) => list.find(({ name }) => name === wanted);
    const members = [{ sessionId: owner.id }];
    const status = await gateway.get("rest/status");
    for (const list of [await gateway.get("rest/channels"), status.channelManager.channels]) {
      const expected = { name: channel, type: "TEMPORARY", visibility: "PUBLIC", members };
      assert.deepEqual(named(list, channel), expected);
    }
    const groups = [
      await gateway.get("rest/channelgroups"),
      status.channelGroupManager.channelGroups,
    ];
    for (const list of groups) {
      assert.deepEqual(named(list, group), { name: group, channels: [{ name: channel }], members });
    }
    const session = { sessionId: owner.id, agent: "Ann & Co", outboundQueueSize: 0 };
    assert.deepEqual(await gateway.session(owner.id), session);
    assert.equal((await gateway.session(unnamed.id)).agent, "");

    const { queues } = (await gateway.get("rest/queues")).outboundQueues;
    assert.deepEqual(named(queues, owner.id), { name: owner.id, entries: [] });
    assert.deepEqual(await gateway.get("rest/queues/nobody"), []);

    const entities = await gateway.get("rest/cache/entity");
    const payloadIds = async (path, name) =>
      named(await gateway.get(path), name).entityIds.map(
        (id) => entities.find((entity) => entity.id === id).payloadId,
      );
    assert.deepEqual(await payloadIds("rest/cache/channel", channel), ["a"]);
    assert.deepEqual(await payloadIds("rest/cache/channelgroup", group), ["b"]);
    for (const path of ["rest/channels", "status.html", "client"]) {
      const { status, headers } = await fetch(gateway.url + path);
      assert.deepEqual([status, headers.get("access-control-allow-origin")], [200, "*"]);
    }
  });
});
