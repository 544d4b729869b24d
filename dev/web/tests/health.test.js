// What the pages say of their data's age, and of a gateway that comes and goes.

import assert from "node:assert/strict";
import { test } from "node:test";

import { startBrowser } from "./support/browser.js";
import { startFeed, startGateway, startPipeline, temporaryFolder } from "./support/processes.js";
import { until } from "./support/wait.js";

const BUSES = [{ id: "a" }, { id: "b", lat: 39.76 }, { id: "c", lat: 39.77 }];
const RUN = ["rtd", "run"];

/** A feed whose first reports are this old. */
function startAgedFeed(t, seconds) {
  return startFeed(t, Math.floor(Date.now() / 1000) - seconds - 60);
}

test("health", async (suite) => {
  const { open } = await startBrowser(suite);

  await suite.test("a feed that is 50 minutes behind says so, as do its vehicles", async (t) => {
    const feed = await startAgedFeed(t, 3000);
    feed.show(...BUSES);
    const gateway = await startGateway(t, RUN, { FEED_URL: feed.url });
    const page = await open(t, `${gateway.url}#vehicle=a`);
    await page.shows("#health", /Behind\s+positions are 5\d min old/);
    await page.shows("#details-facts", /Reported5\d min ago/);
  });

  await suite.test(
    "a 3-minute poll is live between polls, and only a change is announced",
    async (t) => {
      const feed = await startAgedFeed(t, 0);
      feed.show(...BUSES);
      const gateway = await startGateway(t, RUN, { FEED_URL: feed.url, POLL_INTERVAL: "3m" });
      const page = await open(t, gateway.url);
      // The gateway's time is put forward on its way to the page.
      await page.routeWebSocket(/mirrorcache/, (socket) => {
        const later = (_, now) => `"now":${+now + 150_000}`;
        socket.connectToServer().onMessage((bytes) => {
          socket.send(
            Buffer.from(bytes.toString("latin1").replace(/"now":(\d{13})/, later), "latin1"),
          );
        });
      });
      await page.reload();
      await page.shows("#health", /Live\s+updated \d min ago/);

      const plain = await open(t, gateway.url);
      await plain.shows("#health", /Live/);
      await plain.evaluate(() => {
        window.changes = { announced: 0, silent: 0 };
        const count = ({ target }) => {
          const isLive = (target.closest ? target : target.parentElement).closest(
            "[role=status], [role=alert], [aria-live]",
          );
          window.changes[isLive ? "announced" : "silent"]++;
        };
        const what = { subtree: true, childList: true, characterData: true };
        new MutationObserver((changes) => changes.forEach(count)).observe(
          document.querySelector("#health"),
          what,
        );
      });
      await until("the age has moved on", () => plain.evaluate(() => window.changes.silent >= 3));
      assert.equal(await plain.evaluate(() => window.changes.announced), 0);
    },
  );

  await suite.test("a failing feed shows", async (t) => {
    const gateway = await startPipeline(t);
    gateway.feed.show(...BUSES);
    const page = await open(t, gateway.url);
    await page.shows("#vehicle-count", 3);
    gateway.feed.serve("<html>Maintenance</html>");
    await page.shows("#problems", /^feed: /);
    await page.shows("#health", /Degraded/);
    await page.assertAccessible();
  });

  await suite.test("after a restart, vehicles are there before they report again", async (t) => {
    const feed = await startAgedFeed(t, 60);
    feed.show(...BUSES);
    const settings = { FEED_URL: feed.url, POLL_INTERVAL: "100ms", STATE_DIR: temporaryFolder() };
    const gateway = await startGateway(t, RUN, settings);
    const page = await open(t, gateway.url);
    await page.shows("#vehicle-count", 3);
    assert.equal(await gateway.kill("SIGTERM"), 0);
    await page.shows("#health", /Reconnecting/);

    feed.show({ id: "d" });
    await startGateway(t, RUN, { ...settings, LIVE_LISTEN: gateway.port });
    await page.shows("#health", /Live/);
    await page.shows("#vehicle-count", 4);
  });

  await suite.test("a replay that has ended says so, also once its process is gone", async (t) => {
    const settings = {
      SIMULATE_VEHICLES: "20",
      SIMULATE_SNAPSHOTS: "3",
      POLL_INTERVAL: "1s",
      inTerminal: true,
    };
    const gateway = await startGateway(t, [...RUN, "--simulate"], settings);
    const page = await open(t, gateway.url);
    await page.shows("#health", /Replay ended/);
    await page.reload();
    await page.shows("#health", /Replay ended/);
    await page.shows("#vehicle-count", /^[12]\d$/);

    const closed = page.waitForEvent("websocket");
    await gateway.kill();
    await closed;
    await page.find("Simulated");
    await page.shows("#details-name", /^Simulated/);
    await page.shows("#health", /Replay ended/);
  });

  await suite.test("the status page empties its tables when the gateway is gone", async (t) => {
    const gateway = await startPipeline(t);
    const page = await open(t, `${gateway.url}status.html`);
    await page.shows("#channels", /rtd\/status/);
    await page.assertAccessible();
    await gateway.kill();
    await page.shows("#updated", /does not answer/);
    assert.equal(await page.locator("td").count(), 0);
  });
});
