// A canvas that lies on the map. Thousands of markers would each be an element; this is one, which
// Leaflet moves and scales during a gesture and which is painted again afterwards.

/** The share of the view that is painted beyond each edge, so that a drag shows no gap at once. */
const MARGIN = 0.15;

/**
 * @typedef {object} Surface
 * @property {CanvasRenderingContext2D} context
 * @property {number} zoom
 * @property {(point: L.Point) => [number, number]} toPixel From the map's pixels at zoom 0.
 * @property {L.Bounds} area What is painted, in the map's pixels at zoom 0.
 */

export class CanvasLayer {
  #canvas = document.createElement("canvas");
  #font = `11px ${getComputedStyle(document.body).fontFamily}`;
  #isPlanned = false;
  #isMoving = false;
  #map;
  #paint;
  #overlay;

  /**
   * @param {L.Map} map
   * @param {string} id
   * @param {(surface: Surface) => boolean | void} paint Returns true to be called again.
   */
  constructor(map, id, paint) {
    this.#map = map;
    this.#paint = paint;
    this.#canvas.id = id;
    // The overlay takes any element, though it is named and typed for one kind.
    const content = /** @type {SVGElement} */ (/** @type {Element} */ (this.#canvas));
    this.#overlay = L.svgOverlay(content, map.getBounds()).addTo(map);
    map.on("zoomstart", () => (this.#isMoving = true));
    map.on("moveend resize", () => {
      this.#isMoving = false;
      this.repaint();
    });
  }

  repaint() {
    if (this.#isPlanned) return;
    this.#isPlanned = true;
    requestAnimationFrame(() => {
      this.#isPlanned = false;
      const surface = this.#isMoving ? null : this.#prepare();
      if (surface && this.#paint(surface)) this.repaint();
    });
  }

  /** @returns {Surface | null} */
  #prepare() {
    const map = this.#map;
    const margin = map.getSize().multiplyBy(MARGIN).round();
    const corner = map.getPixelBounds().getTopLeft().subtract(margin);
    const size = map.getSize().add(margin.multiplyBy(2));
    this.#overlay.setBounds(L.latLngBounds(map.unproject(corner), map.unproject(corner.add(size))));

    const density = Math.min(devicePixelRatio, 2);
    const { x: width, y: height } = size.multiplyBy(density).round();
    if (this.#canvas.width !== width || this.#canvas.height !== height) {
      Object.assign(this.#canvas, { width, height });
    }
    const context = this.#canvas.getContext("2d");
    if (!context) return null;
    context.setTransform(density, 0, 0, density, 0, 0);
    context.clearRect(0, 0, size.x, size.y);
    context.font = this.#font;
    context.lineJoin = context.lineCap = "round";

    const scale = 2 ** map.getZoom();
    return {
      context,
      zoom: map.getZoom(),
      toPixel: ({ x, y }) => [x * scale - corner.x, y * scale - corner.y],
      area: L.bounds(corner.divideBy(scale), corner.add(size).divideBy(scale)),
    };
  }
}
