// Starts the built binaries, which BINARIES locates, and the servers that stand in for an agency.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { Client } from "./client.js";
import { until } from "./wait.js";

const TEMPORARY = mkdtempSync(join(tmpdir(), "rtd-live-"));
process.on("exit", () => rmSync(TEMPORARY, { recursive: true, force: true, maxRetries: 3 }));

export function temporaryFolder() {
  return mkdtempSync(join(TEMPORARY, "folder-"));
}

/** The settings for several feeds, given as `{name: {key: value}}`. */
export function feedsSettings(feeds) {
  const lines = Object.entries(feeds).flatMap(([name, keys]) => [
    "[[feed]]",
    ...Object.entries({ name, ...keys }).map(([key, value]) => `${key} = ${JSON.stringify(value)}`),
  ]);
  const file = join(temporaryFolder(), "feeds.toml");
  writeFileSync(file, lines.join("\n"));
  return { FEEDS_FILE: file, FEED_URL: undefined };
}

/** `script` gives a program a terminal, and hangs it up when it is killed itself. */
function spawnInTerminal(program, flags, { env }) {
  const line = [program, ...flags].map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(" ");
  return spawn("script", ["-qefc", `exec ${line}`, "/dev/null"], {
    env: { ...env, PATH: process.env.PATH },
  });
}

/** A program with no settings but these. It is killed when `test` ends. */
export function start(test, [name, ...flags], { inTerminal, ...settings } = {}) {
  const env = { METRICS_LISTEN: "0", LIVE_LISTEN: "0", LIVE_BASEMAP: "none", FEED_URL: "no-feed" };
  const launch = inTerminal ? spawnInTerminal : spawn;
  const child = launch(join(process.env.BINARIES, name), flags, { env: { ...env, ...settings } });
  const program = { output: "", ended: once(child, "close").then(([code]) => code), child };
  for (const stream of [child.stdout, child.stderr]) {
    stream.on("data", (text) => (program.output += text));
  }
  program.kill = (signal = "SIGKILL") => (child.kill(signal), program.ended);
  program.prints = (pattern) =>
    until(`${name} prints ${pattern}`, () => {
      if (child.exitCode !== null) throw new Error(`${name} ended:\n${program.output}`);
      return program.output.match(pattern);
    });
  test.after(() => program.kill());
  return program;
}

export async function startGateway(test, command, settings) {
  const gateway = start(test, command, { STATE_DIR: temporaryFolder(), ...settings });
  [, gateway.url, gateway.port] = await gateway.prints(/map is at (http:\/\/[\d.]+:(\d+)\/)/);
  gateway.get = async (path) => (await fetch(gateway.url + path)).json();
  gateway.session = async (id) =>
    (await gateway.get("rest/status")).sessionManager.sessions.find((s) => s.sessionId === id);
  gateway.connect = (parameters, headers) => Client.connect(gateway, parameters, headers);
  gateway.clients = (count) => Promise.all(Array.from({ length: count }, () => gateway.connect()));
  return gateway;
}

/** An HTTP server on loopback. Returns its address. */
export async function serve(test, handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  test.after(() => (server.close(), server.closeAllConnections()));
  return `http://127.0.0.1:${server.address().port}/`;
}

/** A feed that shows what the test tells it to. */
export async function startFeed(test, timestamp = 1_700_000_000) {
  let body = "";
  const feed = {
    url: await serve(test, (_, response) => response.end(body)),
    serve: (bytes) => (body = bytes),
    /** Shows these vehicles, 30 s after the last ones. */
    show(...vehicles) {
      timestamp += 30;
      const entity = vehicles.map(({ id, label, route, lat = 39.75, lon = -105, bearing }) => {
        const position = { latitude: lat, longitude: lon, bearing };
        const trip = { route_id: route };
        return { id, vehicle: { vehicle: { id, label }, trip, position, timestamp } };
      });
      body = JSON.stringify({ header: { timestamp }, entity });
    },
  };
  feed.show();
  return feed;
}

/** `rtd run` with no broker, on a feed of its own. */
export async function startPipeline(test, settings = {}) {
  const feed = await startFeed(test);
  const all = { FEED_URL: feed.url, POLL_INTERVAL: "100ms", ...settings };
  return Object.assign(await startGateway(test, ["rtd", "run"], all), { feed });
}
