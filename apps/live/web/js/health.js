// Tells whether what the map shows is current, and whether it is real.

import { connection } from "./connection.js";
import { byId, say } from "./dom.js";
import { duration } from "./draw/format.js";
import { scene } from "./scene.js";

/** @returns {[look: string, headline: string, detail: string]} */
function health() {
  const { feed } = scene;
  const clock = feed?.clock ? scene.dateText(feed.clock) : "";
  if (scene.isPast) return ["past", "The past", scene.dateText(scene.now)];
  if (feed?.state === "ended") return ["waiting", "Replay ended", clock && `at ${clock}`];
  if (!connection.client) {
    const wasConnected = scene.gatewayNow > 0;
    return [
      "down",
      wasConnected ? "Reconnecting" : "Connecting",
      wasConnected ? "positions may be out of date" : "",
    ];
  }
  if (!feed || feed.state === "waiting") {
    const detail = feed?.vehicles
      ? `these positions are from ${scene.clock(feed.clock ?? 0)}`
      : "for the first positions";
    return ["waiting", "Waiting", detail];
  }
  const age = `updated ${duration(scene.gatewayNow - (feed.lastPublished ?? 0))} ago`;
  if (feed.state === "quiet") return ["late", "No new data", age];
  if (feed.state === "behind") {
    return ["late", "Behind", `positions are ${duration((feed.behindSeconds ?? 0) * 1000)} old`];
  }
  if (Object.keys(feed.problems).length > 0) return ["late", "Degraded", age];
  return feed.state === "replay" ? ["live", "Replay", `of ${clock}`] : ["live", "Live", age];
}

export function showHealth() {
  const [look, headline, detail] = health();
  byId("health").dataset.state = look;
  // Only the headline is announced, since the detail changes every second.
  say("health-headline", headline);
  say("health-detail", detail);

  // After a replay its stages have stopped, which is no fault.
  const problems = Object.entries((scene.feed?.state !== "ended" && scene.feed?.problems) || {});
  say("problems", problems.map(([check, text]) => `${check}: ${text || "failing"}`).join("\n"));
  byId("problems").hidden = problems.length === 0;
  byId("simulated").hidden = !scene.feed?.simulated;
  byId("empty").hidden = scene.isPast || !connection.client || Boolean(scene.feed?.vehicles);
}
