// Going to a route, a vehicle or a stop that the visitor has picked from a list.

import { camera } from "./camera.js";
import { focusCard } from "./cards/slot.js";
import { scene } from "./scene.js";

const VEHICLE_ZOOM = 13.5;
const STOP_ZOOM = 15;

/** @param {string} route Empty for all. */
export function pickRoute(route) {
  const { vehicle, stop } = scene.view;
  scene.choose({
    route,
    direction: "",
    vehicle: !route || scene.vehicle?.report.routeId === route ? vehicle : "",
    stop: !route || scene.stop?.routes.includes(route) ? stop : "",
  });
  camera.fit();
}

/** @param {string} id */
export function pickVehicle(id) {
  const report = scene.fleet.vehicles.get(id)?.report;
  if (!report) return;
  const route = report.routeId === scene.view.route ? scene.view.route : "";
  focusCard(() => scene.choose({ vehicle: id, stop: "", route }));
  camera.visit([[report.lat, report.lon]], VEHICLE_ZOOM);
}

/** @param {string} id */
export function pickStop(id) {
  const stop = scene.network.value?.stops.get(id);
  if (!stop) return;
  focusCard(() => scene.choose({ stop: id, vehicle: "" }));
  camera.visit([[stop.lat, stop.lon]], STOP_ZOOM);
}
