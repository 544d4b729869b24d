// A MirrorCache client.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import protobuf from "protobufjs";
import WebSocket from "ws";

import { until } from "./wait.js";

const schema = new protobuf.Root().loadSync(
  fileURLToPath(new URL("mirrorcache.proto", import.meta.url)),
  { keepCase: true },
);

export function decode(typeName, bytes) {
  const type = schema.lookupType(typeName);
  const form = { enums: String, longs: Number, defaults: true, oneofs: true };
  return type.toObject(type.decode(bytes), form);
}

/** A message, with its operation's name as `kind`, its fields as `body` and its data as `text`. */
function readMessage(bytes) {
  const message = decode("ProtoMessage", bytes);
  const kind = message.operation?.kind;
  return {
    ...message,
    kind,
    body: message.operation?.[kind],
    text: message.payload?.data.toString(),
  };
}

export function payload(id, text) {
  return { id, type: "text/plain", data: Buffer.from(text) };
}

export class Client {
  /** Messages that are no reply. */
  received = [];
  #replies = new Map();

  static async connect(gateway, parameters = {}, headers = {}) {
    const client = new Client();
    const url = `${gateway.url.replace("http", "ws")}mirrorcache?${new URLSearchParams(parameters)}`;
    client.socket = new WebSocket(url, { headers });
    client.socket.on("message", (bytes) => client.#receive(readMessage(bytes)));
    client.socket.on("close", (code) => (client.closeCode = code));
    await once(client.socket, "open");
    client.socket.on("error", () => {});
    client.info = (await client.ok("get_client_info")).client_info;
    client.id = client.info.client_id;
    return client;
  }

  #receive(message) {
    if (this.#replies.get(message.id) === null) this.#replies.set(message.id, message);
    else this.received.push(message);
  }

  send(kind, fields, extra = {}) {
    const message = { id: randomUUID(), operation: { [kind]: fields }, ...extra };
    this.socket.send(schema.lookupType("ProtoMessage").encode(message).finish());
    return message.id;
  }

  call(kind, fields = {}, extra = {}) {
    const id = this.send(kind, fields, extra);
    this.#replies.set(id, null);
    return until(`${kind} is answered`, () => this.#replies.get(id));
  }

  async ok(kind, fields, extra) {
    const reply = await this.call(kind, fields, extra);
    assert.deepEqual([reply.kind, reply.body.status, reply.error], [kind, "SUCCESS", ""]);
    return reply.body;
  }

  async fails(kind, fields, reason, extra) {
    const reply = await this.call(kind, fields, extra);
    assert.deepEqual([reply.kind, reply.body.status], [kind, "FAILURE"]);
    assert.match(reply.error, reason);
  }

  /** Creates a channel and returns its name. */
  async create(fields = {}) {
    const defaults = { channel_name: randomUUID(), type: "TEMPORARY", visibility: "PUBLIC" };
    return (await this.ok("create_channel", { ...defaults, ...fields })).channel_name;
  }

  /** Creates a group of `channels` and returns its name. */
  async createGroup(...channels) {
    const channel_group_name = randomUUID();
    await this.ok("create_channel_group", { channel_group_name });
    for (const channel_name of channels) {
      await this.ok("channel_group_add_channel", { channel_group_name, channel_name });
    }
    return channel_group_name;
  }

  open(channel_name, fields = {}) {
    return this.ok("channel_open", { channel_name, flow: "BOTH", filter: "*", ...fields });
  }

  /** Publishes, and waits until the gateway has dealt with it. */
  async publish(channel_name, id, text) {
    this.send("channel_publish", { channel_name }, { payload: payload(id, text) });
    await this.ok("get_client_info");
  }

  async publishToGroup(channel_group_name, id, text) {
    this.send("channel_group_publish", { channel_group_name }, { payload: payload(id, text) });
    await this.ok("get_client_info");
  }

  async find(filter) {
    return (await this.ok("find_channels", { filter })).channel;
  }

  /** Takes all that the gateway has queued so far: a delete's reply waits in line behind it. */
  async drain() {
    await this.call("channel_delete", { channel_name: "" });
    return this.received.splice(0);
  }

  async texts() {
    return (await this.drain()).map((message) => message.text);
  }

  /** The payloads of a channel, by id, after applying all that was received. */
  objects(channel) {
    const objects = new Map();
    for (const { body, payload } of this.received.filter((m) => m.body.channel_name === channel)) {
      if (payload) objects.set(payload.id, payload);
      else objects.delete(body.payload_id);
    }
    return objects;
  }

  /** Disconnects, and waits until the gateway has noticed. */
  async leave(gateway) {
    this.socket.close();
    await until("the client is gone", async () => !(await gateway.session(this.id)));
  }

  closed() {
    return until("the gateway closes the connection", () => this.closeCode);
  }
}
