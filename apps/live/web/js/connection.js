// The WebSocket to the gateway. It reconnects by itself, and says "open" and "lost" as events.

import { randomText, recall, remember } from "./storage.js";
import { CLIENT_INFO, CLOSE, DELETE, OPEN, PUBLISH, decode, encode } from "./wire.js";

const FIRST_RETRY_MILLIS = 500;
const LONGEST_RETRY_MILLIS = 8000;

/** The gateway publishes its status every second, so this many without a word is a dead link. */
const SILENT_SECONDS = 10;

/**
 * Takes an object's new data, or null when it is deleted.
 * @typedef {(id: string, data: Uint8Array | null) => void} Listener
 */

class Connection extends EventTarget {
  /** Who we are to the gateway, while connected. @type {{id: string, canWrite: boolean} | null} */
  client = null;
  /** @type {string | null} */
  token = null;
  /** @type {WebSocket | null} */
  #socket = null;
  /** @type {Map<string, Listener>} */
  #listeners = new Map();
  /** @type {Set<string>} */
  #subscriptions = new Set();
  /** @type {Map<string, (error: string) => void>} */
  #awaited = new Map();
  /** Others' publishes arrive with their ids, which must not pass for replies to ours. */
  #idPrefix = randomText();
  #requests = 0;
  #silentSeconds = 0;
  #retryMillis = FIRST_RETRY_MILLIS;
  #retryTimer = 0;
  /** It makes this browser the owner of its sessions and products. */
  #key = recall("key", "localStorage") ?? randomText();

  constructor() {
    super();
    remember("key", this.#key, "localStorage");
    setInterval(() => ++this.#silentSeconds > SILENT_SECONDS && this.#retry(), 1000);
  }

  /** Connects afresh. @param {string | null} token */
  connect(token) {
    this.#drop();
    clearTimeout(this.#retryTimer);
    this.token = token;
    const query = new URLSearchParams({ agent: "map", key: this.#key, ...(token && { token }) });
    const url = new URL(`mirrorcache?${query}`, location.href);
    url.protocol = location.protocol === "https:" ? "wss:" : "ws:";
    const socket = (this.#socket = new WebSocket(url));
    this.#silentSeconds = 0;
    socket.binaryType = "arraybuffer";
    socket.onopen = () => socket.send(encode("", CLIENT_INFO, {}));
    socket.onmessage = (event) => this.#receive(decode(event.data));
    socket.onclose = () => this.#retry();
  }

  /** Hears a channel that the caller opens. @param {string} channel @param {Listener} listener */
  listen(channel, listener) {
    this.#listeners.set(channel, listener);
  }

  /** Hears one of the pipeline's channels, on each connection. @param {string} channel @param {Listener} listener */
  subscribe(channel, listener) {
    this.listen(channel, listener);
    this.#subscriptions.add(channel);
    this.request(OPEN, { 2: channel, 3: "INGRESS" });
  }

  /** @param {string} channel */
  leave(channel) {
    this.#listeners.delete(channel);
    this.#subscriptions.delete(channel);
    this.request(CLOSE, { 2: channel });
  }

  /**
   * @param {number} operation
   * @param {import("./wire.js").Fields} fields
   * @param {import("./wire.js").Fields} [payload]
   * @returns {Promise<string>} Why it failed, or nothing.
   */
  request(operation, fields, payload) {
    if (!this.client) return Promise.resolve("not connected");
    const id = `${this.#idPrefix}-${++this.#requests}`;
    this.#socket?.send(encode(id, operation, fields, payload));
    return new Promise((resolve) => this.#awaited.set(id, resolve));
  }

  /** @param {string} channel @param {string} id @param {object} value */
  publish(channel, id, value, type = "application/json") {
    return this.request(PUBLISH, { 2: channel }, { 1: id, 2: type, 3: JSON.stringify(value) });
  }

  /** @param {import("./wire.js").Message} message */
  #receive({ id, operation, channel, objectId, data, client, error }) {
    this.#silentSeconds = 0;
    this.#retryMillis = FIRST_RETRY_MILLIS;
    if (operation === CLIENT_INFO) {
      this.client = client;
      for (const name of this.#subscriptions) this.request(OPEN, { 2: name, 3: "INGRESS" });
      this.dispatchEvent(new Event("open"));
    } else if (this.#awaited.has(id)) {
      this.#awaited.get(id)?.(error);
      this.#awaited.delete(id);
    } else if (operation === PUBLISH || operation === DELETE) {
      this.#listeners.get(channel)?.(objectId, operation === DELETE ? null : data);
    }
  }

  #drop() {
    if (!this.#socket) return;
    this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
    this.#socket = this.client = null;
    this.#awaited.forEach((resolve) => resolve("not connected"));
    this.#awaited.clear();
  }

  #retry() {
    if (!this.#socket) return;
    this.#drop();
    const pause = this.#retryMillis * (1 + Math.random() / 2);
    this.#retryTimer = setTimeout(() => this.connect(this.token), pause);
    this.#retryMillis = Math.min(this.#retryMillis * 2, LONGEST_RETRY_MILLIS);
    this.dispatchEvent(new Event("lost"));
  }
}

export const connection = new Connection();
