// The map, and where it looks. It fits the fleet by itself until the visitor takes over.

import { byId } from "./dom.js";
import { boundsOf } from "./fleet.js";
import { unproject } from "./places.js";
import { scene } from "./scene.js";

const CLOSEST_FIT_ZOOM = 15;

export const map = L.map("map", { zoomControl: false, zoomSnap: 0.25, minZoom: 2, maxZoom: 19 });
map.setView([20, 0], 3).attributionControl.setPrefix('<a href="status.html">Status</a> · Leaflet');

/** @param {{left: number, top: number, right: number, bottom: number}} box @param {number} margin */
function paddingAround({ left, top, right, bottom }, margin) {
  return {
    paddingTopLeft: L.point(left + margin, top + margin),
    paddingBottomRight: L.point(innerWidth - right + margin, innerHeight - bottom + margin),
  };
}

/** The part of the map that a view describes. Cards that come and go do not change it. */
function frame() {
  return byId("frame").getBoundingClientRect();
}

/** The part of the frame that no card covers now, as the padding around it. */
function uncovered() {
  const { left, top } = frame();
  let { right, bottom } = frame();
  for (const card of document.querySelectorAll(".sheet, #past, #legend")) {
    const box = card.getBoundingClientRect();
    if (box.right <= left) continue;
    if (box.left > innerWidth / 3 && box.top < innerHeight / 4) right = Math.min(right, box.left);
    else bottom = Math.min(bottom, box.top);
  }
  const margin = Math.min(36, (right - left) / 16, (bottom - top) / 16);
  return paddingAround({ left, top, right, bottom }, margin);
}

class Camera {
  isAutomatic = true;
  /** The feed and the number of its vehicles when the camera last fitted itself. */
  #fitted = { feed: "", vehicles: 0 };

  start() {
    scene.onChange(() => this.#fitGrowingFleet());
    scene.addEventListener(
      "steer",
      () => (this.isAutomatic = scene.vehicles.length === 0 && this.isAutomatic),
    );
    const steer = () => scene.dispatchEvent(new Event("steer"));
    map.on("dragstart dblclick boxzoomstart", steer);
    byId("map").addEventListener("wheel", steer, { passive: true });
    byId("map").addEventListener("touchmove", steer, { passive: true });
    byId("map").addEventListener("keydown", ({ key }) => /^(Arrow|[-+=_])/.test(key) && steer());
    byId("zoom-in").onclick = () => (steer(), map.zoomIn());
    byId("zoom-out").onclick = () => (steer(), map.zoomOut());
    byId("fit").onclick = () => (steer(), this.fit());
  }

  #fitGrowingFleet() {
    if (!this.isAutomatic) return;
    const fleet = { feed: scene.feed?.name ?? "", vehicles: scene.vehicles.length };
    if (fleet.feed === this.#fitted.feed && fleet.vehicles <= this.#fitted.vehicles * 1.2) return;
    this.#fitted = fleet;
    this.fit(false);
  }

  /** Fits the chosen route, or else the fleet. */
  fit(animate = true) {
    const shapes = scene.network.value?.routes.get(scene.view.route)?.shapes ?? [];
    const corners = shapes.flatMap(({ box }) => [box.getTopLeft(), box.getBottomRight()]);
    const bounds = corners.length
      ? L.latLngBounds(corners.map(unproject))
      : boundsOf(scene.vehicles);
    if (bounds) map.fitBounds(bounds, { ...uncovered(), maxZoom: CLOSEST_FIT_ZOOM, animate });
  }

  /** Goes to places, and at least as close as `zoom` if they fit. @param {L.LatLngExpression[]} places @param {number} zoom */
  visit(places, zoom) {
    scene.dispatchEvent(new Event("steer"));
    this.isAutomatic = false;
    const maxZoom = Math.max(map.getZoom(), zoom);
    map.fitBounds(L.latLngBounds(places), { ...uncovered(), maxZoom, animate: false });
  }

  /** The place in the middle of the frame. */
  center() {
    const { left, top, width, height } = frame();
    return map.containerPointToLatLng([left + width / 2, top + height / 2]);
  }

  /** @returns {import("./view.js").Bounds} */
  bounds() {
    const { left, top, right, bottom } = frame();
    const first = map.containerPointToLatLng([left, top]);
    const last = map.containerPointToLatLng([right, bottom]);
    return [last.lat, first.lng, first.lat, last.lng].map((degrees) => +degrees.toFixed(6));
  }

  /** Shows an address, a leader's view or another feed. @param {ReturnType<typeof import("./view.js").readView>} shown */
  showView({ view, bounds }) {
    scene.view = view;
    this.isAutomatic = bounds === null;
    this.#fitted.vehicles = 0;
    scene.redraw();
    if (!bounds) return;
    const [south, west, north, east] = bounds;
    // A little slack keeps rounding from costing a zoom step. Leaflet ignores a move that arrives
    // during a zoom's animation, so there is none.
    const options = { ...paddingAround(frame(), -3), animate: false };
    map.fitBounds(L.latLngBounds([south, west], [north, east]), options);
  }
}

export const camera = new Camera();
