// The pins, lines and areas on the map, as GeoJSON Features. Those of a session are everybody's,
// and the others are this tab's own. Both survive a reload.

import { connection } from "../connection.js";
import { scene } from "../scene.js";
import { recall, remember } from "../storage.js";
import { DELETE, jsonOf } from "../wire.js";

export const GEOJSON = "application/geo+json";

/**
 * @typedef {object} Overlay
 * @property {"Feature"} type
 * @property {string} id
 * @property {{type: "Point" | "LineString" | "Polygon", coordinates: any}} geometry
 * @property {{note: string}} properties
 */

/** @param {any} place */
function isPlace(place) {
  return (
    Array.isArray(place) &&
    place.every(Number.isFinite) &&
    Math.abs(place[0]) <= 360 &&
    Math.abs(place[1]) <= 90
  );
}

/** @param {any} line @param {number} least */
function isLine(line, least) {
  return Array.isArray(line) && line.length >= least && line.every(isPlace);
}

/** @param {any} geometry */
function isDrawable(geometry) {
  const { type, coordinates } = geometry ?? {};
  if (type === "Point") return isPlace(coordinates);
  if (type === "LineString") return isLine(coordinates, 2);
  const isRings = Array.isArray(coordinates) && coordinates.length > 0;
  return type === "Polygon" && isRings && coordinates.every((ring) => isLine(ring, 4));
}

/** Any client may have written it. @param {string} id @param {any} feature @returns {Overlay | null} */
export function overlayOf(id, feature) {
  if (!isDrawable(feature?.geometry)) return null;
  const note = typeof feature.properties?.note === "string" ? feature.properties.note : "";
  return {
    type: "Feature",
    id,
    geometry: feature.geometry,
    properties: { ...feature.properties, note },
  };
}

/** @param {Overlay} overlay @returns {[number, number][]} Latitude and longitude. */
export function placesOf({ geometry: { type, coordinates } }) {
  /** @type {number[][]} */
  const line = type === "Point" ? [coordinates] : type === "Polygon" ? coordinates[0] : coordinates;
  return line.map(([lon, lat]) => [lat, lon]);
}

class Overlays {
  /** @type {Map<string, Overlay>} */
  own = new Map(recall("overlays")?.own);
  /** @type {Map<string, Overlay>} */
  shared = new Map(recall("overlays")?.shared);
  /** The session's channel, or empty. */
  channel = "";

  constructor() {
    addEventListener("pagehide", () =>
      remember("overlays", { own: [...this.own], shared: [...this.shared] }),
    );
  }

  get all() {
    return [...new Map([...this.shared, ...this.own]).values()];
  }

  /** Whether a change goes to the session. While the connection is away, it fails there. */
  get #isShared() {
    return this.channel !== "" && connection.client?.canWrite !== false;
  }

  /** @param {string} id */
  canChange(id) {
    return this.own.has(id) || this.#isShared;
  }

  /** @type {import("../connection.js").Listener} */
  receive = (id, data) => {
    const overlay = overlayOf(id, jsonOf(data));
    if (overlay) this.shared.set(id, overlay);
    else this.shared.delete(id);
    scene.changed();
  };

  /** Adds or replaces one. @param {Overlay} overlay @returns {Promise<string>} Why it failed, or nothing. */
  async put(overlay) {
    if (this.#isShared) {
      const error = await connection.publish(this.channel, overlay.id, overlay, GEOJSON);
      if (error) return error;
      this.shared.set(overlay.id, overlay);
      this.own.delete(overlay.id);
    } else {
      this.own.set(overlay.id, overlay);
    }
    scene.changed();
    return "";
  }

  /** @param {string} id */
  async remove(id) {
    const error = this.own.delete(id)
      ? ""
      : await connection.request(DELETE, { 2: this.channel, 3: id });
    if (!error && this.#isShared) this.shared.delete(id);
    scene.redraw();
    return error;
  }

  /** Makes the session's overlays this tab's own. */
  takeOver() {
    this.own = new Map([...this.shared, ...this.own]);
    this.shared.clear();
  }
}

export const overlays = new Overlays();
