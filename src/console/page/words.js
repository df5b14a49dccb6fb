// How the page words and colours what the log says.

import { element } from "./dom.js";

/** @import { Label, Verdict } from "./types.d.ts" */

/** @type {Record<Verdict, { title: string, tone: string, icon: string }>} */
export const VERDICTS = {
  released: { title: "Released", tone: "open", icon: "check" },
  withheld: { title: "Withheld", tone: "shut", icon: "lock" },
  "would-withhold": { title: "Would withhold", tone: "some", icon: "eye" },
  sealed: { title: "Sealed", tone: "some", icon: "half" },
  "on-budget": { title: "On budget", tone: "some", icon: "half" },
  refused: { title: "Refused", tone: "bad", icon: "ban" },
};

const ATOM_TYPES = "https://commonfabric.org/cfc/atom/";

/**
 * @param {unknown} clause
 * @returns {string}
 */
function clauseText(clause) {
  if (typeof clause === "string") return clause === "public" ? '"public"' : clause;
  const { anyOf } = Object(clause);
  if (Array.isArray(anyOf)) return anyOf.map(clauseText).join(" or ") || "nobody";
  const { type, ...fields } = Object(clause);
  if (typeof type !== "string") return JSON.stringify(clause);
  const rest = Object.entries(fields).map(([key, value]) => `${key}: ${JSON.stringify(value)}`);
  return `${type.replace(ATOM_TYPES, "…/")}(${rest.join(", ")})`;
}

/**
 * Nothing for a public label. Clauses beyond `most` are counted.
 * @param {Label | undefined} label
 */
export function chips(label, most = 3) {
  const texts = (label?.confidentiality ?? []).map(clauseText);
  /** @type {(text: string, title: string) => HTMLElement} */
  const chip = (text, title) => Object.assign(element("span", "chip label", text), { title });
  const rest = texts.splice(most);
  const more = rest.length > 0 && chip(`+${rest.length}`, rest.join("\n"));
  return [...texts.map((text) => chip(text, text)), more];
}

/**
 * @param {Label | undefined} label
 * @param {number} [most]
 */
export function chipsOrPublic(label, most) {
  const isPublic = !label?.confidentiality?.length;
  return isPublic ? element("span", "chip plain", "public") : chips(label, most);
}

/**
 * @param {string} word
 * @param {string} tone
 */
export function badge(word, tone) {
  return element("span", `badge ${tone}`, spaced(word));
}

/** @param {string} word */
export function spaced(word) {
  return word.replaceAll("-", " ");
}

/**
 * One of flowlock's messages, which put names between backticks.
 * @param {string} text
 */
export function prose(text) {
  return text
    .split(/`([^`]+)`/)
    .map((part, place) => (place % 2 ? element("code", "", part) : part));
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {string} id */
export function short(id) {
  return id.slice(0, 12);
}

/**
 * In the browser's zone, and with the date if that is asked for or is not today's.
 * @param {number} timeMs
 */
export function time(timeMs, withDate = false) {
  const date = new Date(timeMs);
  const isToday = date.toDateString() === new Date().toDateString();
  const dateStyle = withDate || !isToday ? "medium" : undefined;
  const text = date.toLocaleString(undefined, { dateStyle, timeStyle: "medium", hourCycle: "h23" });
  return Object.assign(element("time", "", text), { title: date.toJSON() });
}
