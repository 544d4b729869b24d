// Puts the page together: the map, its channels, and what the visitor's actions change.

import { Basemap } from "./basemap.js";
import { CanvasLayer } from "./canvas.js";
import { Connection } from "./connection.js";
import { Details } from "./details.js";
import { byId, element, showCount, throttled } from "./dom.js";
import { Fleet, nameOf, project } from "./fleet.js";
import { showConnectionLost, showHealth } from "./health.js";
import { paintGround, paintVehicles } from "./layers.js";
import { showRoutes, startSearch } from "./search.js";
import { Sharing } from "./share.js";
import { showLegend, speedText } from "./speed.js";
import { OPEN } from "./wire.js";

const CLICK_REACH_PIXELS = 18;
const CLOSEST_FIT_ZOOM = 15;
const VEHICLE_ZOOM = 13.5;

export const fleet = new Fleet();
export const map = L.map("map", { zoomControl: false, zoomSnap: 0.25, minZoom: 2, maxZoom: 19 });
map.setView([20, 0], 3).attributionControl.setPrefix('<a href="status.html">Status</a> · Leaflet');
L.control.scale({ position: "bottomright" }).addTo(map);
L.control.zoom({ position: "bottomright" }).addTo(map);

const link = new URLSearchParams(location.hash.slice(1));
const connection = new Connection(link.get("token"));
// The token should not stay on the screen, or end up in a copied address.
if (link.has("token")) history.replaceState(null, "", location.pathname);

const basemap = new Basemap(map);
const ground = new CanvasLayer(map, "ground", (surface) => {
  basemap.paintGrid(surface);
  paintGround(surface, fleet);
});
const markers = new CanvasLayer(map, "markers", (surface) => paintVehicles(surface, fleet));
const details = new Details(fleet, () => markers.repaint());
const sharing = new Sharing(connection, currentView, showView);

/** The fleet's size when the camera last fitted itself. The visitor's first move ends that. */
let fittedTo = 0;
/** @type {Promise<unknown> | null} */
let configured = null;

function refresh() {
  if (fleet.vehicles.size > fittedTo * 1.2) {
    fittedTo = fleet.vehicles.size;
    fit(false);
  }
  showCount("vehicle", fleet.shown().length);
  byId("average-speed").textContent = fleet.averageSpeed()?.toFixed(1) ?? "–";
  byId("cells").ariaPressed = String(fleet.showsCells);
  byId("legend-cells").hidden = !fleet.showsCells;
  showRoutes(fleet);
  details.refresh();
  ground.repaint();
  markers.repaint();
}

const refreshSoon = throttled(500, refresh);

/** @param {Partial<Pick<Fleet, "route" | "selectedId" | "showsCells">>} choice */
function choose(choice) {
  fittedTo = Infinity;
  Object.assign(fleet, choice);
  if (fleet.route && fleet.selected && fleet.selected.report.routeId !== fleet.route) {
    fleet.selectedId = null;
  }
  refresh();
  sharing.viewChanged();
}

/** The part of the map that no card covers, as the padding around it. @param {number} margin */
function uncovered(margin) {
  const controls = byId("controls").getBoundingClientRect();
  const isPhone = controls.width > innerWidth * 0.8;
  const bottom = byId(byId("details").hidden ? "legend" : "details").getBoundingClientRect();
  const before = isPhone ? L.point(0, controls.bottom) : L.point(controls.right, 0);
  const after = L.point(0, isPhone ? innerHeight - bottom.top : 0);
  const around = L.point(margin, margin).divideBy(isPhone ? 3 : 1);
  return { paddingTopLeft: before.add(around), paddingBottomRight: after.add(around) };
}

/** @param {boolean} animate */
function fit(animate) {
  const bounds = fleet.bounds();
  if (bounds) map.fitBounds(bounds, { ...uncovered(36), maxZoom: CLOSEST_FIT_ZOOM, animate });
}

/** @returns {import("./share.js").View} */
function currentView() {
  const { paddingTopLeft, paddingBottomRight } = uncovered(0);
  const first = map.containerPointToLatLng(paddingTopLeft);
  const last = map.containerPointToLatLng(map.getSize().subtract(paddingBottomRight));
  const bounds = [last.lat, first.lng, first.lat, last.lng].map((degrees) => +degrees.toFixed(6));
  return { bounds, route: fleet.route, vehicle: fleet.selectedId, cells: fleet.showsCells };
}

