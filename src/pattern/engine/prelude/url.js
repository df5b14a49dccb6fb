// `URL` and `URLSearchParams`.

/** @import { Parsers, UrlParts } from "./types.d.ts" */

/** @type {Parsers} */
let parsers;

/** @param {unknown} value */
const text = (value) => `${value}`.toWellFormed();

/** @param {unknown} query */
const pairsIn = (query) => parsers.readQuery(text(query).replace(/^\?/, ""));

/** The pairs of each query, and whether its URL has yet to take them up.
 * @type {WeakMap<URLSearchParams, { pairs: string[][], isEdited: boolean }>} */
const queries = new WeakMap();

/** @param {URLSearchParams} query */
const stateOf = (query) =>
  /** @type {{ pairs: string[][], isEdited: boolean }} */ (queries.get(query));

/** @param {URLSearchParams} query @param {string[][]} pairs */
const edit = (query, pairs) => void Object.assign(stateOf(query), { pairs, isEdited: true });

/** @param {unknown} name @param {unknown} [value] */
function matching(name, value) {
  const wanted = text(name);
  return (/** @type {string[]} */ pair) =>
    pair[0] === wanted && (value === undefined || pair[1] === text(value));
}

class URLSearchParams {
  /** @param {unknown} [given] */
  constructor(given = "") {
    const source = Object(given);
    /** @type {Iterable<unknown>[]} */
    const entries =
      source !== given
        ? pairsIn(given)
        : Symbol.iterator in source
          ? [...source]
          : Object.entries(source);
    const pairs = entries.map((pair) => [...pair].map(text));
    if (pairs.some((pair) => pair.length !== 2))
      throw new TypeError("each entry of a query must be a name and a value");
    queries.set(this, { pairs, isEdited: false });
  }

  get size() {
    return stateOf(this).pairs.length;
  }

  /** @param {unknown} name */
  get(name) {
    return stateOf(this).pairs.find(matching(name))?.[1] ?? null;
  }

  /** @param {unknown} name */
  getAll(name) {
    const found = stateOf(this).pairs.filter(matching(name));
    return found.map(([, value]) => value);
  }

  /** @param {unknown} name @param {unknown} [value] */
  has(name, value) {
    return stateOf(this).pairs.some(matching(name, value));
  }

  /** @param {unknown} name @param {unknown} value */
  append(name, value) {
    const { pairs } = stateOf(this);
    pairs.push([text(name), text(value)]);
    edit(this, pairs);
  }

  /** @param {unknown} name @param {unknown} [value] */
  delete(name, value) {
    const isUnwanted = matching(name, value);
    const kept = stateOf(this).pairs.filter((pair) => !isUnwanted(pair));
    edit(this, kept);
  }

  /** @param {unknown} name @param {unknown} value */
  set(name, value) {
    const first = stateOf(this).pairs.findIndex(matching(name));
    this.delete(name);
    stateOf(this).pairs.splice(first < 0 ? this.size : first, 0, [text(name), text(value)]);
  }

  sort() {
    const sorted = stateOf(this).pairs.toSorted(([a], [b]) => Number(a > b) - Number(a < b));
    edit(this, sorted);
  }

  /** @param {(value: string, name: string, query: URLSearchParams) => void} visit */
  forEach(visit) {
    for (const [name, value] of this) visit(value, name, this);
  }

  *entries() {
    for (const [name, value] of stateOf(this).pairs) yield [name, value];
  }

  *keys() {
    for (const [name] of this) yield name;
  }

  *values() {
    for (const [, value] of this) yield value;
  }

  [Symbol.iterator]() {
    return this.entries();
  }

  toString() {
    return parsers.writeQuery(stateOf(this).pairs);
  }
}

/** @param {unknown} url @param {unknown} base */
const read = (url, base) => parsers.readUrl(text(url), base === undefined ? base : text(base));

/** @param {UrlParts | undefined} parts */
function valid(parts) {
  if (!parts) throw new TypeError("Invalid URL");
  return parts;
}

class URL {
  #parts;
  /** @type {URLSearchParams | undefined} */
  #query;

  /** @param {unknown} url @param {unknown} [base] */
  constructor(url, base) {
    this.#parts = valid(read(url, base));
  }

  /** @param {unknown} url @param {unknown} [base] */
  static canParse(url, base) {
    return Boolean(read(url, base));
  }

  /** @param {unknown} url @param {unknown} [base] */
  static parse(url, base) {
    return URL.canParse(url, base) ? new URL(url, base) : null;
  }

  static {
    const names = "href origin protocol username password host hostname port pathname search hash";
    for (const part of names.split(" ")) {
      Object.defineProperty(this.prototype, part, {
        /** @this {URL} */
        get() {
          return this.#current()[part];
        },
        /** @this {URL} @param {unknown} value */
        set(value) {
          this.#parts = valid(parsers.editUrl(this.#current().href, part, text(value)));
          if (this.#query) stateOf(this.#query).pairs = pairsIn(this.#parts.search);
        },
      });
    }
  }

  /** Takes up the query's edits only when read, so that many of them cost one parse. */
  #current() {
    if (this.#query && stateOf(this.#query).isEdited) {
      stateOf(this.#query).isEdited = false;
      this.#parts = valid(parsers.editUrl(this.#parts.href, "search", String(this.#query)));
    }
    return this.#parts;
  }

  get searchParams() {
    return (this.#query ??= new URLSearchParams(this.#parts.search));
  }

  toString() {
    return this.#current().href;
  }

  toJSON() {
    return this.toString();
  }
}

/** @param {Parsers} given */
export function install(given) {
  parsers = given;
  Object.assign(globalThis, { URL, URLSearchParams });
}
