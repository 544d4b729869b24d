// Waiting for a condition, so that no test depends on how fast the machine is.

import { setTimeout } from "node:timers/promises";

/** Only there to turn a hang into a failure. */
export const PATIENCE_MILLIS = Number(process.env.PATIENCE_MILLIS ?? 60_000);

/** Calls `condition` until it gives something, and returns that. */
export async function until(what, condition, patience = PATIENCE_MILLIS) {
  const deadline = Date.now() + patience;
  for (let pause = 1; Date.now() < deadline; pause = Math.min(pause * 2, 100)) {
    const result = await condition();
    if (result) return result;
    await setTimeout(pause);
  }
  throw new Error(`gave up waiting until ${what}`);
}
