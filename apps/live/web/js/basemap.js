// What lies under the fleet: tiles where they load, and otherwise a grid of coordinates.

import { element } from "./draw/elements.js";

/** Degrees between grid lines. */
const STEPS = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30];
const LEAST_GRID_PIXELS = 170;

export class Basemap {
  hasTiles = false;
  #isLoaded = false;
  #map;

  /** @param {L.Map} map */
  constructor(map) {
    this.#map = map;
  }

  /**
   * @param {{tiles: string | null, credit: string}} config
   * @param {import("./draw/format.js").Units} units
   * @param {() => void} onChange
   */
  load({ tiles, credit }, { isMetric }, onChange) {
    if (this.#isLoaded) return;
    this.#isLoaded = true;
    L.control
      .scale({ position: "bottomright", metric: isMetric, imperial: !isMetric })
      .addTo(this.#map);
    if (!tiles) return;
    const credits = this.#map.attributionControl;
    const unavailable = "Base map unavailable";
    const layer = L.tileLayer(tiles, { maxZoom: 19 }).addTo(this.#map);
    layer.once("tileerror", () => this.hasTiles || credits.addAttribution(unavailable));
    layer.once("tileload", () => {
      this.hasTiles = true;
      // Leaflet takes a credit as HTML.
      credits.removeAttribution(unavailable).addAttribution(element("span", credit).innerHTML);
      onChange();
    });
  }

  /** @param {import("./paint/canvas.js").Surface} surface */
  paintGrid({ context, toPixel, zoom }) {
    if (this.hasTiles) return;
    const view = this.#map.getBounds();
    const area = view.pad(0.2);
    const step = STEPS.find((step) => (step / 360) * 256 * 2 ** zoom >= LEAST_GRID_PIXELS) ?? 90;
    /** @param {number} lat @param {number} lon */
    const pixel = (lat, lon) => toPixel(this.#map.project([lat, lon], 0));
    /** @param {number} degrees @param {string} sides */
    const label = (degrees, sides) => `${+Math.abs(degrees).toFixed(3)}°${sides[+(degrees < 0)]}`;

    Object.assign(context, { strokeStyle: "#172130", fillStyle: "#6f819b", lineWidth: 1 });
    context.beginPath();
    for (let lon = Math.ceil(area.getWest() / step) * step; lon < area.getEast(); lon += step) {
      const [x, top] = pixel(view.getNorth(), lon);
      context.rect(Math.round(x) + 0.5, -1, 0, context.canvas.height);
      context.fillText(label(lon, "EW"), x + 5, top + 14);
    }
    for (let lat = Math.ceil(area.getSouth() / step) * step; lat < area.getNorth(); lat += step) {
      const [right, y] = pixel(lat, view.getEast());
      context.rect(-1, Math.round(y) + 0.5, context.canvas.width, 0);
      context.fillText(label(lat, "NS"), right - 52, y - 5);
    }
    context.stroke();
  }
}
