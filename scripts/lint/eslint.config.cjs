// The type checker reports undefined names, and knows the globals of each environment.
module.exports = [
  { ignores: ["**/*.d.ts"] },
  require("@eslint/js").configs.recommended,
  { rules: { eqeqeq: "error", "no-undef": "off", "no-var": "error", "prefer-const": "error" } },
];
