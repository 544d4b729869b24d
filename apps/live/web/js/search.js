// The search box: routes, and the vehicles and stops that pass the route filter.

import { knownRoutes } from "./controls.js";
import { byId, field, say } from "./dom.js";
import { element } from "./draw/elements.js";
import { nameOf } from "./fleet.js";
import { pickRoute, pickStop, pickVehicle } from "./picks.js";
import { scene } from "./scene.js";

const MOST_RESULTS = 8;

/** @typedef {{title: string, note: string, texts: (string | null | undefined)[], pick: () => void}} Result */

/** @returns {Result[][]} Of each kind. */
function everything() {
  const counts = scene.fleet.routes();
  const routes = knownRoutes().map((id) => {
    const [name, longName] = [scene.routeName(id), scene.network.value?.routes.get(id)?.longName];
    const texts = [id, name, `route ${name}`, longName];
    const note = `${counts.get(id) ?? 0} on the map`;
    return { title: `Route ${name}`, note, texts, pick: () => pickRoute(id) };
  });
  const vehicles = scene.vehicles.map(({ report }) => ({
    title: nameOf(report),
    note: report.routeId ? `route ${scene.routeName(report.routeId)}` : "vehicle",
    texts: [report.id, report.label, report.tripId],
    pick: () => pickVehicle(report.id),
  }));
  const { route } = scene.view;
  const stops = [...(scene.network.value?.stops.values() ?? [])]
    .filter(({ routes }) => !route || routes.includes(route))
    .map(({ id, name }) => ({
      title: name,
      note: `stop ${id}`,
      texts: [id, name],
      pick: () => pickStop(id),
    }));
  return [routes, vehicles, stops];
}

/** Without case and accents. @param {string | null | undefined} text */
function plain(text) {
  return (text ?? "").normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().trim();
}

/** Exact matches first, and no kind crowds out the others. @param {string} query */
function find(query) {
  /** @param {Result} result */
  const isExact = ({ texts }) => texts.some((text) => plain(text) === query);
  /** @param {Result} a @param {Result} b */
  const exactFirst = (a, b) => +isExact(b) - +isExact(a);
  /** @param {Result} result */
  const matches = ({ texts }) => texts.some((text) => plain(text).includes(query));
  const kinds = everything()
    .map((kind) => kind.filter(matches))
    .filter((kind) => kind.length > 0);
  const each = Math.ceil(MOST_RESULTS / kinds.length);
  /** @param {Result[]} kind */
  const best = (kind) => [...new Set([...kind.filter(isExact), ...kind])].slice(0, each);
  return kinds.flatMap(best).sort(exactFirst).slice(0, MOST_RESULTS);
}

export function startSearch() {
  const [input, list] = [field("search"), byId("results")];
  /** @type {Result[]} */
  let results = [];
  let active = 0;

  /** @param {number} index */
  const activate = (index) => {
    active = (index + results.length) % results.length;
    [...list.children].forEach((item, at) =>
      item.setAttribute("aria-selected", `${at === active}`),
    );
    input.setAttribute("aria-activedescendant", `result-${active}`);
    list.children[active].scrollIntoView({ block: "nearest" });
  };

  /** @param {string} query Empty to close the list. */
  const show = (query) => {
    results = query ? find(query) : [];
    const items = results.map(({ title, note }, index) => {
      const item = element("li", element("span", title), element("small", note));
      item.setAttribute("role", "option");
      return Object.assign(item, { id: `result-${index}`, onclick: () => pick(index) });
    });
    list.replaceChildren(...items);
    list.hidden = items.length === 0;
    input.setAttribute("aria-expanded", String(!list.hidden));
    input.removeAttribute("aria-activedescendant");
    if (!list.hidden) activate(0);
    const where = scene.view.route && ` on route ${scene.routeName(scene.view.route)}`;
    say("no-results", query && list.hidden ? `Nothing matches${where}` : "");
  };

  /** @param {number} index */
  const pick = (index) => {
    const result = results[index];
    input.value = "";
    show("");
    result.pick();
  };

  input.oninput = input.onfocus = () => show(plain(input.value));
  input.onblur = () => show("");
  // A press on the list would take the focus, and so close it before the click.
  list.onmousedown = (event) => event.preventDefault();
  input.onkeydown = (event) => {
    if (event.key === "Escape" && input.value) return event.stopPropagation();
    if (list.hidden || event.isComposing) return;
    if (event.key === "ArrowDown") activate(active + 1);
    else if (event.key === "ArrowUp") activate(active - 1);
    else if (event.key === "Enter") pick(active);
    else return;
    event.preventDefault();
  };
}
