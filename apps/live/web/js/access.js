// The token that gives the right to write: taking it, keeping a good one, and naming a wrong one.

import { connection } from "./connection.js";
import { byId, field, onPress, say } from "./dom.js";
import { scene } from "./scene.js";
import { recall, remember } from "./storage.js";

let takesToken = false;

/** @param {string} text */
function notify(text) {
  byId("notice").hidden = text === "";
  say("notice-text", text);
}

/** @param {string} token */
export function tryToken(token) {
  notify("");
  connection.connect(token.trim());
}

/** A browser does not tell why a WebSocket was refused, so a plain request asks. */
async function dropWrongToken() {
  const { token } = connection;
  if (!token) return;
  const headers = { Authorization: `Bearer ${token.replace(/[^ -~]/g, "?")}` };
  const response = await fetch("api/access", { headers }).catch(() => null);
  if (response?.status !== 401 || token !== connection.token) return;
  const earlier = recall("token") === token ? null : recall("token");
  notify(
    `That token is wrong. ${earlier ? "The last one is kept." : "You can look, but not write."}`,
  );
  connection.connect(earlier);
}

async function keepGoodToken() {
  remember("token", connection.token);
  const answer = await fetch("api/access")
    .then((response) => response.json())
    .catch(() => null);
  takesToken = answer?.takesToken ?? false;
  scene.changed();
}

export function startAccess() {
  connection.addEventListener("lost", dropWrongToken);
  connection.addEventListener("open", keepGoodToken);
  onPress(byId("notice-close"), () => notify(""));
  byId("token-form").onsubmit = (event) => {
    event.preventDefault();
    tryToken(field("token").value);
    field("token").value = "";
  };
  scene.onChange(() => {
    const isReader = connection.client?.canWrite === false;
    byId("access").hidden = !isReader;
    byId("token-form").hidden = !takesToken;
    const reason = takesToken ? "Sessions and saving need a token." : "This map is read-only.";
    say("access-state", `${reason} What you draw stays in this tab.`);
  });
  connection.connect(recall("token"));
}
