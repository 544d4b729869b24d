// Tells whether what the map shows is current, and whether it is real.

import { byId, duration, element } from "./dom.js";

/** Feeds are polled every 30 s or so. After this long without a record, something is wrong. */
const LATE_MILLIS = 120_000;

/** Reports this much older than their publishing come from a recording. */
const REPLAY_MILLIS = 3_600_000;

/**
 * The object of `rtd/status`. Its times are by the gateway's clock.
 * @typedef {object} Status
 * @property {number} now
 * @property {number} vehicles
 * @property {number} simulated
 * @property {number | null} lastPublished
 * @property {number | null} newestReport
 * @property {number} windowSeconds
 * @property {Record<string, string>} problems
 */

/** @param {string} state @param {string} headline @param {string} detail */
function show(state, headline, detail) {
  byId("health").dataset.state = state;
  byId("health").replaceChildren(element("b", headline), " ", detail);
}

export function showConnectionLost() {
  show("down", "Reconnecting", "positions may be out of date");
}

/** @param {Status} status */
export function showHealth(status) {
  const { now, lastPublished, newestReport } = status;
  const problems = Object.entries(status.problems).map(
    ([check, detail]) => `${check}: ${detail || "failing"}`,
  );
  byId("problems").textContent = problems.join("\n");
  byId("problems").hidden = problems.length === 0;
  byId("simulated").hidden = status.simulated === 0;
  byId("empty").hidden = status.vehicles > 0;
  byId("legend-window").textContent = `${duration(status.windowSeconds * 1000)} average`;

  if (lastPublished === null) return show("waiting", "Waiting", "for the first positions");
  const age = `updated ${duration(now - lastPublished)} ago`;
  if (now - lastPublished > LATE_MILLIS) return show("late", "No new data", age);
  if (problems.length > 0) return show("late", "Degraded", age);
  if (newestReport !== null && lastPublished - newestReport > REPLAY_MILLIS) {
    const format = /** @type {const} */ ({ dateStyle: "medium", timeStyle: "medium" });
    return show("live", "Replay", `of ${new Date(newestReport).toLocaleString([], format)}`);
  }
  show("live", "Live", age);
}
