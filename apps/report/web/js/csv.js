// Downloads that a spreadsheet opens safely. Unknown is an empty cell.

import { classed } from "../../../live/web/js/draw/elements.js";
import { report, routeName } from "./data.js";

/** @typedef {Record<string, string | number | null>} CsvRow */

const FORMULA = /^(?:[\t\r\n]|\s*[=+\-@＝＋－＠])/;

/** Without it, Excel does not take the file for UTF-8. */
const BYTE_ORDER_MARK = "\ufeff";

/** @param {string | number | null} value */
function csvCell(value) {
  if (typeof value !== "string") return value === null ? "" : String(+value.toFixed(5));
  const text = FORMULA.test(value) ? `'${value}` : value;
  // Some spreadsheets also split at semicolons and tabs.
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** @param {CsvRow[]} rows */
function csvText(rows) {
  const named = rows.map((row) => ({ feed: report.feed, ...row }));
  const lines = [Object.keys(named[0]), ...named.map(Object.values)];
  return BYTE_ORDER_MARK + lines.map((line) => `${line.map(csvCell).join(",")}\r\n`).join("");
}

/** @param {string} name Of the file. @param {() => CsvRow[]} rows At least one. */
export function csvButton(name, rows) {
  const button = classed("button", "csv", "CSV");
  button.setAttribute("aria-label", `Download ${name}.csv`);
  button.addEventListener("click", () => {
    const href = URL.createObjectURL(new Blob([csvText(rows())], { type: "text/csv" }));
    Object.assign(document.createElement("a"), { href, download: `${name}.csv` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });
  return button;
}

/** @param {string | null} id */
export function routeCells(id) {
  return { route_id: id, route_name: id === null ? null : routeName(id) };
}
