// A shared session. It is two private channels that outlast a connection: the leader's view, which
// the link invites to receive, and the overlays, which it also invites to write.

import { camera, map } from "../camera.js";
import { connection } from "../connection.js";
import { throttled } from "../dom.js";
import { scene } from "../scene.js";
import { randomText, recall, remember } from "../storage.js";
import { readView, writeView } from "../view.js";
import { CLOSE, CREATE, DELETE_CHANNEL, INVITE, OPEN, jsonOf } from "../wire.js";
import { overlays } from "./overlays.js";

const PUBLISH_MILLIS = 150;

/** Nobody is told when a session comes back, so whoever is out of it keeps asking. */
const REJOIN_MILLIS = 2000;

/** @typedef {{name: string, code: string}} Ticket */
/** @typedef {{id: string, name: string, canWrite: boolean}} Member */

class Session {
  /** @type {"leader" | "follower" | null} */
  role = null;
  /** @type {Member[]} */
  members = [];
  memberCount = 0;
  /** The connection that leads. Two tabs of one browser have one owner, so ownership cannot tell. */
  leaderId = "";
  /** Whether a follower has gone their own way. */
  isStraying = false;
  /** Why we are not in it. */
  error = "";
  /** @type {string} */
  displayName = recall("name", "localStorage") ?? "";

  /** @type {Ticket} */
  #ticket = { name: "", code: "" };
  /** The connection on which we joined, and whether we are joining. @type {object | null} */
  #joinedAs = null;
  #isJoining = false;
  /** The leader's view, as last sent or received. */
  #view = "";

