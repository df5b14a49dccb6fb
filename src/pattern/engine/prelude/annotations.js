// Evaluates declared types to shapes. What would take a type checker accepts any value.

/** @import { Lazy, Scope, Shape, Type } from "./types.d.ts" */

import { locate, own, tables, variable } from "./names.js";
import {
  ANY,
  filtered,
  indexed,
  intersect,
  keysOf,
  literalsOf,
  once,
  record,
  union,
  valueIn,
  widened,
  withFields,
} from "./shapes.js";

/** @param {Type} type @param {Scope} scope */
export const lazy = (type, scope) => once(() => evaluate(type, scope));

/** @param {Type} type @param {Scope} scope @returns {Shape} */
function evaluate(type, scope) {
  /** @param {{ type: Type, optional: boolean }} member */
  const field = (member) => ({ shape: lazy(member.type, scope), optional: member.optional });
  /** @param {Type[]} types */
  const all = (types) => types.map((each) => evaluate(each, scope));
  switch (type.kind) {
    case "function":
      return { kind: "stream" };
    case "array":
      return { kind: "array", item: lazy(type.item, scope) };
    case "tuple":
      return { kind: "tuple", items: type.items.map(field) };
    case "object": {
      const fields = new Map(type.fields.map(([key, member]) => [key, field(member)]));
      return { kind: "object", fields, rest: type.rest ? lazy(type.rest, scope) : undefined };
    }
    case "union":
      return union(all(type.of));
    case "intersection":
      return all(type.of).reduce(intersect);
    case "enum":
      return union(all(Object.values(type.members)));
    case "name":
      return named(
        type.path,
        type.args.map((each) => lazy(each, scope)),
        scope,
      );
    case "typeof":
      return { kind: "typeof", value: variable(scope.module, type.path) };
    case "keyof":
      return keysOf(evaluate(type.of, scope));
    case "index":
      return indexed(evaluate(type.of, scope), evaluate(type.key, scope));
    case "mapped": {
      const source = type.over.kind === "keyof" ? evaluate(type.over.of, scope) : ANY;
      /** @param {Shape} key */
      const valueAt = (key) =>
        lazy(type.value, {
          ...scope,
          parameters: new Map(scope.parameters).set(type.key, () => key),
        });
      /** @param {string} key */
      const isOptional = (key) =>
        type.optional ?? (source.kind === "object" && !!source.fields.get(key)?.optional);
      return record(evaluate(type.over, scope), valueAt, isOptional);
    }
    default:
      return /** @type {Shape} */ (type);
  }
}

/** @param {string[]} path @param {Lazy[]} args @param {Scope} scope @returns {Shape} */
function named(path, args, scope) {
  const parameter = scope.parameters.get(path.join("."));
  if (parameter) return parameter();
  const place = locate(scope.module, path);
  if (!place) return ANY;
  const declaration = own(tables.get(place.module)?.declarations, place.name);
  if (!declaration) return builtIn(place.name, args);

  /** @type {Scope} */
  const inner = { module: place.module, parameters: new Map() };
  declaration.parameters.forEach(([name, preset], index) => {
    inner.parameters.set(name, args[index] ?? lazy(preset, inner));
  });
  const { body } = declaration;
  const member = body.kind === "enum" ? own(body.members, place.rest.join(".")) : undefined;
  return evaluate(member ?? body, inner);
}

const CELLS = /^(Writable|(Readonly|Writeonly|Comparable|Any)?Cell)$/;
/** The types that say how their first argument is shared or labelled, and leave its shape alone. */
const TRANSPARENT = [
  "Readonly",
  "PerSpace",
  "PerUser",
  "PerSession",
  "PerAny",
  "Scoped",
  "Opaque",
  "OpaqueRef",
  "OpaqueCell",
  "Reactive",
  "FactoryInput",
  "Cfc",
  "Confidential",
  "MaxConfidentiality",
  "Integrity",
  "AddIntegrity",
  "RequiresIntegrity",
  "RepresentsCurrentUser",
  "AuthoredByCurrentUser",
  "OpaqueInput",
  "WriteAuthorizedBy",
  "TrustedActionWrite",
  "TrustedActionWriteWithIntegrity",
  "TrustedActionUiContract",
  "ExactCopy",
  "LengthPreservedFrom",
  "FilteredFrom",
  "SubsetOf",
  "PermutationOf",
];

/** @param {string} name @param {Lazy[]} args @returns {Shape} */
function builtIn(name, args) {
  const first = args.at(0) ?? (() => ANY);
  const second = args.at(1);
  if (CELLS.test(name)) return { kind: "cell", inner: first };
  if (TRANSPARENT.includes(name)) return first();
  if (name === "Record" && second)
    return record(
      first(),
      () => second,
      () => false,
    );
  const other = second?.() ?? ANY;
  switch (name) {
    case "Default":
      if (second) return { ...first(), fallback: () => valueIn(other) };
      return { ...widened(first()), fallback: () => valueIn(first()), marker: "shallow" };
    case "DeepDefault":
      return { ...ANY, fallback: () => valueIn(first()), marker: "deep" };
    case "Stream":
      return { kind: "stream" };
    case "Array":
    case "ReadonlyArray":
      return { kind: "array", item: first };
    case "NonNullable":
      return filtered(
        first(),
        (it) => it.kind !== "undefined" && !(it.kind === "literal" && it.value === null),
      );
    case "Exclude":
      return filtered(
        first(),
        (it) => it.kind !== "literal" || !literalsOf(other)?.includes(it.value),
      );
    case "Partial":
    case "Required":
      return withFields(first(), (_, field) => ({ ...field, optional: name === "Partial" }));
    case "Pick":
    case "Omit": {
      const keys = literalsOf(other)?.map(String);
      if (!keys) return ANY;
      return withFields(first(), (key, field) =>
        keys.includes(key) === (name === "Pick") ? field : undefined,
      );
    }
    default:
      return ANY;
  }
}
