// The card that switches layers, and what the vehicles' colour tells.

import { byId } from "../dom.js";
import { scene } from "../scene.js";

export function startLayers() {
  const inputs = [...byId("layers").querySelectorAll("input")];
  for (const input of inputs) {
    input.onchange = () =>
      input.name === "color"
        ? scene.choose({ color: input.value })
        : scene.switchLayer(input.name, input.checked);
  }
  scene.onChange(() => {
    byId("colors").hidden = !scene.hasTimetable;
    for (const input of inputs) {
      const { name, value, parentElement: label } = input;
      input.checked =
        name === "color" ? (value === "delay") === scene.colorsByDelay : scene.shows(name);
      if (label) label.hidden = !scene.offers(name);
    }
  });
}
