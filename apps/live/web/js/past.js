// The time slider, which shows and plays what the archive has.

import { Polled, fetchJson } from "./api.js";
import { byId, changeDetector, field, onPress, say } from "./dom.js";
import { Fleet, reportsOf } from "./fleet.js";
import { scene } from "./scene.js";

/** @typedef {import("./fleet.js").Report} Report */

/** The archive is read in pieces of this length, and only those around the moment are kept. */
const PIECE_MILLIS = 300_000;
const STEP_MILLIS = 500;
const RETRY_MILLIS = 3000;

/** The slider covers one day, so that a pixel is minutes even when the archive has months. */
const DAY_MILLIS = 86_400_000;

const span = new Polled(
  (/** @type {{from: number | null, to: number | null}} */ it) => it,
  scene.changed,
);
const feedChanged = changeDetector();

/** By their addresses. @type {Map<string, Report[]>} */
const pieces = new Map();
/** The reports of the window before the moment that is shown, oldest first. @type {Report[]} */
let recent = [];
let shown = { at: 0, pieces: "" };
let [isOpen, isPlaying, isLoading, problem] = [false, false, false, ""];

/** @param {string} id */
export function pastReportsOf(id) {
  return recent.filter((report) => report.id === id);
}

function windowMillis() {
  return (scene.feed?.windowSeconds ?? 0) * 1000;
}

/** The addresses of the pieces that have the reports from `from` to `to`. @param {number} from @param {number} to */
function piecesOf(from, to) {
  // The newest piece grows with the archive, and so gets a new address.
  const end = (span.value?.to ?? 0) + 1;
  const addresses = [];
  for (
    let start = from - (from % PIECE_MILLIS);
    start <= to && start < end;
    start += PIECE_MILLIS
  ) {
    const query = { from: start, to: Math.min(start + PIECE_MILLIS, end) };
    addresses.push(scene.address("api/past/positions", query) ?? "");
  }
  return addresses;
}

/** One at a time, so that a drag asks only for where it has got to. @param {string} address */
async function load(address) {
  isLoading = true;
  try {
    pieces.set(address, reportsOf(await fetchJson(address)));
    problem = "";
  } catch (error) {
    problem = /** @type {Error} */ (error).message;
    await new Promise((resolve) => setTimeout(resolve, RETRY_MILLIS));
  }
  isLoading = false;
  scene.redraw();
}

/** Puts each vehicle where it last reported in the window before `at`. @param {number} at */
function showMoment(at) {
  const from = at - windowMillis();
  const needed = piecesOf(from, at);
  const wanted = isPlaying ? piecesOf(from, at + PIECE_MILLIS) : needed;
  for (const address of pieces.keys()) if (!wanted.includes(address)) pieces.delete(address);
  const missing = wanted.find((address) => !pieces.has(address));
  if (missing && !isLoading) load(missing);
  if (!needed.every((address) => pieces.has(address))) return;
  if (at === shown.at && needed.join() === shown.pieces) return;

  // After a jump, nothing drove from where it was to where it is.
  if (at < shown.at || from > shown.at) scene.past = new Fleet();
  shown = { at, pieces: needed.join() };
  recent = needed
    .flatMap((address) => pieces.get(address) ?? [])
    .filter(({ timestamp }) => timestamp > from && timestamp <= at);
  scene.past.apply([...new Map(recent.map((report) => [report.id, report])).values()], true);
}

/** The days of the archive are counted back from its end. @param {number} at @param {number} from @param {number} to */
function dayAround(at, from, to) {
  const end = to - Math.max(0, Math.floor((to - at) / DAY_MILLIS)) * DAY_MILLIS;
  return [Math.max(from, end - DAY_MILLIS + 1000), Math.max(from, end)];
}

/** @param {number} at */
function goTo(at) {
  const { from, to } = span.value ?? {};
  if (!from || !to) return;
  if (at >= to) isPlaying = false;
  scene.choose({ at: Math.min(to, Math.max(from, at)) });
}

function showPast() {
  if (feedChanged(scene.feed?.name)) [scene.past, shown] = [new Fleet(), { at: 0, pieces: "" }];
  const isShown = scene.hasArchive && (isOpen || scene.isPast);
  byId("open-past").hidden = !scene.hasArchive;
  byId("open-past").setAttribute("aria-expanded", String(isShown));
  byId("past").hidden = !isShown;
  const { from, to } = span.want(isShown ? scene.address("api/past") : null) ?? {};
  if (!scene.isPast) {
    isPlaying = false;
    pieces.clear();
  }
  say("past-play", isPlaying ? "Pause" : "Play");
  for (const id of ["past-slider", "past-play"]) field(id).disabled = !to;
  if (!from || !to)
    return say("past-time", span.value ? "The archive has nothing yet." : span.excuse);

  const at = scene.view.at ?? to;
  if (scene.isPast) showMoment(at);
  const [min, max] = dayAround(at, from, to);
  Object.assign(field("past-slider"), { min, max, value: at });
  field("past-slider").setAttribute("aria-valuetext", scene.dateText(at));
  for (const id of ["past-earlier", "past-later"]) byId(id).hidden = to - from < DAY_MILLIS;
  const state = problem || (shown.at === at || isPlaying ? scene.dateText(at) : "Loading…");
  say("past-time", scene.isPast ? state : `Kept since ${scene.dateText(from)}`);
}

export function startPast() {
  scene.onChange(showPast);
  const now = () => scene.view.at ?? span.value?.to ?? 0;
  const leave = () => {
    isOpen = false;
    scene.choose({ at: null });
    byId("open-past").focus();
  };
  onPress(byId("past-close"), leave);
  onPress(byId("open-past"), () => {
    if (!byId("past").hidden) return leave();
    isOpen = true;
    scene.redraw();
  });
  onPress(byId("past-play"), () => {
    isPlaying = !isPlaying;
    // At the end there is nothing to play, so it starts from the slider's beginning.
    goTo(now() >= (span.value?.to ?? 0) ? +field("past-slider").min : now());
  });
  byId("past-earlier").onclick = () => goTo(now() - DAY_MILLIS);
  byId("past-later").onclick = () => goTo(now() + DAY_MILLIS);
  field("past-slider").oninput = () => goTo(Math.round(+field("past-slider").value));
  field("past-slider").onkeydown = (event) => {
    const minutes = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 }[event.key];
    if (!minutes) return;
    event.preventDefault();
    goTo(now() + minutes * 60_000);
  };
  setInterval(() => {
    if (isPlaying && shown.at === now()) goTo(now() + STEP_MILLIS * +field("past-speed").value);
  }, STEP_MILLIS);
}