  start() {
    const publishSoon = throttled(PUBLISH_MILLIS, () => this.#publishView());
    scene.onChange(publishSoon);
    map.on("move", publishSoon);
    scene.addEventListener("steer", () => {
      this.isStraying = this.role === "follower";
      scene.changed();
    });
    connection.addEventListener("open", () => this.#join());
    setInterval(() => this.#join(), REJOIN_MILLIS);
    if (recall("session")) this.#enter("leader", recall("session"));
    else overlays.shared.clear();
  }

  get isJoined() {
    return this.#joinedAs !== null && this.#joinedAs === connection.client;
  }

  get hasLeader() {
    return this.members.some(({ id }) => id === this.leaderId);
  }

  /** The part of its link after the `#`. */
  get invitation() {
    return String(new URLSearchParams({ follow: this.#ticket.name, code: this.#ticket.code }));
  }

  get #channel() {
    return `view/${this.#ticket.name}`;
  }

  lead() {
    if (this.role === "leader") return;
    this.end();
    this.#enter("leader", { name: randomText(), code: randomText() });
    remember("session", this.#ticket);
  }

  /** @param {Ticket} ticket */
  follow(ticket) {
    if (this.role && ticket.name === this.#ticket.name && ticket.code === this.#ticket.code)
      return this.catchUp();
    this.end();
    this.#enter("follower", ticket);
  }

  /** Takes a follower back to the leader's view. */
  catchUp() {
    this.isStraying = false;
    if (this.role === "follower" && this.#view)
      camera.showView(readView(new URLSearchParams(this.#view)));
    scene.changed();
  }

  /** Ends it for all if we lead, and else leaves it. The leader keeps its overlays. */
  end() {
    if (!this.role) return;
    for (const channel of [this.#channel, overlays.channel]) {
      connection.leave(channel);
      if (this.role === "leader") connection.request(DELETE_CHANNEL, { 2: channel });
    }
    if (this.role === "leader") overlays.takeOver();
    overlays.shared.clear();
    overlays.channel = "";
    this.role = this.#joinedAs = null;
    remember("session", null);
    scene.redraw();
  }

  /** @param {string} name */
  async rename(name) {
    this.displayName = name;
    remember("name", name, "localStorage");
    if (!this.isJoined) return;
    connection.request(CLOSE, { 2: this.#channel });
    if (await this.#openView()) this.#joinedAs = null;
  }

  /** @param {"leader" | "follower"} role @param {Ticket} ticket */
  #enter(role, ticket) {
    Object.assign(this, { role, members: [], leaderId: "", isStraying: false, error: "" });
    this.#ticket = ticket;
    this.#view = "";
    overlays.channel = `${this.#channel}/overlays`;
    connection.listen(overlays.channel, overlays.receive);
    connection.listen(this.#channel, (id, data) => this.#receive(id, jsonOf(data)));
    this.#join();
    scene.redraw();
  }

  /** @param {string} id @param {any} value */
  #receive(id, value) {
    if (id === "rtd/members") {
      this.members = value?.members ?? [];
      this.memberCount = value?.count ?? 0;
      if (!value) [this.#joinedAs, this.error] = [null, "it has ended"];
    } else if (id === "view" && this.role === "follower" && typeof value?.view === "string") {
      [this.leaderId, this.#view] = [value.leader, value.view];
      if (!this.isStraying) this.catchUp();
    }
    scene.changed();
  }

  async #join() {
    const [ticket, { client }] = [this.#ticket, connection];
    if (!this.role || !client || this.isJoined || this.#isJoining) return;
    if (this.role === "leader" && !client.canWrite) {
      this.error = "this tab may not write";
      return;
    }
    this.#isJoining = true;
    // Every request is sent at once, so that nothing the visitor does can come between them.
    const created = this.role === "leader" ? this.#create() : [];
    const held = [...overlays.shared.values()];
    // Deletes were missed meanwhile, and the channel starts by sending all that it has.
    overlays.shared.clear();
    for (const channel of [overlays.channel, this.#channel])
      connection.request(CLOSE, { 2: channel });
    const flow = client.canWrite ? "BOTH" : "INGRESS";
    const opened = connection.request(OPEN, {
      2: overlays.channel,
      3: flow,
      5: ticket.code,
      6: true,
    });
    const errors = await Promise.all([opened, this.#openView()]);
    const [notCreated] = await Promise.all(created);
    this.#isJoining = false;
    if (ticket !== this.#ticket || !this.role) return;

    const error = errors.find((error) => error) ?? "";
    this.error = error && (notCreated || error);
    this.#joinedAs = error ? null : client;
    if (this.role === "leader") {
      // If the gateway has lost the session, the leader's copy is the only one.
      if (error || !notCreated) for (const it of held) overlays.shared.set(it.id, it);
      if (!error) this.#resumeLeading(client.id, !notCreated);
    }
    scene.changed();
  }

  /** Creating fails harmlessly when the session is still there. */
  #create() {
    const flows = [
      [overlays.channel, "BOTH"],
      [this.#channel, "INGRESS"],
    ];
    return flows.flatMap(([channel, flow]) => [
      connection.request(CREATE, { 2: channel, 3: "TEMPORARY", 4: "PRIVATE", 5: true }),
      connection.request(INVITE, { 2: channel, 4: this.#ticket.code, 5: flow }),
    ]);
  }

  #openView() {
    const flow = this.role === "leader" ? "BOTH" : "INGRESS";
    const request = { 2: this.#channel, 3: flow, 5: this.#ticket.code, 6: true };
    return connection.request(OPEN, { ...request, 7: true, 8: this.displayName });
  }

  /** @param {string} id @param {boolean} isNew */
  #resumeLeading(id, isNew) {
    [this.leaderId, this.#view] = [id, ""];
    for (const overlay of isNew ? overlays.all : overlays.own.values()) overlays.put(overlay);
    this.#publishView();
  }

  #publishView() {
    if (this.role !== "leader" || !this.isJoined) return;
    const view = writeView(scene.namedView, camera.bounds());
    if (view !== this.#view)
      connection.publish(this.#channel, "view", { leader: this.leaderId, view });
    this.#view = view;
  }
}

export const session = new Session();
