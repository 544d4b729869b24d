// Keeps the view in the address, and acts on an address that is opened or pasted.

import { tryToken } from "./access.js";
import { camera, map } from "./camera.js";
import { throttled } from "./dom.js";
import { scene } from "./scene.js";
import { session } from "./together/session.js";
import { readView, writeView } from "./view.js";

/** Safari allows 100 changes of the address in 30 s. */
const WRITE_MILLIS = 350;

/** The address as we last read or wrote it. */
let known = "";

function writeAddress() {
  // Something was pasted, and its event is yet to come.
  if (location.hash !== known) return;
  const view = writeView(scene.namedView, camera.isAutomatic ? null : camera.bounds());
  const text = session.role === "follower" ? session.invitation : view;
  if (text === known.slice(1)) return;
  history.replaceState(null, "", location.pathname + location.search + (text && `#${text}`));
  known = location.hash;
}

function openAddress() {
  known = location.hash;
  // Tokens often have a plus, which a query would take for a space.
  const token = new URLSearchParams(known.slice(1).replaceAll("+", "%2B")).get("token");
  const link = new URLSearchParams(known.slice(1));
  link.delete("token");
  const [name, code] = [link.get("follow"), link.get("code")];
  if (token) tryToken(token);
  if (name && code) {
    session.follow({ name, code });
  } else if (!token || [...link].length > 0) {
    if (session.role === "follower") session.end();
    camera.showView(readView(link));
  }
  // At once, since the token should not stay on the screen or end up in a copied address.
  writeAddress();
}

export function startAddress() {
  const writeSoon = throttled(WRITE_MILLIS, writeAddress);
  scene.onChange(writeSoon);
  map.on("moveend", writeSoon);
  addEventListener("hashchange", openAddress);
  openAddress();
}
