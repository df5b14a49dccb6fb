// Follows a name in a type through imports and exports to where it is declared.

/** @import { Located, Origin, Table } from "./types.d.ts" */

import { valueAt } from "./cells.js";

/** @type {Map<string, Table>} */
export const tables = new Map();

/** Getters for each module's top-level variables. @type {Map<string, Record<string, () => unknown>>} */
export const variables = new Map();

/** @template T @param {Record<string, T> | undefined} record @param {string} key */
export const own = (record, key) =>
  record && Object.hasOwn(record, key) ? record[key] : undefined;

/** A module without a table is the library, or one that types alone were imported from.
 * @param {string} module @param {string[]} path @returns {Located | undefined} */
export function locate(module, [name, ...rest]) {
  if (name === undefined) return undefined;
  const imported = own(tables.get(module)?.imports, name);
  return imported ? follow(module, imported, rest) : { module, name, rest };
}

/** @param {string} module @param {Origin} origin @param {string[]} rest */
function follow(module, { from, name }, rest) {
  const path = name === null ? rest : [name, ...rest];
  if (from === null) return locate(module, path);
  return locateExport(own(tables.get(module)?.links, from) ?? from, path, new Set());
}

/** @param {string} module @param {string[]} path @param {Set<string>} searched
 * @returns {Located | undefined} */
function locateExport(module, path, searched) {
  const [name, ...rest] = path;
  const table = tables.get(module);
  if (name === undefined || searched.has(module)) return undefined;
  if (!table) return { module, name, rest };
  const exported = own(table.exports, name);
  if (exported) return follow(module, exported, rest);
  searched.add(module);
  const found = table.stars.map((star) =>
    locateExport(own(table.links, star) ?? star, path, searched),
  );
  return found.find((place) => place && tables.has(place.module)) ?? found.find(Boolean);
}

/** The value of `typeof path`, if it names a top-level variable.
 * @param {string} module @param {string[]} path */
export function variable(module, path) {
  const place = locate(module, path);
  return place && valueAt(own(variables.get(place.module), place.name)?.(), place.rest);
}
