// What the page says of a session: its state beside the controls, and its link and members on a card.

import { camera } from "../camera.js";
import { connection } from "../connection.js";
import { byId, field, onPress, refill, say } from "../dom.js";
import { classed, element } from "../draw/elements.js";
import { scene } from "../scene.js";
import { writeView } from "../view.js";
import { session } from "./session.js";

const NAME_BYTES = 64;

/** It claims a following only while the gateway lists both sides. */
function stateText() {
  const { role, isJoined, error, memberCount } = session;
  if (!role) return "";
  if (!connection.client) {
    return role === "leader"
      ? "Not connected: nobody follows you until you are back."
      : "Not connected: the shared view stands still.";
  }
  if (role === "leader") {
    if (!isJoined) return error ? `Nobody can follow you: ${error}.` : "Starting the session…";
    const others = memberCount - 1;
    return `You lead a session. ${others < 1 ? "Nobody else is" : others === 1 ? "1 other is" : `${others} others are`} here.`;
  }
  if (!isJoined) return error ? "This view is not being shared now." : "Joining the session…";
  if (!session.hasLeader) return "The leader is away, so the view stands still.";
  return session.isStraying ? "You have left the leader's view." : "You are following the leader.";
}

/** @param {import("./session.js").Member} member */
function memberItem({ id, name }) {
  const roles = [id === session.leaderId && "leads", id === connection.client?.id && "you"];
  return element(
    "li",
    name || "Guest",
    classed("small", "", roles.filter((role) => role).join(", ")),
  );
}

function showSession() {
  const { role, isJoined, members, memberCount } = session;
  byId("sharing").hidden = !role;
  say("sharing-state", stateText());
  byId("catch-up").hidden = !(isJoined && session.isStraying);
  byId("session-start").hidden = role !== null || !connection.client?.canWrite;
  byId("session-live").hidden = !role;
  say("session-end", role === "leader" ? "End session" : "Leave");
  // The gateway must hear of the end, or the link would go on working.
  field("session-end").disabled = role === "leader" && !connection.client;
  if (scene.panel !== "together") return;

  say(
    "sharing-hint",
    role ? "Anyone with this link joins the session." : "This link opens the view as it is now.",
  );
  const text = role ? session.invitation : writeView(scene.namedView, camera.bounds());
  const link = new URL(`#${text}`, location.href).href;
  if (field("sharing-link").value !== link) {
    field("sharing-link").value = link;
    say("sharing-copy", "Copy");
  }
  const more =
    memberCount > members.length ? [element("li", `${memberCount - members.length} more`)] : [];
  refill("members", ...(isJoined ? [...members.map(memberItem), ...more] : []));
}

async function copyLink() {
  showSession();
  field("sharing-link").select();
  // Browsers offer the clipboard only to secure pages. Elsewhere the link stays selected.
  const copying = navigator.clipboard?.writeText(field("sharing-link").value) ?? Promise.reject();
  say(
    "sharing-copy",
    await copying.then(
      () => "Copied",
      () => "Selected",
    ),
  );
}

export function startSessionCard() {
  scene.onChange(showSession);
  onPress(byId("session-start"), () => {
    session.lead();
    byId("sharing-copy").focus();
  });
  onPress(byId("session-end"), () => {
    session.end();
    byId("sharing-copy").focus();
  });
  onPress(byId("catch-up"), () => {
    session.catchUp();
    byId("map").focus();
  });
  onPress(byId("sharing-copy"), copyLink);
  field("sharing-link").onfocus = () => field("sharing-link").select();
  const name = Object.assign(field("display-name"), { value: session.displayName });
  name.onchange = () => {
    const { read } = new TextEncoder().encodeInto(name.value.trim(), new Uint8Array(NAME_BYTES));
    session.rename(name.value.trim().slice(0, read));
  };
}
