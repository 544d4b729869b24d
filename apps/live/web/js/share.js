// A shared view. Its leader publishes camera and filter to a private channel, and the link carries
// an invitation to receive, so followers cannot steer and nobody else can look.

import { byId, field, throttled } from "./dom.js";
import { CLOSE, CREATE, DELETE_CHANNEL, INVITE, OPEN } from "./wire.js";

const PUBLISH_MILLIS = 150;

/** Members are not told when a channel ends or comes back, so a follower keeps asking. */
const REJOIN_MILLIS = 2000;

/**
 * @typedef {object} View
 * @property {number[]} bounds South, west, north and east, which suit a screen of any size.
 * @property {string} route
 * @property {string | null} vehicle
 * @property {boolean} cells
 */

function randomText() {
  const words = crypto.getRandomValues(new Uint32Array(3));
  return [...words].map((word) => word.toString(36).padStart(7, "0")).join("");
}

/** @param {Record<string, string>} parameters */
function linkWith(parameters) {
  return new URL(`#${new URLSearchParams(parameters)}`, location.href).href;
}

/** A view comes from a link or from another visitor. @param {any} view @returns {view is View} */
function isView(view) {
  return (
    Array.isArray(view?.bounds) &&
    view.bounds.length === 4 &&
    view.bounds.every(Number.isFinite) &&
    typeof view.route === "string" &&
    typeof view.cells === "boolean" &&
    (view.vehicle === null || typeof view.vehicle === "string")
  );
}

export class Sharing {
  /** @type {{channel: string, code: string} | null} */
  #led = null;
  /** @type {{channel: string, code: string} | null} */
  #followed = null;
  #connection;
  #getView;
  #setView;

  /** Tells followers that the view has changed. */
  viewChanged = throttled(PUBLISH_MILLIS, () => {
    if (this.#led) this.#connection.publish(this.#led.channel, "view", this.#getView());
  });

  /**
   * @param {import("./connection.js").Connection} connection
   * @param {() => View} getView
   * @param {(view: View) => void} setView
   */
  constructor(connection, getView, setView) {
    this.#connection = connection;
    this.#getView = getView;
    this.#setView = setView;
    byId("share").onclick = () => (this.#led ? this.#stop() : this.#start());
    field("sharing-link").onfocus = () => field("sharing-link").select();
    connection.addEventListener("open", () => this.#rejoin());
    setInterval(() => this.#rejoin(), REJOIN_MILLIS);
  }

  /** Acts on the part of a link after the `#`. @param {URLSearchParams} link */
  openLink(link) {
    const [name, code, bounds] = ["follow", "code", "bounds"].map((key) => link.get(key));
    if (name && code) {
      this.#stop();
      const followed = (this.#followed = { channel: `view/${name}`, code });
      this.#connection.listen(followed.channel, (_, view) => {
        if (this.#followed === followed && isView(view)) this.#setView(view);
      });
      this.#rejoin();
    } else if (bounds) {
      const view = {
        bounds: bounds.split(",").map(Number),
        route: link.get("route") ?? "",
        vehicle: link.get("vehicle") || null,
        cells: link.get("cells") !== "false",
      };
      if (isView(view)) this.#setView(view);
    }
  }

  async #start() {
    this.#stop();
    const [name, code] = [randomText(), randomText()];
    this.#led = { channel: `view/${name}`, code };
    const error = await this.#lead(this.#led);
    if (error) {
      this.#led = null;
      const { bounds, route, vehicle, cells } = this.#getView();
      const view = { bounds: bounds.join(), route, vehicle: vehicle ?? "", cells: String(cells) };
      this.#show(
        `This link opens the view as it is now. Nobody can follow you: ${error}.`,
        linkWith(view),
      );
    } else {
      this.#show("Anyone with this link follows your view.", linkWith({ follow: name, code }));
    }
  }

  /** @param {{channel: string, code: string}} shared */
  async #lead({ channel, code }) {
    const error =
      (await this.#connection.request(CREATE, { 2: channel, 3: "TEMPORARY", 4: "PRIVATE" })) ||
      (await this.#connection.request(INVITE, { 2: channel, 4: code, 5: "INGRESS" })) ||
      (await this.#connection.request(OPEN, { 2: channel, 3: "EGRESS" }));
    if (!error) this.viewChanged();
    return error;
  }

  async #rejoin() {
    if (this.#led) await this.#lead(this.#led);
    const followed = this.#followed;
    if (!followed) return;
    const request = { 2: followed.channel, 3: "INGRESS", 5: followed.code, 6: true };
    const error = await this.#connection.request(OPEN, request);
    if (followed !== this.#followed) return;
    const isFollowing = error === "" || error === "already open";
    this.#show(
      isFollowing ? "You are following a shared view." : "The view is not being shared now.",
    );
  }

  #stop() {
    if (this.#led) this.#connection.request(DELETE_CHANNEL, { 2: this.#led.channel });
    if (this.#followed) {
      this.#connection.request(CLOSE, { 2: this.#followed.channel });
      history.replaceState(null, "", location.pathname);
    }
    this.#led = this.#followed = null;
    this.#show("");
  }

  /** @param {string} state @param {string} [link] */
  #show(state, link = "") {
    const [input, action] = [field("sharing-link"), byId("sharing-action")];
    byId("share").textContent = this.#led ? "Stop sharing" : "Share view";
    byId("share").ariaPressed = String(this.#led !== null);
    byId("sharing").hidden = state === "";
    byId("sharing-state").textContent = state;
    input.value = link;
    input.hidden = link === "";
    action.textContent = link ? "Copy link" : "Leave";
    action.onclick = async () => {
      if (!link) return this.#stop();
      input.select();
      // Browsers offer the clipboard only to secure pages. Elsewhere the link stays selected.
      if (!isSecureContext) return;
      await navigator.clipboard.writeText(link);
      action.textContent = "Copied";
    };
  }
}
