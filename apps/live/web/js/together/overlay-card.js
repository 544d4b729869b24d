// Shows the overlays: on the map with their notes, and as a list to change them in.

import { camera, map } from "../camera.js";
import { button, byId, entry, onPress, refill, say } from "../dom.js";
import { classed, element } from "../draw/elements.js";
import { scene } from "../scene.js";
import { GEOJSON, overlays, placesOf } from "./overlays.js";
import { KINDS, OVERLAY_STYLE, editOverlay, shapeOf } from "./sketch.js";

/** @typedef {import("./overlays.js").Overlay} Overlay */

const OVERLAY_ZOOM = 14;
const LONGEST_LABEL = 80;

/** @type {Map<Overlay, L.Layer>} */
const drawn = new Map();

/** @param {Overlay} overlay */
function draw(overlay) {
  const { geometry, properties } = overlay;
  const shape = shapeOf(geometry.type, placesOf(overlay), OVERLAY_STYLE);
  const { note } = properties;
  const label = element(
    "span",
    note.length > LONGEST_LABEL ? `${note.slice(0, LONGEST_LABEL)}…` : note,
  );
  if (note)
    shape.bindTooltip(label, {
      permanent: true,
      direction: "top",
      offset: [0, -8],
      className: "note",
      opacity: 1,
    });
  return shape.addTo(map);
}

/** @param {string} error */
function showError(error) {
  say("overlay-state", error && `That did not work: ${error}.`);
}

/** @param {Overlay} overlay */
function overlayItem(overlay) {
  const { id } = overlay;
  const { name } = KINDS[overlay.geometry.type];
  const title = overlay.properties.note || name;
  const note = overlays.channel && overlays.own.has(id) ? `${name}, which only you see` : name;
  // The list is not made again when only a shape changes, so each press looks it up.
  const current = () => overlays.all.find((it) => it.id === id) ?? overlay;
  const visit = () => camera.visit(placesOf(current()), OVERLAY_ZOOM);
  const item = element("li", button(`show ${id}`, visit, ...entry(title, note, "")));
  if (!overlays.canChange(id)) return item;

  const edit = button(`edit ${id}`, () => editOverlay(current()), "Edit");
  const remove = button(`remove ${id}`, () => overlays.remove(id).then(showError), "✕");
  remove.addEventListener("click", () => byId("draw-Point").focus());
  edit.setAttribute("aria-label", `Edit ${title}`);
  remove.setAttribute("aria-label", `Remove ${title}`);
  item.append(edit, remove);
  return item;
}

function showOverlays() {
  const { all } = overlays;
  const wanted = new Set(scene.shows("overlays") ? all : []);
  for (const [overlay, layer] of drawn) {
    if (wanted.has(overlay)) continue;
    layer.remove();
    drawn.delete(overlay);
  }
  for (const overlay of wanted) if (!drawn.has(overlay)) drawn.set(overlay, draw(overlay));

  if (scene.panel !== "together") return;
  byId("overlay-export").hidden = all.length === 0;
  const none = classed("li", "nothing", "Mark a place, a detour or an area, with a note.");
  refill("overlay-list", ...(all.length > 0 ? all.map(overlayItem) : [none]));
}

function exportOverlays() {
  const text = JSON.stringify({ type: "FeatureCollection", features: overlays.all });
  const href = URL.createObjectURL(new Blob([text], { type: GEOJSON }));
  Object.assign(element("a"), { href, download: "overlays.geojson" }).click();
  URL.revokeObjectURL(href);
}

export function startOverlayCard() {
  scene.onChange(showOverlays);
  onPress(byId("overlay-export"), exportOverlays);
}
