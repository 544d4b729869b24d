// The WebSocket to the gateway. It reconnects by itself, and says "open" and "lost" as events.

import { DELETE, PUBLISH, decode, encode } from "./wire.js";

const FIRST_RETRY_MILLIS = 500;
const LONGEST_RETRY_MILLIS = 8000;

/** The gateway publishes its status every second, so this much silence is a dead link. */
const SILENCE_MILLIS = 15000;

/**
 * Takes an object's new value, or null when it is deleted.
 * @typedef {(id: string, value: any) => void} Listener
 */

export class Connection extends EventTarget {
  /** @type {WebSocket | null} */
  #socket = null;
  /** @type {Map<string, Listener>} */
  #listeners = new Map();
  /** @type {Map<string, (error: string) => void>} */
  #awaited = new Map();
  #requests = 0;
  #heardAt = 0;
  #retryMillis = FIRST_RETRY_MILLIS;
  #url = new URL("mirrorcache?agent=map", location.href);

  /** @param {string | null} token */
  constructor(token) {
    super();
    this.#url.protocol = location.protocol === "https:" ? "wss:" : "ws:";
    if (token) this.#url.searchParams.set("token", token);
    this.#connect();
    setInterval(() => {
      if (this.#socket && performance.now() - this.#heardAt > SILENCE_MILLIS) this.#retry();
    }, SILENCE_MILLIS / 3);
  }

  get isOpen() {
    return this.#socket?.readyState === WebSocket.OPEN;
  }

  /**
   * @param {string} channel
   * @param {Listener} listener
   */
  listen(channel, listener) {
    this.#listeners.set(channel, listener);
  }

  /**
   * @param {number} operation
   * @param {import("./wire.js").Fields} fields
   * @returns {Promise<string>} Why it failed, or nothing.
   */
  request(operation, fields) {
    if (!this.isOpen) return Promise.resolve("not connected");
    const id = String(++this.#requests);
    this.#socket?.send(encode(id, operation, fields));
    return new Promise((resolve) => this.#awaited.set(id, resolve));
  }

  /**
   * @param {string} channel
   * @param {string} id
   * @param {object} value
   */
  publish(channel, id, value) {
    const payload = { 1: id, 2: "application/json", 3: JSON.stringify(value) };
    if (this.isOpen) this.#socket?.send(encode("", PUBLISH, { 2: channel }, payload));
  }

  #connect() {
    const socket = (this.#socket = new WebSocket(this.#url));
    this.#heardAt = performance.now();
    socket.binaryType = "arraybuffer";
    socket.onopen = () => this.dispatchEvent(new Event("open"));
    socket.onmessage = (event) => this.#receive(decode(event.data));
    socket.onclose = () => this.#retry();
  }

  /** @param {import("./wire.js").Message} message */
  #receive({ id, operation, channel, objectId, json, error }) {
    this.#heardAt = performance.now();
    this.#retryMillis = FIRST_RETRY_MILLIS;
    if (operation === PUBLISH || operation === DELETE) {
      this.#listeners.get(channel)?.(objectId, operation === DELETE ? null : JSON.parse(json));
    } else {
      this.#awaited.get(id)?.(error);
      this.#awaited.delete(id);
    }
  }

  #retry() {
    if (!this.#socket) return;
    this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
    this.#socket = null;
    this.#awaited.forEach((resolve) => resolve("not connected"));
    this.#awaited.clear();
    this.dispatchEvent(new Event("lost"));
    setTimeout(() => this.#connect(), this.#retryMillis * (1 + Math.random() / 2));
    this.#retryMillis = Math.min(this.#retryMillis * 2, LONGEST_RETRY_MILLIS);
  }
}
