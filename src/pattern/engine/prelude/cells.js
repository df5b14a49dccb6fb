// Cells, and the passes that bring a pattern which writes to them to rest.
//
// A pass evaluates the whole pattern from its initial state. If a computation read a cell that
// another wrote afterwards, there is a further pass, in which it reads that final value.

/** @import { Dictionary, Key } from "./types.d.ts" */

const MAX_PASSES = 100;
const BODY = 0;
const RESULT = -1;

/** @type {Store[]} */
let stores = [];
/** The stores as the last pass left them, matched by order of creation. @type {Store[]} */
let lastPass = [];
/** @type {Promise<unknown>[]} */
let pending = [];
let computations = BODY;
let running = BODY;
let isInBody = true;

class Store {
  /** @param {unknown} value */
  constructor(value) {
    this.value = value;
    this.index = stores.push(this) - 1;
    /** @type {Set<number>} */
    this.writers = new Set();
    /** What each computation first saw. @type {Map<number, unknown>} */
    this.seen = new Map();
    /** A list that nothing has read since it was copied, so it can grow in place. @type {unknown} */
    this.unread = undefined;
  }

  read() {
    this.unread = undefined;
    if (running === RESULT) return this.value;
    const last = lastPass[this.index];
    const isAhead = last?.writers.size && !last.writers.has(running) && !this.writers.has(running);
    const value = isAhead ? last.value : this.value;
    if (!this.seen.has(running)) this.seen.set(running, value);
    return value;
  }

  isSettled() {
    return [...this.seen].every(
      ([reader, value]) => this.writers.has(reader) || same(value, this.value),
    );
  }
}

/** @type {WeakMap<object, { store: Store, path: Key[] }>} */
const places = new WeakMap();

/** @param {unknown} value @returns {value is Dictionary} */
export const isObject = (value) => typeof value === "object" && value !== null;

/** @param {unknown} value @returns {value is Cell} */
export const isCell = (value) => isObject(value) && places.has(value);

export const anyCellExists = () => stores.length > 0;

/** Whether the code now running is a pattern's body rather than a computation in it. */
export const inBody = () => isInBody;

/** Runs a pattern's body, which is one even if a computation called it. @param {() => unknown} body */
export function asBody(body) {
  const outer = isInBody;
  isInBody = true;
  try {
    return body();
  } finally {
    isInBody = outer;
  }
}

/** @param {unknown} value @returns {unknown} */
export const valueOf = (value) => (isCell(value) ? value.get() : value);

/** @param {unknown} root @param {Key[]} path @returns {unknown} */
export const valueAt = (root, path) =>
  path.reduce((value, key) => /** @type {Dictionary | undefined} */ (valueOf(value))?.[key], root);

/** @param {unknown} a @param {unknown} b @returns {boolean} */
export function same(a, b) {
  if (Object.is(a, b) || (typeof a === "function" && typeof b === "function")) return true;
  if (isCell(a) || isCell(b)) return same(valueOf(a), valueOf(b));
  if (!isObject(a) || !isObject(b)) return false;
  const keys = Object.keys(a);
  return keys.length === Object.keys(b).length && keys.every((key) => same(a[key], b[key]));
}

/** Copies what lies on the path, so that values already read do not change.
 * @param {unknown} holder @param {Key[]} path @param {unknown} value @returns {unknown} */
function replaced(holder, [key, ...rest], value) {
  if (key === undefined) return value;
  const old = holder ?? (typeof key === "number" ? [] : {});
  const copy = /** @type {Dictionary} */ (Array.isArray(old) ? [...old] : { ...old });
  copy[key] = replaced(copy[key], rest, value);
  return copy;
}

/** @param {Cell} cell */
const placeOf = (cell) => /** @type {{ store: Store, path: Key[] }} */ (places.get(cell));

/** Where a cell leads, through the cells stored on its path and, if asked, at the end of it.
 * @param {Cell} cell @param {boolean} toTheEnd @returns {{ store: Store, path: Key[] }} */
function placeBehind(cell, toTheEnd) {
  const place = placeOf(cell);
  const { path } = place;
  let { value } = place.store;
  for (let depth = 0; depth < path.length + Number(toTheEnd); depth++) {
    if (isCell(value)) return placeBehind(value.key(...path.slice(depth)), toTheEnd);
    value = /** @type {Dictionary | undefined} */ (value)?.[path[depth]];
  }
  return place;
}

/** @param {{ store: Store, path: Key[] }} place @param {unknown} value */
function write({ store, path }, value) {
  store.writers.add(running);
  store.value = replaced(store.value, path, value);
}

