// What the browser keeps: for this tab, which survives a reload, or for good.

/** @typedef {"sessionStorage" | "localStorage"} Shelf */

/** The format's version, and the gateway: several may share one host behind a proxy. @param {string} name */
function keyOf(name) {
  return `rtd-live/1${location.pathname}${name}`;
}

/** @param {string} name @param {Shelf} shelf @returns {any} Null if there is none. */
export function recall(name, shelf = "sessionStorage") {
  try {
    return JSON.parse(window[shelf].getItem(keyOf(name)) ?? "null");
  } catch {
    return null;
  }
}

/** @param {string} name @param {unknown} value @param {Shelf} shelf */
export function remember(name, value, shelf = "sessionStorage") {
  try {
    window[shelf].setItem(keyOf(name), JSON.stringify(value));
  } catch {
    // Storage is forbidden or full. The page works on, and a reload starts afresh.
  }
}

/** 21 characters that nobody can guess. */
export function randomText() {
  const words = crypto.getRandomValues(new Uint32Array(3));
  return [...words].map((word) => word.toString(36).padStart(7, "0")).join("");
}
