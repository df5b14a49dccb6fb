// The `commonfabric` module, and the hooks that the compiler's insertions call.

/** @import { Callback, Dictionary, Key, Lazy, Shape } from "./types.d.ts" */

import { lazy } from "./annotations.js";
import { asBody, Cell, compute, inBody, isCell, isObject, valueAt, valueOf } from "./cells.js";
import { admitsUndefined, conform, conformInputs, Stream } from "./conform.js";
import { tables, variables } from "./names.js";
import { ANY, fromSchema, optionsOf } from "./shapes.js";

export { Cell, Cell as Writable, Stream };
export const cell = Cell.of;
export const NAME = "$NAME";
export const UI = "$UI";

class Signature {
  /** @param {Lazy} input @param {Lazy} [output] */
  constructor(input, output) {
    this.input = input;
    this.output = output;
  }
}

class Branch {
  /** @param {() => unknown} evaluate */
  constructor(evaluate) {
    this.evaluate = evaluate;
  }
}

/** What a computation threw, kept until something needs its result. */
class Failure {
  /** @param {unknown} error */
  constructor(error) {
    this.error = error;
  }
}

/** Picks out the callback and its types from among a name, schemas and a signature.
 * @param {string} builder @param {unknown[]} args */
function parts(builder, args) {
  const callback = /** @type {Callback | undefined} */ (
    args.find((it) => typeof it === "function")
  );
  if (!callback) throw new TypeError(`${builder} needs a function`);
  const signature = args.find((it) => it instanceof Signature);
  const schema = args.find((it) => typeof it === "object" && it !== signature);
  const declared = schema ? fromSchema(schema) : undefined;
  return {
    callback,
    input: declared ? () => declared : (signature?.input ?? (() => ANY)),
    output: signature?.output,
  };
}

/** The body and input type of each pattern. @type {WeakMap<object, { callback: Callback, input: Lazy }>} */
const patterns = new WeakMap();

/** @param {unknown[]} args */
export function pattern(...args) {
  const { callback, input, output } = parts("pattern", args);
  /** @param {unknown} [inputs] */
  const instantiate = (inputs = {}) => {
    const result = asBody(() => callback(conformInputs(input(), inputs, false)));
    return output ? conform(output(), result, false) : result;
  };
  patterns.set(instantiate, { callback, input });
  return Object.assign(instantiate, { asScope: () => instantiate });
}

/** @param {Shape} shape */
const needsValue = (shape) =>
  !admitsUndefined(shape) && optionsOf(shape).every((option) => option.kind !== "any");

/** A function does not run until its argument, and each part given for it, has the value it needs.
 * @param {Shape} shape @param {unknown} argument */
function isWaiting(shape, argument) {
  if (shape.kind !== "object" || !isObject(argument))
    return argument === undefined && needsValue(shape);
  for (const [key, field] of shape.fields) {
    const isEmpty = argument[key] === undefined && key in argument;
    if (isEmpty && !field.optional && needsValue(field.shape())) return true;
  }
  return false;
}

/** @param {unknown[]} args */
export function lift(...args) {
  const { callback, input } = parts("lift", args);
  /** @param {unknown} given */
  return (given) =>
    compute(() => {
      const shape = input();
      const argument = conform(shape, given, false);
      return isWaiting(shape, argument) ? undefined : valueOf(callback(argument));
    });
}

/** @param {() => unknown} callback */
export const computed = (callback) => compute(() => valueOf(callback()));

/** @param {readonly string[]} strings @param {unknown[]} values */
export const str = (strings, ...values) =>
  compute(() => strings.reduce((text, part, index) => `${text}${values[index - 1]}${part}`));

/** @param {unknown} condition @param {unknown} ifTrue @param {unknown} ifFalse */
export function ifElse(condition, ifTrue, ifFalse) {
  const chosen = compute(() => valueOf(condition)) ? ifTrue : ifFalse;
  return chosen instanceof Branch ? chosen.evaluate() : chosen;
}

export const action = () => new Stream();
export const handler = () => action;

/** @param {string | Callback} name @param {Dictionary | null} props @param {unknown[]} children */
export function h(name, props, ...children) {
  if (typeof name === "function") return name({ ...props, children: children.flat() });
  return { type: "vnode", name, props: props ?? {}, children: children.flat() };
}

/** @type {Map<string, Signature>} */
const signatures = new Map();

// The compiler keeps patterns from importing anything below.

/** @param {unknown} value */
export const definitionOf = (value) => patterns.get(Object(value));

export const hooks = {
  h,
  fragment: "cf-fragment",

  /** @param {string} module @param {Record<string, () => unknown>} getters */
  expose: (module, getters) => void variables.set(module, getters),

  /** @param {string} module @param {number} index */
  signature(module, index) {
    const key = `${index} ${module}`;
    const types = tables.get(module)?.signatures[index];
    if (types && !signatures.has(key)) {
      const scope = { module, parameters: new Map() };
      signatures.set(
        key,
        new Signature(lazy(types[0], scope), types[1] ? lazy(types[1], scope) : undefined),
      );
    }
    return signatures.get(key);
  },

  /** @param {() => unknown} evaluate */
  branch: (evaluate) => new Branch(evaluate),

  /** @param {() => unknown} evaluate */
  attempt(evaluate) {
    if (!inBody()) return evaluate();
    try {
      return evaluate();
    } catch (error) {
      return new Failure(error);
    }
  },

  /** @param {unknown} attempted */
  outcome(attempted) {
    if (attempted instanceof Failure) throw attempted.error;
    return attempted;
  },

  /** A cell stays a cell if its value is true. @param {unknown} value */
  test: (value) => (isCell(value) && inBody() ? compute(() => value.get()) && value : value),

  /** @param {unknown} value */
  operand: (value) => (isCell(value) && inBody() ? compute(() => value.get()) : value),

  /** A cell stays a cell if it has a value. @param {unknown} value */
  present: (value) => ((hooks.operand(value) ?? undefined) === undefined ? undefined : value),

  /** Lends a plain value a cell's `key` and `for`. @param {unknown} value */
  reference(value) {
    const own = Object(value);
    if (typeof own.key === "function" || typeof own.for === "function") return value;
    return { key: (/** @type {Key[]} */ ...path) => valueAt(value, path), for: () => value };
  },

  /** A computation that returns a cell gives its value, which is still read as a cell.
   * @param {{ get?: unknown } | undefined} value */
  readable: (value) => (typeof value?.get === "function" ? value : { get: () => value }),

  /** @param {unknown} value */
  list: (value) => value ?? (inBody() ? [] : value),

  /** @param {unknown} value */
  path: (value) => value ?? (inBody() ? Object.freeze({}) : value),
};
