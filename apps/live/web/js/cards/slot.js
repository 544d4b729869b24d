// The cards below the controls, of which one is open at a time, and where the focus goes with them.

import { byId, onPress } from "../dom.js";
import { scene } from "../scene.js";

/** Each has a button, `#open-<name>`. */
const PANELS = ["layers", "slowest", "alarms", "together"];
const CARDS = ["sketch", "details", "stop", ...PANELS];

/** What had the focus before a card took it. @type {Element | null} */
let opener = null;

/** The id of the open card. A selection covers a panel, which comes back when that is closed. */
export function openCard() {
  if (scene.isSketching) return "sketch";
  return scene.vehicle ? "details" : scene.stop ? "stop" : scene.panel;
}

/** Gives the focus to the card that `open` opens. @param {() => void} open */
export function focusCard(open) {
  const before = document.activeElement;
  if (!before?.closest("#details, #stop")) opener = before;
  open();
  if (openCard()) byId(openCard()).querySelector("h2")?.focus();
}

/** @param {boolean} byKeyboard A tap must not bring up a phone's keyboard by going back to a field. */
function closeCard(byKeyboard) {
  if (!openCard() || scene.isSketching) return;
  if (scene.vehicle || scene.stop) scene.choose({ vehicle: "", stop: "" });
  else scene.panel = "";
  scene.redraw();
  if (byKeyboard && opener instanceof HTMLElement) opener.focus();
  if (document.activeElement === opener && opener !== document.body) return;
  (openCard() ? byId(openCard()).querySelector("h2") : byId("map"))?.focus();
}

/** @param {string} name */
function togglePanel(name) {
  focusCard(() => {
    scene.panel = openCard() === name ? "" : name;
    if (scene.vehicle || scene.stop) scene.choose({ vehicle: "", stop: "" });
    scene.redraw();
  });
}

/** The width that a chart has in a card. @param {string} id Of what will hold it. */
export function widthOf(id) {
  return Math.max(200, byId(id).clientWidth);
}

export function startCards() {
  for (const name of PANELS) onPress(byId(`open-${name}`), () => togglePanel(name));
  for (const id of CARDS.slice(1))
    byId(`${id}-close`).onclick = ({ detail }) => closeCard(detail === 0);
  addEventListener("keydown", ({ key }) => key === "Escape" && closeCard(true));
  scene.onChange(() => {
    // Those two tell of the present.
    for (const name of ["slowest", "alarms"]) {
      byId(`open-${name}`).hidden = scene.isPast;
      if (scene.isPast && scene.panel === name) scene.panel = "";
    }
    for (const id of CARDS) byId(id).hidden = id !== openCard();
    for (const name of PANELS)
      byId(`open-${name}`).setAttribute("aria-expanded", `${name === openCard()}`);
  });
}
