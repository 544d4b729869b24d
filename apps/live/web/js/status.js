// The status page: /rest/status as tables.

import { byId, element } from "./dom.js";

const REFRESH_MILLIS = 2000;

/**
 * @typedef {object} Status
 * @property {{sessions: {sessionId: string, agent: string, outboundQueueSize: number}[]}} sessionManager
 * @property {{channels: {name: string, type: string, members: object[]}[]}} channelManager
 * @property {{channelGroups: {name: string, channels: {name: string}[], members: object[]}[]}} channelGroupManager
 */

/** @param {string} id @param {(string | number)[][]} rows */
function fill(id, rows) {
  const cell = (/** @type {string | number} */ value) => element("td", String(value));
  byId(id).replaceChildren(...rows.map((row) => element("tr", ...row.map(cell))));
}

async function refresh() {
  try {
    /** @type {Status} */
    const status = await (await fetch("rest/status")).json();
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
    byId("updated").textContent = "The gateway does not answer";
  }
  setTimeout(refresh, REFRESH_MILLIS);
}

refresh();
