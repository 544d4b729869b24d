// Everything that a visitor can do, tried on one replay.

import { ROUTE_MINUTES, commonest } from "../support/truth.js";
import { checkHandling } from "./handling.js";
import { checkService } from "./service.js";
import { checkSpeeds } from "./speeds.js";
import { checkTogether } from "./together.js";

/** The last of them restarts the gateway. */
const CHECKS = {
  service: checkService,
  speeds: checkSpeeds,
  handling: checkHandling,
  together: checkTogether,
};

export async function checkAll(suite, { open }, replay, truth) {
  const bunched = truth
    .within(truth.table("headways"), ROUTE_MINUTES)
    .filter((row) => row.spacing === "bunched");
  const route = commonest(bunched, "route_id");
  for (const [name, check] of Object.entries(CHECKS)) {
    if (process.env.SCENES?.split(",").includes(name) === false) continue;
    await suite.test(name, (t) => check(t, { open, replay, truth, route }));
  }
}
