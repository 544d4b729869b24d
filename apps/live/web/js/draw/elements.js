// Making elements. Text only ever enters a page as text nodes.
//
// The modules of this folder draw for both the map and `rtd report`, which joins them into one
// script. So they import only each other, on one line each, and no two have a top-level name in common.

/** @typedef {Node | string} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {...Child} children
 */
export function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...Child} children
 */
export function classed(tag, className, ...children) {
  return Object.assign(element(tag, ...children), { className });
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {...Child} children
 */
export function svg(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) {
    made.setAttribute(name, String(typeof value === "number" ? +value.toFixed(2) : value));
  }
  // One by one, since a call takes only so many arguments.
  for (const child of children) made.append(child);
  return made;
}

/** @param {string[]} headings @param {Child[][]} rows */
export function table(headings, rows) {
  const head = element("tr", ...headings.map((heading) => element("th", heading)));
  const body = element("tbody");
  for (const row of rows) body.append(element("tr", ...row.map((cell) => element("td", cell))));
  return classed("table", "rows", element("thead", head), body);
}

/** Large numbers, each above its name. @param {[string, string][]} pairs Value and name. */
export function figures(pairs) {
  const items = pairs.map(([value, name]) =>
    element("div", element("dt", name), element("dd", value)),
  );
  return classed("dl", "figures", ...items);
}

/** What a chart's marks mean. @param {[string, string][]} pairs Class and meaning. */
export function chartKey(pairs) {
  const items = pairs.map(([kind, meaning]) => element("span", classed("i", kind), meaning));
  return classed("p", "chart-key", ...items);
}
