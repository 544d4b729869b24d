// What the painters of both canvases use.

import { resolveColor } from "../draw/scales.js";

/** @typedef {import("./canvas.js").Surface} Surface */

export const GROUND = "#0c121b";
export const CHALK = "#c3d3ea";

/** @type {Map<string, string>} */
const resolved = new Map();

/** A scale's colour, looked up once: thousands of marks ask in each frame. @param {string} color */
export function ink(color) {
  const found = resolved.get(color) ?? resolveColor(color);
  resolved.set(color, found);
  return found;
}

/** Adds a line to the current path, without the points that would not show. @param {Surface} surface @param {L.Point[]} points */
export function addLine({ context, toPixel }, points) {
  let [lastX, lastY] = [0, 0];
  points.forEach((point, index) => {
    const [x, y] = toPixel(point);
    if (index === 0) context.moveTo(x, y);
    else if (index < points.length - 1 && Math.abs(x - lastX) + Math.abs(y - lastY) < 2) return;
    else context.lineTo(x, y);
    [lastX, lastY] = [x, y];
  });
}

/** @param {Surface} surface @param {L.Point[]} points @param {string} color @param {number} width */
export function strokeLine(surface, points, color, width) {
  Object.assign(surface.context, { strokeStyle: color, lineWidth: width }).beginPath();
  addLine(surface, points);
  surface.context.stroke();
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {[number, number]} pixel
 * @param {number} radius
 * @param {{fillStyle: string, strokeStyle: string, lineWidth: number}} style
 */
export function paintDisc(context, [x, y], radius, style) {
  Object.assign(context, style).beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.fill();
  context.stroke();
}

/**
 * Makes a function that writes beside a mark, unless that would cover a mark or an earlier text.
 * @param {CanvasRenderingContext2D} context
 * @param {[number, number][]} marks
 */
export function labeller(context, marks) {
  const taken = marks.map(([x, y]) => ({ left: x - 3, right: x + 3, y, height: 9 }));
  /** @param {string} text @param {number} left @param {number} y */
  return (text, left, y) => {
    const right = left + context.measureText(text).width;
    /** @param {(typeof taken)[0]} other */
    const isInTheWay = (other) =>
      other.left < right && left < other.right && Math.abs(other.y - y) < other.height;
    if (taken.some(isInTheWay)) return;
    taken.push({ left: left - 8, right: right + 8, y, height: 20 });
    Object.assign(context, { strokeStyle: GROUND, fillStyle: CHALK, lineWidth: 3 });
    context.strokeText(text, left, y + 4);
    context.fillText(text, left, y + 4);
  };
}
