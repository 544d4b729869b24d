// The chosen route's card: punctuality, headways and the time-distance chart.

import { Polled } from "../api.js";
import { byId, changeDetector, field, offer, onPress, refill, say } from "../dom.js";
import { rangeOf } from "../draw/axes.js";
import { headwayChart, headwayMeanFigures } from "../draw/headways.js";
import { punctualityBars } from "../draw/punctuality.js";
import { timeDistanceChart } from "../draw/time-distance.js";
import { scene } from "../scene.js";
import { openCard, widthOf } from "./slot.js";

const MINUTES = 90;

/**
 * @typedef {import("../draw/headways.js").Headway & {stopId: string}} StopHeadway
 * @typedef {import("../draw/headways.js").HeadwayMeans & {all: StopHeadway[]}} Headways
 *
 * @typedef {object} Direction
 * @property {number | null} directionId
 * @property {string | null} headsign
 * @property {import("../draw/punctuality.js").Visits} punctuality
 * @property {Headways} headways
 * @property {{id: string, name: string, meters: number}[]} stops
 * @property {{vehicleId: string, points: [number, number, unknown, boolean, number | null][]}[]} trips
 *
 * @typedef {object} Service
 * @property {number} from
 * @property {number} to
 * @property {import("../draw/punctuality.js").Visits} punctuality
 * @property {Direction[]} directions
 */

const service = new Polled((/** @type {Service} */ answer) => answer, scene.changed);
const chartsChanged = changeDetector();

/** The route whose card the visitor has closed, and the stop that they chose for its headways. */
let [closedRoute, headwayStop] = ["", ""];

/** @param {Direction} direction */
function titleOf({ headsign, stops }) {
  return `To ${headsign ?? stops.at(-1)?.name ?? "an unknown stop"}`;
}

/** @param {Direction} direction @param {Service} span @param {number} width */
function showTimeDistance({ stops, trips }, span, width) {
  const lines = trips.map(({ vehicleId, points }) => ({
    name: `Vehicle ${vehicleId}`,
    points: points.map(([time, meters, , bunched, scheduled]) => ({
      time,
      meters,
      scheduled,
      bunched,
    })),
  }));
  // A run that began a moment ago fills the chart too.
  const [first] = rangeOf([span.to, ...lines.flatMap(({ points }) => points[0]?.time ?? [])]);
  const from = Math.max(span.from, Math.min(first, span.to - 600_000));
  const { units, timeZone } = scene;
  // It takes what the rest of the card leaves of the screen.
  const height = Math.min(520, Math.max(260, innerHeight - 590));
  const options = { width, height, units, timeZone, from, to: span.to };
  refill("route-time-distance", timeDistanceChart({ stops, trips: lines }, options));
}

/** @param {Direction} direction @param {number} width */
function showHeadways({ headways, stops }, width) {
  refill("route-headways", headwayMeanFigures(headways));

  /** @param {string} id */
  const at = (id) => headways.all.filter(({ stopId }) => stopId === id);
  const measured = stops.filter(({ id }) => at(id).length > 0);
  // Once shown, a stop stays, so that the chart does not jump about as more are measured.
  const stop = measured.find(({ id }) => id === headwayStop) ?? measured[measured.length >> 1];
  headwayStop = stop?.id ?? "";
  byId("route-stop").hidden = !stop;
  offer(
    "route-stop",
    measured.map(({ id, name }) => [id, `At ${name}`]),
    headwayStop,
  );
  const options = { width, height: 124, timeZone: scene.timeZone };
  refill("route-headway-chart", headwayChart(at(headwayStop), options));
}

/** @param {Service} answer @param {number} width */
function showService(answer, width) {
  const { punctuality, directions } = answer;
  const rows = directions.map((it) => ({ label: titleOf(it), ...it.punctuality }));
  const whole = rows.length === 1 ? [] : [{ label: "Whole route", ...punctuality }];
  refill("route-punctuality", punctualityBars([...whole, ...rows], "Direction"));

  /** @param {Direction} direction */
  const idOf = ({ directionId }) => String(directionId);
  const direction = directions.find((it) => idOf(it) === scene.view.direction) ?? directions[0];
  byId("route-charts").hidden = !direction;
  if (!direction) return;
  offer(
    "route-direction",
    directions.map((it) => [idOf(it), titleOf(it)]),
    idOf(direction),
  );
  showTimeDistance(direction, answer, width);
  showHeadways(direction, width);
}

function showRoute() {
  const route = scene.isPast ? undefined : scene.network.value?.routes.get(scene.view.route);
  const isOpen = route !== undefined && route.id !== closedRoute;
  byId("route-card").hidden = !isOpen;
  // On a small screen another card covers it.
  byId("open-route").hidden = !route || byId("route-card").offsetWidth > 0;
  const query = { id: route?.id, minutes: MINUTES };
  const answer = service.want(isOpen ? scene.address("api/route", query) : null);
  if (!isOpen) return;

  say("route-name", `Route ${route.name}`);
  const span = answer && `${scene.clock(answer.from)} to ${scene.clock(answer.to)}`;
  const longName = route.longName === route.name ? null : route.longName;
  say("route-span", [longName, span ?? service.excuse].filter((part) => part).join(" · "));
  byId("route-answers").hidden = !answer;
  const width = widthOf("route-answers");
  if (answer && chartsChanged(answer, width, scene.view.direction, headwayStop))
    showService(answer, width);
}

export function startRouteCard() {
  scene.onChange(showRoute);
  onPress(byId("route-close"), () => {
    closedRoute = scene.view.route;
    scene.redraw();
    byId("open-route").focus();
  });
  onPress(byId("open-route"), () => {
    closedRoute = "";
    scene.redraw();
    if (openCard() && byId("route-card").offsetWidth === 0) {
      scene.panel = "";
      scene.choose({ vehicle: "", stop: "" });
    }
    byId("route-name").focus();
  });
  field("route-direction").onchange = () =>
    scene.choose({ direction: field("route-direction").value });
  field("route-stop").onchange = () => {
    headwayStop = field("route-stop").value;
    scene.redraw();
  };
}
