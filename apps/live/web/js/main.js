// Puts the page together. The parts draw themselves in the order in which they are started here.

import { startAccess } from "./access.js";
import { startAddress } from "./address.js";
import { Basemap } from "./basemap.js";
import { camera, map } from "./camera.js";
import { showAlarms } from "./cards/alarms.js";
import { startLayers } from "./cards/layers.js";
import { startRouteCard } from "./cards/route.js";
import { startCards } from "./cards/slot.js";
import { showSlowest } from "./cards/slowest.js";
import { showStop } from "./cards/stop.js";
import { selectedTrail, showVehicle } from "./cards/vehicle.js";
import { startControls } from "./controls.js";
import { changeDetector } from "./dom.js";
import { showHealth } from "./health.js";
import { startIntake } from "./intake.js";
import { showLegend } from "./legend.js";
import { CanvasLayer } from "./paint/canvas.js";
import { paintGround } from "./paint/ground.js";
import { paintVehicles } from "./paint/vehicles.js";
import { startPast } from "./past.js";
import { startPointer } from "./pointer.js";
import { scene } from "./scene.js";
import { startSearch } from "./search.js";
import { startOverlayCard } from "./together/overlay-card.js";
import { startProducts } from "./together/products.js";
import { startSessionCard } from "./together/session-card.js";
import { session } from "./together/session.js";
import { startSketch } from "./together/sketch.js";

export { map, scene };

const basemap = new Basemap(map);
const ground = new CanvasLayer(map, "ground", (surface) => {
  basemap.paintGrid(surface);
  paintGround(surface);
});
const markers = new CanvasLayer(map, "markers", (surface) =>
  paintVehicles(surface, selectedTrail()),
);
const [groundChanged, markersChanged] = [changeDetector(), changeDetector()];

/** The scene changes every second, and mostly in nothing that is painted. */
function repaint() {
  const { view, fleet, network, cells, segments, alarms, speedScale, isPast } = scene;
  const common = [view.route, view.layers, isPast, fleet, network.value, speedScale];
  const paths = scene.shows("paths") && fleet.version;
  if (groundChanged(...common, cells.value, segments.value, paths)) ground.repaint();
  if (markersChanged(...common, view, fleet.version, alarms.value, selectedTrail()))
    markers.repaint();
}

startIntake((config) => basemap.load(config, scene.units, () => ground.repaint()));
startPast();
startCards();
startControls();
for (const show of [showHealth, showLegend, showVehicle, showStop, showSlowest, showAlarms])
  scene.onChange(show);
startRouteCard();
startLayers();
startSearch();
startPointer();
startSketch();
startOverlayCard();
startProducts();
startSessionCard();
camera.start();
scene.onChange(repaint);
addEventListener("resize", scene.changed);

startAccess();
session.start();
startAddress();
