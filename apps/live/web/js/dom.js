// Finding and making elements. Text only ever enters the page as text nodes.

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

/**
 * @param {keyof HTMLElementTagNameMap} tag
 * @param {...(Node | string)} children
 */
export function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/** Fills in one of the totals. @param {string} noun @param {number} count */
export function showCount(noun, count) {
  byId(`${noun}-count`).textContent = count.toLocaleString();
  byId(`${noun}-noun`).textContent = count === 1 ? noun : `${noun}s`;
}

/** A duration in its largest whole unit. @param {number} millis */
export function duration(millis) {
  const seconds = Math.max(0, Math.round(millis / 1000));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return `${Math.floor(seconds / 3600)} h`;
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
