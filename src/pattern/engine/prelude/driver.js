// The steps of one run, which the engine calls in this order. A thrown string is a finished message.

/** @import { Dictionary, Key, Shape, Table } from "./types.d.ts" */

import { isObject, settle } from "./cells.js";
import { conformInputs, Mismatch, put, Stream, UNREAD } from "./conform.js";
import { definitionOf, hooks } from "./library.js";
import { tables } from "./names.js";
import { optionsOf } from "./shapes.js";

/** @type {{ tables: Record<string, Table>, inputs: unknown, positions: Key[][] }} */
let setting;
/** @type {NonNullable<ReturnType<typeof definitionOf>>} */
let root;

/** @param {string} json @param {string} inputs */
export function prepare(json, inputs) {
  setting = { ...JSON.parse(json), inputs: JSON.parse(inputs) };
  for (const [module, table] of Object.entries(setting.tables)) tables.set(module, table);
  setting.positions.forEach((_, index) => place(index, UNREAD));
  Object.defineProperty(globalThis, "__flowlock", { value: Object.freeze(hooks) });
  Reflect.set(globalThis, "console", new Proxy({}, { get: () => () => {} }));
  removeClockAndChance();
}

function removeClockAndChance() {
  /** @param {string} what */
  const refuse = (what) => () => {
    throw new TypeError(`a pattern has no ${what}: pass what it needs as an input`);
  };
  const noClock = refuse("clock");
  Math.random = refuse("randomness");
  Date.now = noClock;
  globalThis.Date = Date.prototype.constructor = new Proxy(Date, {
    apply: noClock,
    construct: (target, args, subclass) =>
      args.length ? Reflect.construct(target, args, subclass) : noClock(),
  });
}

/** @param {number} index @param {unknown} value */
function place(index, value) {
  const path = ["inputs", ...(setting.positions[index] ?? [])];
  const last = /** @type {Key} */ (path.pop());
  let holder = /** @type {Dictionary} */ (setting);
  for (const key of path) holder = /** @type {Dictionary} */ (holder[key]);
  put(holder, last, value);
}

/** The names that the input type declares, unless it is open to any. @param {Shape} shape */
function declaredNames(shape) {
  const names = [];
  for (const option of optionsOf(shape)) {
    const isClosed = option.kind === "object" && (!option.rest || option.rest().kind === "never");
    if (isClosed) names.push(...option.fields.keys());
    else if (option.kind !== "undefined" && option.kind !== "never") return undefined;
  }
  return names;
}

function checkedInputs() {
  const shape = root.input();
  const declared = declaredNames(shape);
  const { inputs } = setting;
  if (declared && isObject(inputs) && !Array.isArray(inputs)) {
    const stranger = Object.keys(inputs).find((key) => !declared.includes(key));
    const known = declared.map((key) => `\`${key}\``).join(", ") || "no inputs";
    if (stranger !== undefined)
      throw String(new Mismatch(`is not declared: the pattern takes ${known}`, [stranger]));
    if (declared.length === 0) return inputs;
  }
  const conformed = conformInputs(shape, inputs, true);
  if (conformed instanceof Mismatch) throw String(conformed);
  return conformed;
}

/** Checks what can be checked before any file is opened. @param {Dictionary} entry */
export function check(entry) {
  const definition = definitionOf(entry.default);
  if (!definition) throw "the default export is not a pattern";
  root = definition;
  checkedInputs();
}

/** @param {number} index @param {string} reason */
export function reject(index, reason) {
  throw String(new Mismatch(reason, setting.positions[index]));
}

/** @param {number} index @param {string} text @param {boolean} isJson */
export function supply(index, text, isJson) {
  try {
    place(index, isJson ? JSON.parse(text.replace(/^\ufeff/, "")) : text);
  } catch (error) {
    if (!(error instanceof SyntaxError || error instanceof RangeError)) throw error;
    reject(index, `is not JSON: ${error.message}`);
  }
}

/** @param {string} key @param {unknown} value */
function asJson(key, value) {
  if (typeof value === "function") return new Stream().toJSON();
  if (typeof value === "string") return value.toWellFormed();
  if (value instanceof Map || value instanceof Set || value instanceof Promise) {
    throw `the result holds a ${value.constructor.name} at \`${key}\`, which JSON cannot`;
  }
  return value;
}

/** Returns the settled result as JSON text. */
export async function run() {
  const { value } = await settle(() => root.callback(checkedInputs()));
  return JSON.stringify(value, asJson) ?? "null";
}
