// Drawing an overlay, or changing one. A click or a tap adds a point, and so does Enter, at the cross.

import { camera, map } from "../camera.js";
import { byId, field, onPress, say } from "../dom.js";
import { counted } from "../draw/format.js";
import { scene } from "../scene.js";
import { randomText } from "../storage.js";
import { overlays, placesOf } from "./overlays.js";

/** @typedef {import("./overlays.js").Overlay} Overlay */
/** @typedef {Overlay["geometry"]["type"]} Kind */
/** @typedef {[number, number][]} Places Latitude and longitude. */

const MOST_POINTS = 1000;

export const KINDS = {
  Point: { name: "Pin", least: 1 },
  LineString: { name: "Line", least: 2 },
  Polygon: { name: "Area", least: 3 },
};

/** Violet, which no speed and no delay has. @type {L.PathOptions} */
export const OVERLAY_STYLE = {
  color: "#d2a8ff",
  pane: "overlays",
  interactive: false,
  className: "overlay",
};

map.createPane("overlays").style.zIndex = "450";
const preview = L.layerGroup().addTo(map);

/** @type {{id: string, kind: Kind, places: Places, properties?: object}} */
let sketch = { id: "", kind: "Point", places: [] };

/** @param {Kind} kind @param {Places} places @param {L.PathOptions} style */
export function shapeOf(kind, places, style) {
  if (kind === "Point") return L.circleMarker(places[0], { ...style, radius: 7, fillOpacity: 0.6 });
  if (kind === "LineString") return L.polyline(places, { ...style, weight: 4, dashArray: "8 8" });
  return L.polygon(places, { ...style, weight: 2, fillOpacity: 0.14 });
}

/** @param {Kind} kind @param {Places} places */
function coordinatesOf(kind, places) {
  const line = places.map(([lat, lon]) => [+lon.toFixed(6), +lat.toFixed(6)]);
  if (kind !== "Polygon") return kind === "Point" ? line[0] : line;
  // GeoJSON wants a ring closed, and anticlockwise.
  const ring = [...line, line[0]];
  const turn = line.reduce(
    (sum, [x, y], at) => sum + (ring[at + 1][0] - x) * (ring[at + 1][1] + y),
    0,
  );
  return [turn > 0 ? ring.reverse() : ring];
}

function showSketch() {
  const { kind, places } = sketch;
  const missing = KINDS[kind].least - places.length;
  const style = { ...OVERLAY_STYLE, color: "#fff", className: "" };
  preview.clearLayers();
  if (kind !== "Point") preview.addLayer(shapeOf(kind, places, style));
  for (const place of places) preview.addLayer(L.circleMarker(place, { ...style, radius: 3 }));
  const count = counted(places.length, "point");
  say("sketch-state", missing > 0 ? `${count}. Add ${missing} more.` : `${count}.`);
  field("sketch-done").disabled = missing > 0;
}

/** @param {L.LatLng} place */
function addPoint(place) {
  const { lat, lng } = place.wrap();
  const last = sketch.places.at(-1);
  // A double click is one point.
  if ((last?.[0] === lat && last[1] === lng) || sketch.places.length >= MOST_POINTS) return;
  sketch.places = [...(sketch.kind === "Point" ? [] : sketch.places), [lat, lng]];
  showSketch();
}

/** @param {typeof sketch} started @param {string} note */
function begin(started, note) {
  sketch = started;
  scene.isSketching = true;
  // A follower's map must hold still meanwhile.
  scene.choose({ vehicle: "", stop: "" });
  if (!scene.shows("overlays")) scene.switchLayer("overlays", true);
  camera.isAutomatic = false;
  map.doubleClickZoom.disable();
  say("sketch-name", KINDS[sketch.kind].name);
  field("sketch-note").value = note;
  showSketch();
  byId("map").focus();
}

function end() {
  scene.isSketching = false;
  map.doubleClickZoom.enable();
  preview.clearLayers();
  scene.redraw();
  byId(`draw-${sketch.kind}`).focus();
}

async function finish() {
  const { id, kind, places } = sketch;
  const geometry = { type: kind, coordinates: coordinatesOf(kind, places) };
  const properties = { ...sketch.properties, note: field("sketch-note").value.trim() };
  const error = await overlays.put({ type: "Feature", id, geometry, properties });
  if (error) say("sketch-state", `It could not be shared: ${error}.`);
  else end();
}

/** @param {Overlay} overlay */
export function editOverlay(overlay) {
  const { id, geometry, properties } = overlay;
  const places = placesOf(overlay).slice(0, geometry.type === "Polygon" ? -1 : undefined);
  begin({ id, kind: geometry.type, places, properties }, properties.note);
  byId("sketch-note").focus();
}

export function startSketch() {
  for (const kind of /** @type {Kind[]} */ (Object.keys(KINDS))) {
    onPress(byId(`draw-${kind}`), () => begin({ id: randomText(), kind, places: [] }, ""));
  }
  map.on("click", ({ latlng }) => scene.isSketching && addPoint(latlng));
  map.on("keydown", ({ originalEvent: { key, target } }) => {
    if (scene.isSketching && key === "Enter" && target === byId("map")) addPoint(camera.center());
  });
  addEventListener("keydown", ({ key }) => key === "Escape" && scene.isSketching && end());
  byId("sketch-add").onclick = () => addPoint(camera.center());
  byId("sketch-undo").onclick = () => {
    sketch.places = sketch.places.slice(0, -1);
    showSketch();
  };
  onPress(byId("sketch-close"), end);
  byId("sketch-form").onsubmit = (event) => {
    event.preventDefault();
    finish();
  };
}
