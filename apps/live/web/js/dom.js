// Finding the page's elements, and changing them without disturbing whoever uses them.

import { element } from "./draw/elements.js";

/** @param {string} id */
export function byId(id) {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found;
}

/** @param {string} id */
export function field(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

/** Writes only a change, since a screen reader announces each write. @param {string} id @param {string} text */
export function say(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

/**
 * Replaces what an element holds if that differs, and keeps the focus on the same `data-key`.
 * @param {string} id
 * @param {...(Node | string)} children
 */
export function refill(id, ...children) {
  const container = byId(id);
  const fresh = /** @type {HTMLElement} */ (container.cloneNode());
  fresh.append(...children);
  if (fresh.isEqualNode(container)) return;
  const keyed = () => [...container.querySelectorAll("[data-key]")];
  const key = keyed()
    .find((item) => item === document.activeElement)
    ?.getAttribute("data-key");
  container.replaceChildren(...fresh.childNodes);
  const successor = keyed().find((item) => item.getAttribute("data-key") === key);
  if (successor instanceof HTMLElement) successor.focus({ preventScroll: true });
}

/**
 * @param {string} id Of a select.
 * @param {string[][]} options Value and text.
 * @param {string} value
 */
export function offer(id, options, value) {
  refill(id, ...options.map(([value, text]) => new Option(text, value)));
  if (field(id).value !== value) field(id).value = value;
}

/**
 * @param {string} key Tells it from the other buttons of its list.
 * @param {() => void} press
 * @param {...(Node | string)} children
 */
export function button(key, press, ...children) {
  const made = element("button", ...children);
  made.dataset.key = key;
  onPress(made, press);
  return made;
}

/** A double click counts once, so it does not undo itself. @param {HTMLElement} target @param {() => void} press */
export function onPress(target, press) {
  target.addEventListener("click", ({ detail }) => detail < 2 && press());
}

/**
 * A line of a list: a title above a note, and a value at the right.
 * @param {string} title
 * @param {string} note
 * @param {Node | string} value
 */
export function entry(title, note, value) {
  return [element("span", element("span", title), element("small", note)), element("b", value)];
}

/** @param {string} text @param {string} color */
export function colored(text, color) {
  const made = element("span", text);
  made.style.color = color;
  return made;
}

/**
 * Makes a function that has `action` run soon, and at most once in `millis`.
 * @param {number} millis
 * @param {() => void} action
 */
export function throttled(millis, action) {
  let isPlanned = false;
  let lastRun = -Infinity;
  const run = () => {
    isPlanned = false;
    lastRun = performance.now();
    action();
  };
  return () => {
    if (!isPlanned) setTimeout(run, Math.max(0, lastRun + millis - performance.now()));
    isPlanned = true;
  };
}

/** Makes a function that tells whether its arguments differ from those of its last call. */
export function changeDetector() {
  /** @type {unknown[] | null} */
  let last = null;
  return (/** @type {unknown[]} */ ...values) => {
    const differs = values.some((value, index) => !last || value !== last[index]);
    last = values;
    return differs;
  };
}
