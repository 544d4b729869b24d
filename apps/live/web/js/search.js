// The search box and the route list.

import { byId, element, field, showCount } from "./dom.js";
import { nameOf } from "./fleet.js";

/** @typedef {import("./fleet.js").Fleet} Fleet */

const MOST_ROUTES = 3;
const MOST_RESULTS = 8;

/**
 * The items that mention `query`, exact matches first.
 * @template T
 * @param {T[]} items
 * @param {(item: T) => (string | null)[]} textsOf
 * @param {string} query In lower case.
 */
function matching(items, textsOf, query) {
  /** @param {T} item */
  const texts = (item) => textsOf(item).map((text) => text?.toLowerCase() ?? "");
  const found = items.filter((item) => texts(item).some((text) => text.includes(query)));
  return found.sort((a, b) => +texts(b).includes(query) - +texts(a).includes(query));
}

/**
 * @param {Fleet} fleet
 * @param {(route: string) => void} pickRoute
 * @param {(id: string) => void} pickVehicle
 */
export function startSearch(fleet, pickRoute, pickVehicle) {
  const [input, results] = [field("search"), byId("results")];

  /** @param {string} title @param {string} note @param {() => void} pick */
  const result = (title, note, pick) => {
    const button = element("button", element("span", title), element("small", note));
    button.onclick = () => {
      input.value = "";
      input.blur();
      results.hidden = true;
      pick();
    };
    return element("li", button);
  };

  input.oninput = input.onfocus = () => {
    const query = input.value.trim().toLowerCase();
    results.hidden = query === "";
    if (results.hidden) return;
    const routes = matching(fleet.routes(), ([id]) => [id, `route ${id}`], query)
      .slice(0, MOST_ROUTES)
      .map(([id, count]) => result(`Route ${id}`, `${count} on the map`, () => pickRoute(id)));
    const reports = [...fleet.vehicles.values()].map((vehicle) => vehicle.report);
    const vehicles = matching(reports, ({ id, label, tripId }) => [id, label, tripId], query)
      .slice(0, MOST_RESULTS - routes.length)
      .map((report) => {
        const note = report.routeId ? `route ${report.routeId}` : "";
        return result(nameOf(report), note, () => pickVehicle(report.id));
      });
    const found = [...routes, ...vehicles];
    results.replaceChildren(...(found.length > 0 ? found : [element("li", "Nothing matches")]));
  };
  input.onkeydown = ({ key }) => {
    if (key === "Enter" && !results.hidden) results.querySelector("button")?.click();
  };
  byId("map").addEventListener("pointerdown", () => (results.hidden = true));
  field("route").onchange = () => pickRoute(field("route").value);
}

/** Brings the route list up to date. @param {Fleet} fleet */
export function showRoutes(fleet) {
  const select = /** @type {HTMLSelectElement} */ (byId("route"));
  const routes = fleet.routes().map(([id]) => id);
  showCount("route", fleet.route ? 1 : routes.length);
  if (fleet.route && !routes.includes(fleet.route)) routes.push(fleet.route);
  // Replacing the options would disturb a list that is open, so only a real change does it.
  const listed = [...select.options].slice(1).map((option) => option.value);
  if (JSON.stringify(listed) !== JSON.stringify(routes)) {
    select.replaceChildren(select.options[0], ...routes.map((id) => new Option(`Route ${id}`, id)));
  }
  if (select.value !== fleet.route) select.value = fleet.route;
}
