// A view is all that a visitor has chosen to see. As text it is the address after the `#`, and also
// what a session's leader sends.

/**
 * @typedef {object} View
 * @property {string} feed Empty for whichever comes first.
 * @property {string} route The one that is shown alone, or empty for all.
 * @property {string} direction Of the route's charts.
 * @property {string} vehicle
 * @property {string} stop
 * @property {string} color `delay`, or else speed.
 * @property {string} layers Those that the visitor has switched, such as `cells,-stops`.
 * @property {number | null} at A moment of the past.
 */

/** South, west, north and east, which suit a screen of any size. @typedef {number[]} Bounds */

const LATEST_MILLIS = Date.UTC(3000, 0);

/** Any text gives a view. @param {URLSearchParams} link @returns {{view: View, bounds: Bounds | null}} */
export function readView(link) {
  /** @param {string} name */
  const text = (name) => link.get(name) ?? "";
  const at = Number(text("at"));
  const bounds = text("bounds").split(",").map(Number);
  const isPlace = bounds.every((degrees, side) => Math.abs(degrees) <= (side % 2 ? 1e4 : 90));
  return {
    view: {
      feed: text("feed"),
      route: text("route"),
      direction: text("direction"),
      vehicle: text("vehicle"),
      stop: text("stop"),
      color: text("color"),
      layers: text("cells") === "false" ? "-cells" : text("layers"),
      at: at > 0 && at < LATEST_MILLIS ? Math.round(at) : null,
    },
    bounds: bounds.length === 4 && isPlace ? bounds : null,
  };
}

/** @param {View} view @param {Bounds | null} bounds */
export function writeView(view, bounds) {
  const chosen = Object.entries({ ...view, bounds }).filter(([, value]) => value);
  const link = new URLSearchParams(chosen.map(([name, value]) => [name, String(value)]));
  return link.toString().replaceAll("%2C", ",");
}
