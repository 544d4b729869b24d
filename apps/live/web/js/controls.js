// The totals, and the choosers of feed and route.

import { camera } from "./camera.js";
import { byId, field, offer, say } from "./dom.js";
import { NO_VALUE } from "./draw/format.js";
import { averageSpeed } from "./fleet.js";
import { pickRoute } from "./picks.js";
import { scene } from "./scene.js";

const { compare } = new Intl.Collator(undefined, { numeric: true });

/** The routes of the timetable and of the vehicles, in natural order of their names. */
export function knownRoutes() {
  const ids = new Set([
    ...(scene.network.value?.routes.keys() ?? []),
    ...scene.fleet.routes().keys(),
  ]);
  return [...ids].sort((a, b) => compare(scene.routeName(a), scene.routeName(b)));
}

/** @param {string} noun @param {number} count */
function showCount(noun, count) {
  say(`${noun}-count`, count.toLocaleString("en"));
  say(`${noun}-noun`, count === 1 ? noun : `${noun}s`);
}

function showControls() {
  const { vehicles, units, view } = scene;
  const average = averageSpeed(vehicles);
  showCount("vehicle", vehicles.length);
  showCount("route", view.route ? 1 : scene.fleet.routes().size);
  say("average-speed", average === null ? NO_VALUE : units.speed(average).toFixed(1));
  say("average-noun", `${units.speedUnit} average`);

  const routes = [...new Set(["", ...knownRoutes(), view.route])];
  /** @param {string} id */
  const title = (id) => (id ? `Route ${scene.routeName(id)}` : "All routes");
  offer(
    "route",
    routes.map((id) => [id, title(id)]),
    view.route,
  );

  const feeds = [...scene.feeds.keys()].sort().map((name) => [name, name || "Unnamed feed"]);
  byId("feed").hidden = feeds.length < 2;
  offer("feed", feeds, scene.feed?.name ?? "");
}

export function startControls() {
  scene.onChange(showControls);
  field("route").onchange = () => pickRoute(field("route").value);
  field("feed").onchange = () => {
    const feed = field("feed").value;
    scene.feed = scene.feeds.get(feed);
    scene.choose({ feed, route: "", direction: "", vehicle: "", stop: "", at: null });
    camera.showView({ view: scene.view, bounds: null });
  };
}
