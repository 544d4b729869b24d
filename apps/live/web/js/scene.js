// All that the page knows and the visitor has chosen. Each part of the page draws itself from this
// whenever it changes, which is at least once a second.

import { Polled, address } from "./api.js";
import { changeDetector, throttled } from "./dom.js";
import { clockOf, unitsOf } from "./draw/format.js";
import { delayScale, speedScale } from "./draw/scales.js";
import { Fleet } from "./fleet.js";
import { prepareCells, prepareNetwork, prepareSegments } from "./places.js";
import { readView } from "./view.js";

const REDRAW_MILLIS = 200;

/** A city's segments are a large answer, and an hour's average changes slowly. */
const SEGMENT_POLL_MILLIS = 20_000;

/** Layers that are made from the timetable, and layers that tell of the present alone. */
const OF_THE_TIMETABLE = ["routes", "stops", "segments"];
const OF_THE_PRESENT = ["segments", "alarms"];

/** Layers that start hidden where another says the same more exactly. @type {Record<string, string>} */
const STANDS_IN_FOR = { cells: "segments", paths: "routes" };

/**
 * An object of `rtd/feeds`.
 * @typedef {object} Feed
 * @property {string | null} name
 * @property {"waiting" | "live" | "behind" | "quiet" | "replay" | "ended"} state
 * @property {number | null} clock
 * @property {number | null} lastPublished
 * @property {number | null} behindSeconds
 * @property {number} vehicles
 * @property {number} simulated
 * @property {number} windowSeconds
 * @property {string | null} timetable
 * @property {string | null} timeZone
 * @property {number} earlySeconds
 * @property {number} lateSeconds
 * @property {Record<string, string>} problems
 */

/**
 * @typedef {object} Alarm
 * @property {string} kind
 * @property {string} vehicleId
 * @property {string | null} label
 * @property {string | null} routeId
 * @property {number} timestamp
 * @property {number} lon
 * @property {number} lat
 */

class Scene extends EventTarget {
  view = readView(new URLSearchParams()).view;
  /** The card that a button has opened. It is the visitor's own, and no part of the view. */
  panel = "";
  isSketching = false;

  units = unitsOf("imperial");
  speedScale = speedScale(this.units);
  delayScale = delayScale();
  hasArchive = false;

  /** @type {Map<string, Feed>} */
  feeds = new Map();
  /** The one that is shown. @type {Feed | undefined} */
  feed;
  gatewayNow = 0;
  /** Gives a time of day in the feed's zone. */
  clock = clockOf();
  #zoneChanged = changeDetector();
  present = new Fleet();
  past = new Fleet();

  /** Has the page drawn again soon. */
  changed = throttled(REDRAW_MILLIS, () => this.redraw());

  network = new Polled(prepareNetwork, this.changed, Infinity);
  cells = new Polled(prepareCells, this.changed);
  segments = new Polled(prepareSegments, this.changed, SEGMENT_POLL_MILLIS);
  alarms = new Polled(({ alarms }) => /** @type {Alarm[]} */ (alarms), this.changed);

  /** @param {() => void} draw */
  onChange(draw) {
    this.addEventListener("change", draw);
  }

  redraw() {
    const feeds = [...this.feeds.keys()].sort().flatMap((name) => this.feeds.get(name) ?? []);
    const candidates = [this.feeds.get(this.feed?.name ?? ""), ...feeds];
    const named = this.view.feed ? this.feeds.get(this.view.feed) : undefined;
    this.feed = named ?? candidates.find((feed) => feed?.vehicles) ?? feeds[0];

    if (this.#zoneChanged(this.timeZone)) this.clock = clockOf(this.timeZone);
    this.delayScale = delayScale(this.feed?.earlySeconds, this.feed?.lateSeconds);

    const { route } = this.view;
    // The version is in the address so that a new one is fetched.
    const version = this.feed?.timetable;
    this.network.want(version ? this.address("api/network", { version }) : null);
    if (!this.shows("cells")) this.cells.want(null);
    else if (this.isPast) this.cells.chase(this.address("api/past/cells", { route, to: this.now }));
    else this.cells.want(this.address("api/cells", { route }));
    this.segments.want(this.shows("segments") ? this.address("api/segments", { route }) : null);
    this.alarms.want(this.isPast ? null : this.address("api/alarms", { route }));
    this.dispatchEvent(new Event("change"));
  }

  /** A choice of the visitor's. @param {Partial<import("./view.js").View>} choice */
  choose(choice) {
    this.view = { ...this.view, ...choice };
    this.dispatchEvent(new Event("steer"));
    this.redraw();
  }

  /** The view with its feed named, so that it means the same to anybody. */
  get namedView() {
    const feed = this.feeds.size > 1 ? this.feed?.name : null;
    return { ...this.view, feed: feed ?? this.view.feed };
  }

  /** An address about the feed that is shown. @param {string} path @param {Parameters<typeof address>[1]} query */
  address(path, query = {}) {
    return this.feed ? address(path, { feed: this.feed.name, ...query }) : null;
  }

  get hasTimetable() {
    return Boolean(this.feed?.timetable);
  }

  get isPast() {
    return this.hasArchive && this.view.at !== null;
  }

  get fleet() {
    return this.isPast ? this.past : this.present;
  }

  /** The vehicles that pass the route filter. */
  get vehicles() {
    return this.fleet.onRoute(this.view.route);
  }

  get vehicle() {
    return this.fleet.vehicles.get(this.view.vehicle);
  }

  get stop() {
    return this.network.value?.stops.get(this.view.stop);
  }

  /** The time that ages are counted to. A replay has its own; a feed that is behind does not. */
  get now() {
    if (this.isPast) return this.view.at ?? 0;
    const { state, clock, lastPublished } = this.feed ?? {};
    if (!clock || state === "behind") return this.gatewayNow;
    return state === "ended" || !lastPublished ? clock : clock + this.gatewayNow - lastPublished;
  }

  /** The agency's, if the timetable tells. */
  get timeZone() {
    return this.feed?.timeZone ?? undefined;
  }

  /** @param {number} millis */
  dateText(millis) {
    const { timeZone } = this;
    const format = /** @type {const} */ ({ dateStyle: "medium", timeStyle: "short" });
    return new Date(millis).toLocaleString("en", { ...format, hourCycle: "h23", timeZone });
  }

  /** @param {string} id */
  routeName(id) {
    return this.network.value?.routes.get(id)?.name ?? id;
  }

  get colorsByDelay() {
    return this.hasTimetable && this.view.color === "delay";
  }

  /** @param {string} layer */
  offers(layer) {
    if (this.isPast && OF_THE_PRESENT.includes(layer)) return false;
    return this.hasTimetable || !OF_THE_TIMETABLE.includes(layer);
  }

  /** @param {string} layer */
  shows(layer) {
    const switched = this.view.layers.split(",");
    if (!this.offers(layer) || switched.includes(`-${layer}`)) return false;
    return (
      switched.includes(layer) || !(layer in STANDS_IN_FOR && this.offers(STANDS_IN_FOR[layer]))
    );
  }

  /** @param {string} layer @param {boolean} isShown */
  switchLayer(layer, isShown) {
    const others = this.view.layers.split(",").filter((it) => it && it.replace("-", "") !== layer);
    this.choose({ layers: [...others, isShown ? layer : `-${layer}`].join() });
  }
}

export const scene = new Scene();
