// The selected vehicle's card, and its trail.

import { byId, element } from "./dom.js";
import { nameOf, project } from "./fleet.js";
import { speedColor } from "./speed.js";

/** @typedef {import("./fleet.js").Report} Report */

const COMPASS = ["N", "NE", "E", "SE", "S", "SW", "W", "NW"];
const CHART_BARS = 24;

/** @param {Report} report @returns {[string, string | null][]} */
function facts({ id, routeId, tripId, stopId, bearing, timestamp }) {
  const point = COMPASS[Math.round((bearing ?? 0) / 45) % COMPASS.length];
  return [
    ["Route", routeId],
    ["Heading", bearing === null ? null : `${point} ${bearing.toFixed(0)}°`],
    ["Reported", new Date(timestamp).toLocaleTimeString()],
    ["Vehicle id", id],
    ["Trip", tripId],
    ["Stop", stopId],
  ];
}

export class Details {
  /** @type {Report | undefined} */
  #shown;
  #fleet;
  #onTrail;

  /** @param {import("./fleet.js").Fleet} fleet @param {() => void} onTrail */
  constructor(fleet, onTrail) {
    this.#fleet = fleet;
    this.#onTrail = onTrail;
  }

  refresh() {
    const report = this.#fleet.selected?.report;
    if (report === this.#shown) return;
    if (report?.id !== this.#shown?.id) this.#showTrail([]);
    this.#shown = report;
    byId("details").hidden = !report;
    if (!report) return;

    const speed = report.milesPerHour;
    byId("details-name").textContent = nameOf(report);
    byId("details-speed").textContent = speed?.toFixed(0) ?? "–";
    byId("details-speed").style.color = speedColor(speed);
    byId("details-unit").textContent = speed === null ? "speed unknown" : "mph";
    const rows = facts(report).map(([name, value]) =>
      element("div", element("dt", name), element("dd", value ?? "unknown")),
    );
    byId("details-facts").replaceChildren(...rows);
    // Without the trail the card is still right, and the next report tries again.
    this.#fetchTrail(report).catch(() => {});
  }

  /** @param {Report} report */
  async #fetchTrail(report) {
    const response = await fetch(`map/trail?${new URLSearchParams({ vehicle: report.id })}`);
    const trail = await response.json();
    if (report === this.#shown) this.#showTrail(trail);
  }

  /** @param {Pick<Report, "location" | "milesPerHour">[]} trail */
  #showTrail(trail) {
    this.#fleet.selectedTrail = trail.map(({ location, milesPerHour }) => ({
      point: project([location.lon, location.lat]),
      milesPerHour,
    }));
    const speeds = trail.slice(-CHART_BARS).map((point) => point.milesPerHour);
    const top = Math.max(30, ...speeds.map((speed) => speed ?? 0));
    const bars = speeds.map((speed) => {
      const bar = element("i");
      bar.style.height = `${((speed ?? 0) / top) * 100}%`;
      bar.style.background = speedColor(speed);
      return bar;
    });
    byId("details-chart").replaceChildren(...bars);
    this.#onTrail();
  }
}
