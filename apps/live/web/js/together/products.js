// Products: overlays that are saved under a name, each in a public, persistent channel.

import { Polled, address, fetchJson } from "../api.js";
import { camera } from "../camera.js";
import { connection } from "../connection.js";
import { button, byId, entry, field, refill, say } from "../dom.js";
import { classed, element } from "../draw/elements.js";
import { counted } from "../draw/format.js";
import { scene } from "../scene.js";
import { CLOSE, CREATE, DELETE, DELETE_CHANNEL, OPEN } from "../wire.js";
import { GEOJSON, overlayOf, overlays, placesOf } from "./overlays.js";

/** @typedef {{name: string, overlays: number}} Product */

const PRODUCT_ZOOM = 14;
const NAME_TAKEN = "the name is taken";

const products = new Polled((/** @type {Product[]} */ answer) => answer, scene.changed);

/** What the visitor has been asked about, and does by pressing again. */
let asked = "";

/** @param {Promise<string>[]} requests */
async function succeed(...requests) {
  const error = (await Promise.all(requests)).find((error) => error);
  if (error) throw new Error(error);
}

/** Whether this is the second press. @param {string} deed */
function isConfirmed(deed) {
  const isAgain = asked === deed;
  asked = isAgain ? "" : deed;
  return isAgain;
}

/** @param {string} name @returns {Promise<{id: string}[]>} */
async function featuresOf(name) {
  return (await fetchJson(address("api/product", { name }))).features;
}

/** @param {string} name */
async function save(name) {
  const [channel, { all }] = [`product/${name}`, overlays];
  if (all.length === 0) return "Draw something first.";
  const error = await connection.request(CREATE, { 2: channel, 3: "PERSISTENT", 4: "PUBLIC" });
  if (error && error !== NAME_TAKEN) throw new Error(error);
  if (error && !isConfirmed(`save ${name}`)) return `“${name}” exists. Save again to replace it.`;
  const gone = (await featuresOf(name)).filter(({ id }) => !all.some((it) => it.id === id));
  try {
    await succeed(connection.request(OPEN, { 2: channel, 3: "EGRESS" }));
    // The old ones go last, so that a failure half-way loses nothing.
    await succeed(
      ...all.map((overlay) => connection.publish(channel, overlay.id, overlay, GEOJSON)),
    );
    await succeed(...gone.map(({ id }) => connection.request(DELETE, { 2: channel, 3: id })));
  } finally {
    connection.request(CLOSE, { 2: channel });
  }
  return `Saved “${name}” with ${counted(all.length, "overlay")}.`;
}

/** Adds its overlays to those on the map. @param {string} name */
async function open(name) {
  const features = await featuresOf(name);
  const found = features.flatMap((feature) => overlayOf(feature.id, feature) ?? []);
  await succeed(...found.map((overlay) => overlays.put(overlay)));
  if (!scene.shows("overlays")) scene.switchLayer("overlays", true);
  if (found.length > 0) camera.visit(found.flatMap(placesOf), PRODUCT_ZOOM);
  field("product-name").value = name;
  const others = features.length - found.length;
  return `Opened “${name}”.${others ? ` The map cannot draw ${counted(others, "shape")} of it.` : ""}`;
}

/** @param {string} name */
async function remove(name) {
  if (!isConfirmed(`delete ${name}`)) return `Press again to delete “${name}” for everybody.`;
  await succeed(connection.request(DELETE_CHANNEL, { 2: `product/${name}` }));
  byId("product-name").focus();
  return `Deleted “${name}”.`;
}

let isBusy = false;

/** @param {(name: string) => Promise<string>} deed @param {string} name */
async function attempt(deed, name) {
  if (isBusy) return;
  isBusy = true;
  say("product-state", "Working…");
  say("product-state", await deed(name).catch(({ message }) => `That did not work: ${message}`));
  isBusy = false;
  products.expire();
  scene.redraw();
}

/** @param {Product} product */
function productItem({ name, overlays: count }) {
  const parts = entry(name, counted(count, "overlay"), "");
  const href = address("api/product", { name });
  const link = Object.assign(element("a", "GeoJSON"), { href, download: `${name}.geojson` });
  link.setAttribute("aria-label", `GeoJSON of ${name}`);
  const item = element(
    "li",
    button(`open ${name}`, () => attempt(open, name), ...parts),
    link,
  );
  if (connection.client?.canWrite) {
    const cross = item.appendChild(button(`delete ${name}`, () => attempt(remove, name), "✕"));
    cross.setAttribute("aria-label", `Delete ${name}`);
  }
  return item;
}

export function startProducts() {
  byId("product-form").onsubmit = (event) => {
    event.preventDefault();
    attempt(save, field("product-name").value.trim());
  };
  // The second half of a double click is no confirmation.
  byId("product-save").addEventListener(
    "click",
    (event) => event.detail > 1 && event.preventDefault(),
  );
  scene.onChange(() => {
    const listed = products.want(scene.panel === "together" ? "api/products" : null);
    byId("product-form").hidden = connection.client?.canWrite === false;
    const none = classed("li", "nothing", listed ? "None has been saved yet." : products.excuse);
    refill("product-list", ...(listed?.length ? listed.map(productItem) : [none]));
  });
}