/** What a cell lacks is looked up on its value, so `.map`, `.length` and fields work on it.
 * @type {ProxyHandler<Cell>} */
const SEE_THROUGH = {
  get(target, key, cell) {
    if (key in target) return Reflect.get(target, key);
    const value = cell.get() ?? (typeof Reflect.get([], key) === "function" ? [] : undefined);
    const member = value?.[key];
    return typeof member === "function" ? member.bind(value) : member;
  },
};

/** @param {Store} store @param {Key[]} path @returns {Cell} */
function cellAt(store, path) {
  const cell = new Proxy(Object.create(Cell.prototype), SEE_THROUGH);
  places.set(cell, { store, path });
  return cell;
}

export class Cell {
  // One evaluation has one user and one session, so the scopes are all the same.
  static perSpace = Cell;
  static perUser = Cell;
  static perSession = Cell;

  /** @param {unknown} [value] */
  constructor(value) {
    return cellAt(new Store(value), []);
  }

  /** @param {unknown} [value] */
  static of(value) {
    return new Cell(value);
  }

  static for() {
    return new Cell();
  }

  /** Objects are told apart by identity, and cells that hold anything else by their place.
   * @param {unknown} a @param {unknown} b */
  static equals(a, b) {
    if (!isCell(a) || !isCell(b) || isObject(a.get())) return valueOf(a) === valueOf(b);
    const [first, second] = [placeBehind(a, true), placeBehind(b, true)];
    return first.store === second.store && same(first.path.map(String), second.path.map(String));
  }

  /** @returns {unknown} */
  get() {
    const { store, path } = placeOf(this);
    return valueOf(valueAt(store.read(), path));
  }

  sample() {
    return this.get();
  }

  /** @param {unknown} value */
  set(value) {
    write(placeBehind(this, false), value);
    return this;
  }

  /** As in `Cell.for(cause).of(value)`. @param {unknown} [value] */
  of(value) {
    return new Cell(value);
  }

  /** @param {Dictionary} fields */
  update(fields) {
    for (const [key, value] of Object.entries(fields)) this.key(key).set(value);
    return this;
  }

  /** @param {unknown[]} items */
  push(...items) {
    const { store, path } = placeBehind(this, true);
    const old = /** @type {unknown[]} */ (valueOf(valueAt(store.value, path)) ?? []);
    const list = old === store.unread ? old : [...old];
    list.push(...items);
    write({ store, path }, list);
    store.unread = list;
  }

  /** @param {Key[]} keys */
  key(...keys) {
    const { store, path } = placeOf(this);
    return cellAt(store, [...path, ...keys]);
  }

  /** @param {unknown} other */
  equals(other) {
    return Cell.equals(this, other);
  }

  for() {
    return this;
  }

  resolveAsCell() {
    const { store, path } = placeBehind(this, true);
    return cellAt(store, path);
  }

  toJSON() {
    return this.get();
  }

  [Symbol.toPrimitive]() {
    const value = this.get();
    return isObject(value) ? String(value) : value;
  }
}

/** Runs one computation. An asynchronous one has no value until the next pass.
 * @param {() => unknown} work */
export function compute(work) {
  const outer = running;
  const wasInBody = isInBody;
  running = ++computations;
  isInBody = false;
  try {
    const value = work();
    if (!(value instanceof Promise)) return value;
    const store = new Store(undefined);
    const resolver = ++computations;
    const resolved = value.then((result) => {
      store.writers.add(resolver);
      store.value = result;
    });
    pending.push(resolved);
    return store.read();
  } finally {
    running = outer;
    isInBody = wasInBody;
  }
}

/** Evaluates `body` until nothing that it read has changed. A throw counts only then.
 * @param {() => unknown} body */
export async function settle(body) {
  const lasting = stores.map((store) => ({ store, initial: store.value }));
  for (let pass = 0; pass < MAX_PASSES; pass++) {
    for (const { store, initial } of lasting) {
      Object.assign(store, {
        value: initial,
        writers: new Set(),
        seen: new Map(),
        unread: undefined,
      });
    }
    stores = lasting.map(({ store }) => store);
    pending = [];
    running = computations = BODY;

    const result = (async () => ({ value: await body() }))();
    const outcomes = await Promise.allSettled([result, ...pending]);
    running = RESULT;
    if (stores.every((store) => store.isSettled())) {
      const failure = outcomes.findLast((outcome) => outcome.status === "rejected");
      if (failure) throw failure.reason;
      return result;
    }
    lastPass = stores.map(
      (store) => /** @type {Store} */ ({ value: store.value, writers: store.writers }),
    );
  }
  throw `the pattern's cells had not settled after ${MAX_PASSES} passes`;
}
