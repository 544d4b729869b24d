// The legend, which explains only what is on the map.

import { byId, refill, say } from "./dom.js";
import { duration } from "./draw/format.js";
import { legend } from "./draw/scales.js";
import { scene } from "./scene.js";

export function showLegend() {
  const { colorsByDelay, speedScale, delayScale } = scene;
  const hasSpeeds = !colorsByDelay || scene.shows("cells") || scene.shows("segments");
  const scales = [
    ...(colorsByDelay ? [{ ...delayScale, title: "Vehicles, minutes late" }] : []),
    ...(hasSpeeds ? [speedScale] : []),
  ];
  refill("legend-scales", ...scales.map(legend));
  say("legend-unknown", `${colorsByDelay ? "delay" : "speed"} unknown`);
  say("legend-window", `${duration((scene.feed?.windowSeconds ?? 600) * 1000)} average`);
  byId("legend-cells").hidden = !scene.shows("cells");
  byId("legend-segments").hidden = !scene.shows("segments");
  byId("legend-alarms").hidden = !scene.shows("alarms") || !scene.alarms.value?.length;
}
