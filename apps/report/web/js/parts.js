// What the sections are made of.

import { classed, element } from "../../../live/web/js/draw/elements.js";
import { csvButton } from "./csv.js";
import { whole } from "./data.js";

/** @typedef {import("../../../live/web/js/draw/elements.js").Child} Child */

/** What fits between the margins of both A4 and Letter. */
const PAPER_PIXELS = 700;

/** @param {string} id @param {string} title @param {string} lead @param {...Child} children */
export function section(id, title, lead, ...children) {
  const head = classed("div", "lead", element("h2", title), element("p", lead));
  return Object.assign(element("section", head, ...children), { id });
}

/** @param {string} text */
export function note(text) {
  return classed("p", "note", text);
}

/** A name, with a lesser line beneath it. @param {string} name @param {string} detail */
export function twoLines(name, detail) {
  return element("span", name, element("small", detail));
}

/** @param {...Child} blocks */
export function sideBySide(...blocks) {
  return classed("div", "columns", ...blocks);
}

/**
 * @param {string} id Also the name of its download.
 * @param {string} title
 * @param {(() => import("./csv.js").CsvRow[]) | null} csv
 * @param {...Child} children
 */
export function block(id, title, csv, ...children) {
  const head = classed("div", "block-head", element("h3", title), csv ? csvButton(id, csv) : "");
  return Object.assign(classed("div", "block", head, ...children), { id });
}

/**
 * A block with a table that starts short, and a download. With no rows it is left out.
 * @template Row
 * @param {string} id
 * @param {string} title
 * @param {object} list
 * @param {Row[]} list.rows
 * @param {(rows: Row[]) => Node} list.draw
 * @param {(row: Row) => import("./csv.js").CsvRow} list.cells
 * @param {Row[]} [list.all] The rows of the download, if it has more.
 * @param {number} [list.first] How many show at first.
 * @param {number} [list.total] How many there were, if the page does not hold them all.
 * @param {boolean} [list.isPrintedWhole] Since paper has no button.
 * @param {string} [list.remark]
 */
export function listBlock(id, title, { rows, draw, cells, all = rows, first = 10, ...more }) {
  if (all.length === 0) return "";
  const most = Math.min(rows.length, 500);
  const [body, count] = [element("div"), element("span")];
  const button = element("button");
  let shown = 0;
  /** @param {number} length */
  const show = (length) => {
    shown = Math.min(length, rows.length);
    body.replaceChildren(shown > 0 ? draw(rows.slice(0, shown)) : "");
    count.textContent = `${whole(shown)} of ${whole(more.total ?? rows.length)}`;
    button.textContent =
      shown > first ? "Show fewer" : `Show ${most < (more.total ?? rows.length) ? "more" : "all"}`;
  };
  show(first);
  button.addEventListener("click", () => show(shown > first ? first : most));
  const foot = rows.length > first ? classed("p", "more", count, button) : "";
  const remark = more.remark ? note(more.remark) : "";
  const made = block(id, title, () => all.map(cells), remark, body, foot);
  if (more.isPrintedWhole && rows.length > first) {
    let onScreen = shown;
    made.classList.add("long");
    addEventListener("beforeprint", () => {
      onScreen = shown;
      show(rows.length);
    });
    addEventListener("afterprint", () => show(onScreen));
  }
  return made;
}

/**
 * A drawing as wide as the page, made again when that width changes and for paper.
 * @param {(width: number) => Node} draw
 */
export function fitted(draw) {
  const holder = element("div");
  let drawnWidth = 0;
  const redraw = (width = holder.clientWidth) => {
    drawnWidth = width;
    if (width > 0) holder.replaceChildren(draw(width));
  };
  const refit = () => holder.clientWidth !== drawnWidth && redraw();
  addEventListener("DOMContentLoaded", refit);
  addEventListener("resize", refit);
  addEventListener("beforeprint", () => redraw(PAPER_PIXELS));
  addEventListener("afterprint", refit);
  return { holder, redraw };
}