/** @param {import("./share.js").View} view */
function showView({ bounds: [south, west, north, east], route, vehicle, cells }) {
  choose({ route, selectedId: vehicle, showsCells: cells });
  // A pixel of slack keeps rounding from costing a zoom step. Leaflet ignores a move that arrives
  // during a zoom's animation, so there is none.
  const bounds = L.latLngBounds([south, west], [north, east]);
  map.fitBounds(bounds, { ...uncovered(-3), animate: false });
}

/** @param {string} route */
function pickRoute(route) {
  choose({ route });
  fit(true);
}

/** @param {string} id */
function pickVehicle(id) {
  const report = fleet.vehicles.get(id)?.report;
  if (!report) return;
  choose({ selectedId: id, route: report.routeId === fleet.route ? fleet.route : "" });
  const maxZoom = Math.max(map.getZoom(), VEHICLE_ZOOM);
  map.fitBounds([[report.location.lat, report.location.lon]], { ...uncovered(0), maxZoom });
}

/** @param {L.LatLng} place */
function vehicleAt(place) {
  const point = map.project(place, 0);
  let reach = CLICK_REACH_PIXELS / 2 ** map.getZoom();
  let nearest;
  for (const vehicle of fleet.shown()) {
    const distance = vehicle.to.distanceTo(point);
    if (distance < reach) [nearest, reach] = [vehicle.report, distance];
  }
  return nearest;
}

const tooltip = L.tooltip({ direction: "top", offset: [0, -6] });

/** @param {L.LeafletMouseEvent} event */
function hover({ latlng }) {
  const report = vehicleAt(latlng);
  byId("map").classList.toggle("over-vehicle", report !== undefined);
  if (!report || report.id === fleet.selectedId) return void tooltip.close();
  const route = report.routeId ? ` · route ${report.routeId}` : "";
  const text = `${nameOf(report)}${route} · ${speedText(report.milesPerHour)}`;
  tooltip.setLatLng([report.location.lat, report.location.lon]);
  tooltip.setContent(element("span", text)).openOn(map);
}

async function loadTraces() {
  /** @type {[string, number[][]][]} */
  const traces = await (await fetch("map/traces")).json();
  fleet.seedTraces(new Map(traces.map(([id, points]) => [id, points.map(project)])));
  refreshSoon();
}

async function loadBasemap() {
  basemap.load(await (await fetch("map/config")).json(), () => ground.repaint());
}

connection.listen("rtd/status", (_, status) => showHealth(status));
connection.listen("rtd/fleet", (id, report) => {
  fleet.setVehicle(id, report);
  markers.repaint();
  refreshSoon();
});
connection.listen("rtd/cells", (id, cell) => {
  fleet.setCell(id, cell);
  refreshSoon();
});
connection.addEventListener("lost", showConnectionLost);
connection.addEventListener("open", () => {
  // Deletes were missed meanwhile, and each channel starts by sending all that it has.
  fleet.vehicles.clear();
  fleet.cells.clear();
  refreshSoon();
  for (const channel of ["rtd/status", "rtd/fleet", "rtd/cells"]) {
    connection.request(OPEN, { 2: channel, 3: "INGRESS" });
  }
  // If either fails, the connection is going too, and the next one tries again.
  configured ??= loadBasemap().catch(() => (configured = null));
  loadTraces().catch(() => {});
});

map.on("click", ({ latlng }) => choose({ selectedId: vehicleAt(latlng)?.id ?? null }));
map.on("mousemove", hover);
map.on("mouseout click movestart", () => tooltip.close());
map.on("move", () => sharing.viewChanged());
for (const gesture of ["pointerdown", "wheel", "keydown"]) {
  byId("map").addEventListener(
    gesture,
    () => fleet.vehicles.size > 0 && (fittedTo = Infinity),
    true,
  );
}
byId("cells").onclick = () => choose({ showsCells: !fleet.showsCells });
byId("fit").onclick = () => fit(true);
byId("details-close").onclick = () => choose({ selectedId: null });
addEventListener("keydown", ({ key }) => key === "Escape" && choose({ selectedId: null }));
addEventListener("hashchange", () => sharing.openLink(new URLSearchParams(location.hash.slice(1))));

showLegend();
startSearch(fleet, pickRoute, pickVehicle);
sharing.openLink(link);
refresh();
