// The speed scale that vehicles, cells, trails and the legend share.

import { byId, element } from "./dom.js";

/** Red to blue, which stay apart for colour-blind readers too. */
const BANDS = [
  { below: 5, color: "#ff5470", label: "0–5" },
  { below: 10, color: "#ff9f43", label: "5–10" },
  { below: 15, color: "#ffe27a", label: "10–15" },
  { below: 25, color: "#4fd8b0", label: "15–25" },
  { below: Infinity, color: "#58a6ff", label: "25+ mph" },
];

export const UNKNOWN_COLOR = "#97a7bc";

export const MPH_PER_METER_PER_SECOND = 3600 / 1609.344;

/** @param {number | null} mph */
export function speedColor(mph) {
  return BANDS.find((band) => mph !== null && mph < band.below)?.color ?? UNKNOWN_COLOR;
}

/** @param {number | null} mph */
export function speedText(mph) {
  return mph === null ? "speed unknown" : `${mph.toFixed(0)} mph`;
}

export function showLegend() {
  for (const { color, label } of BANDS) {
    byId("legend-scale").appendChild(element("li", label)).style.borderColor = color;
  }
}
