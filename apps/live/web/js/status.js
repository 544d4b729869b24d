// The status page: /rest/status as tables.

import { byId, refill } from "./dom.js";
import { element } from "./draw/elements.js";

const REFRESH_MILLIS = 2000;
const PATIENCE_MILLIS = 10000;

/**
 * @typedef {object} Status
 * @property {{sessions: {sessionId: string, agent: string, outboundQueueSize: number}[]}} sessionManager
 * @property {{channels: {name: string, type: string, members: object[]}[]}} channelManager
 * @property {{channelGroups: {name: string, channels: {name: string}[], members: object[]}[]}} channelGroupManager
 */

/** @param {string} id @param {(string | number)[][]} rows */
function fill(id, rows) {
  const cell = (/** @type {string | number} */ value) => element("td", String(value));
  refill(id, ...rows.map((row) => element("tr", ...row.map(cell))));
}

async function refresh() {
  try {
    const signal = AbortSignal.timeout(PATIENCE_MILLIS);
    /** @type {Status} */
    const status = await (await fetch("rest/status", { signal })).json();
    const { sessions } = status.sessionManager;
    const { channels } = status.channelManager;
    const groups = status.channelGroupManager.channelGroups;
    fill(
      "sessions",
      sessions.map((s) => [s.sessionId, s.agent, s.outboundQueueSize]),
    );
    fill(
      "channels",
      channels.map((c) => [c.name, c.type, c.members.length]),
    );
    fill(
      "groups",
      groups.map((g) => [g.name, g.channels.map((c) => c.name).join(", "), g.members.length]),
    );
    byId("updated").textContent = `As of ${new Date().toLocaleTimeString()}`;
  } catch {
    for (const id of ["sessions", "channels", "groups"]) fill(id, []);
    byId("updated").textContent = "The gateway does not answer";
  }
  setTimeout(refresh, REFRESH_MILLIS);
}

refresh();
