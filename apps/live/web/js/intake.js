// Brings what the gateway sends into the scene: settings, feeds, and the shown feed's vehicles.

import { fetchJson } from "./api.js";
import { connection } from "./connection.js";
import { unitsOf } from "./draw/format.js";
import { speedScale } from "./draw/scales.js";
import { Fleet, reportsOf } from "./fleet.js";
import { project } from "./places.js";
import { scene } from "./scene.js";
import { jsonOf } from "./wire.js";

let batches = "";

/** @param {Uint8Array} data */
function unzipJson(data) {
  const stream = new Blob([data.slice()]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

/** @param {Fleet} fleet @param {string} url */
async function loadTraces(fleet, url) {
  /** @type {[string, number[][]][]} */
  const traces = await fetchJson(url);
  const projected = (/** @type {number[][]} */ path) => path.map(([lon, lat]) => project(lat, lon));
  fleet.seedTraces(new Map(traces.map(([id, path]) => [id, projected(path)])));
  scene.changed();
}

function followFeed() {
  const traces = scene.address("map/traces");
  const channel = scene.feed?.name ? `rtd/batches/${scene.feed.name}` : "rtd/batches";
  if (!traces || channel === batches) return;
  if (batches) connection.leave(batches);
  batches = channel;
  const fleet = (scene.present = new Fleet());
  // Unzipping takes its own time, and batches must apply in order.
  let applied = Promise.resolve();
  connection.subscribe(channel, (_, data) => {
    if (!data) return;
    const apply = async () => {
      const batch = await unzipJson(data);
      fleet.apply(reportsOf(batch), batch.whole, batch.deleted);
      scene.changed();
    };
    applied = applied.then(apply).catch(reportError);
  });
  // Without them, the paths grow from now on.
  loadTraces(fleet, traces).catch(() => {});
}

/** @param {(config: {tiles: string | null, credit: string}) => void} onConfig */
async function loadConfig(onConfig) {
  const config = await fetchJson("map/config");
  scene.units = unitsOf(config.units);
  scene.speedScale = speedScale(scene.units);

  scene.hasArchive = config.hasArchive;
  onConfig(config);
  scene.changed();
}

/** @param {Parameters<typeof loadConfig>[0]} onConfig Called on each connection. */
export function startIntake(onConfig) {
  scene.onChange(followFeed);
  connection.subscribe("rtd/status", (_, data) => {
    scene.gatewayNow = jsonOf(data).now;
    scene.changed();
  });
  connection.subscribe("rtd/feeds", (name, data) => {
    if (data) scene.feeds.set(name, jsonOf(data));
    else scene.feeds.delete(name);
    scene.changed();
  });
  connection.addEventListener("lost", scene.changed);
  connection.addEventListener("open", () => {
    // The gateway may have been started again with other feeds. It sends all that it has.
    scene.feeds.clear();
    // If this fails, the connection is going too, and the next one tries again.
    loadConfig(onConfig).catch(() => {});
  });
}
