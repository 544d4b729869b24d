// A replay that has run to its end and goes on serving the map, and the tables of the same reports.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "csv-parse/sync";

import { start, startGateway, temporaryFolder } from "./processes.js";
import { until } from "./wait.js";

/** With a plus and a slash, as `openssl rand -base64` makes them. */
const TOKEN = "c2l4dGVlbi+sZXR0/ZXJz";

/** A replay takes a while on a busy machine. */
const REPLAY_MILLIS = 300_000;

/**
 * `rtd run` serves the map from a terminal, on Kafka if there are KAFKA_SETTINGS. There `rtd-live`
 * serves a recording instead; it cannot tell the end of a simulation, whose last reports are of now.
 * `feed` is the one to open, if there are several.
 */
export async function startReplay(test, source, feed) {
  const kafka = JSON.parse(process.env.KAFKA_SETTINGS ?? "null");
  const [state, archive] = [temporaryFolder(), temporaryFolder()];
  const live = { LIVE_TOKEN: TOKEN, STATE_DIR: state, ARCHIVE_DIR: archive };
  const run = { ...source, POLL_INTERVAL: "0", ARCHIVE_DIR: archive };
  const isApart = kafka && !source.SIMULATE;
  const serve = (settings) =>
    isApart
      ? startGateway(test, ["rtd-live"], { ...kafka, ...live, ...settings })
      : startGateway(test, ["rtd", "run"], {
          ...kafka,
          ...run,
          ...live,
          inTerminal: true,
          ...settings,
        });

  let gateway = await serve();
  if (isApart) {
    const job = start(test, ["rtd", "run"], { ...kafka, ...run, STATE_DIR: temporaryFolder() });
    assert.equal(await job.ended, 0, job.output);
  }
  const hasEnded = async () => {
    const feeds = await gateway.get("api/feeds");
    return feeds.length > 0 && feeds.every(({ state }) => state === "ended");
  };
  await until("the replay has ended", hasEnded, REPLAY_MILLIS).catch(async ({ message }) =>
    assert.fail(`${message}: ${JSON.stringify(await gateway.get("api/feeds"))}\n${gateway.output}`),
  );

  return {
    url: gateway.url + (feed ? `#feed=${feed}` : ""),
    port: gateway.port,
    token: TOKEN,
    archive,
    async restart() {
      await gateway.kill();
      await until("the port is free", () =>
        fetch(gateway.url).then(
          () => false,
          () => true,
        ),
      );
      gateway = await serve({ LIVE_LISTEN: gateway.port });
    },
  };
}

/** How to read a column. Instants become epoch milliseconds, and ids stay text. */
function readerOf(column) {
  if (/^timestamp$|(?<!^on)_time$/.test(column)) return Date.parse;
  if (/meters|seconds|hour|\.lat|\.lon|sequence/i.test(column)) return Number;
  return column === "layover" ? (text) => text === "true" : String;
}

function readTable(file) {
  const [columns, ...rows] = parse(readFileSync(file));
  const readers = columns.map(readerOf);
  const valueOf = (text, at) => [columns[at], text === "" ? null : readers[at](text)];
  return rows.map((row) => Object.fromEntries(row.map(valueOf)));
}

/** Runs `rtd enrich --out`, and returns a function that gives a table's rows. */
export async function enrichTables(test, source, settings) {
  const out = temporaryFolder();
  const enrich = start(test, ["rtd", "enrich", source, "--out", out, "--format", "csv"], settings);
  assert.equal(await enrich.ended, 0, enrich.output);
  const tables = {};
  const table = (name) => (tables[name] ??= readTable(join(out, `${name}.csv`)));
  return Object.assign(table, { folder: out });
}
