// Run from the root of the checkout, by `./x lint`.

import js from "@eslint/js";
import globals from "globals";

const markupSinks = ["insertAdjacentHTML", "outerHTML"].map((property) => ({ property }));

export default [
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  {
    files: ["apps/*/web/js/**"],
    languageOptions: { globals: { ...globals.browser, L: "readonly" } },
    rules: {
      // Text from a feed or a client must stay text.
      "no-restricted-properties": ["error", ...markupSinks],
      "no-restricted-syntax": ["error", "AssignmentExpression[left.property.name='innerHTML']"],
    },
  },
  // Tests hand functions to the browser.
  { files: ["dev/web/**"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
