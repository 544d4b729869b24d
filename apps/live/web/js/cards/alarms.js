// The list of current alarms.

import { camera } from "../camera.js";
import { button, byId, entry, refill, say } from "../dom.js";
import { classed, element } from "../draw/elements.js";
import { pickVehicle } from "../picks.js";
import { scene } from "../scene.js";

const ALARM_ZOOM = 14;
const MOST_LISTED = 200;

/** @param {import("../scene.js").Alarm} alarm */
function alarmItem({ kind, vehicleId, label, routeId, timestamp, lat, lon }) {
  const route = routeId ? `Route ${scene.routeName(routeId)} · ` : "";
  // A vehicle that has been silent for long is no longer on the map.
  const visit = () =>
    scene.fleet.vehicles.has(vehicleId)
      ? pickVehicle(vehicleId)
      : camera.visit([[lat, lon]], ALARM_ZOOM);
  const parts = entry(
    label || scene.fleet.vehicles.get(vehicleId)?.report.label || vehicleId,
    `${route}raised at ${scene.clock(timestamp)}`,
    classed("span", `alarm ${kind}`, kind),
  );
  return element("li", button(`${kind} ${vehicleId}`, visit, ...parts));
}

export function showAlarms() {
  const alarms = scene.alarms.value;
  say("alarm-count", String(alarms?.length ?? ""));
  byId("alarm-count").hidden = !alarms?.length;
  if (scene.panel !== "alarms") return;
  const items = (alarms ?? []).slice(0, MOST_LISTED).map(alarmItem);
  const more = (alarms?.length ?? 0) - items.length;
  if (more > 0)
    items.push(classed("li", "nothing", `And ${more} more. Choose a route to see its own.`));
  const none = classed("li", "nothing", alarms ? "There are no alarms." : scene.alarms.excuse);
  refill("alarm-list", ...(items.length > 0 ? items : [none]));
}
