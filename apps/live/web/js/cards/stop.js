// The selected stop's card: its next departures.

import { Polled } from "../api.js";
import { button, colored, entry, refill, say } from "../dom.js";
import { classed, element } from "../draw/elements.js";
import { delayText } from "../draw/format.js";
import { pickVehicle } from "../picks.js";
import { scene } from "../scene.js";
import { countdown } from "./vehicle.js";

/**
 * @typedef {object} Departure
 * @property {number} time
 * @property {number | null} predicted
 * @property {number | null} delaySeconds
 * @property {boolean} isExact False where the timetable promises only a headway.
 * @property {string} routeName
 * @property {string | null} headsign
 * @property {string} tripId
 * @property {string | null} vehicleId
 */

const board = new Polled(
  ({ departures }) => /** @type {Departure[]} */ (departures),
  scene.changed,
);

/** @param {Departure} departure */
function departureItem(departure) {
  const { time, predicted, delaySeconds, isExact, routeName, headsign, tripId, vehicleId } =
    departure;
  const planned = isExact ? "by the timetable" : "roughly";
  const known = delaySeconds === null ? "predicted" : delayText(delaySeconds);
  const parts = entry(
    headsign ? `${routeName} → ${headsign}` : `Route ${routeName}`,
    `${scene.clock(time)}, ${predicted === null ? planned : known}`,
    colored(countdown(time), scene.delayScale.color(delaySeconds)),
  );
  if (vehicleId === null) return element("li", element("div", ...parts));
  return element(
    "li",
    button(`${tripId} ${vehicleId}`, () => pickVehicle(vehicleId), ...parts),
  );
}

export function showStop() {
  const { stop, view, isPast } = scene;
  const query = { stop: stop?.id, route: view.route, limit: 10 };
  const departures = board.want(stop && !isPast ? scene.address("api/departures", query) : null);
  if (!stop) return;
  say("stop-name", stop.name);
  say(
    "stop-routes",
    `Stop ${stop.id} · ${stop.routes.map((id) => scene.routeName(id)).join(", ")}`,
  );
  const none = departures ? "Nothing leaves in the next 90 minutes." : board.excuse;
  const nothing = classed("li", "nothing", isPast ? "Departures are not kept for the past." : none);
  refill("stop-departures", ...(departures?.length ? departures.map(departureItem) : [nothing]));
}
