// The filters, and the list of records that keeps up with the log.

import { describe, Problem, request } from "./api.js";
import { byId, element, fill, icon, link } from "./dom.js";
import { badge, chips, prose, spaced, time, VERDICTS } from "./words.js";

/** @import { Entry, Page, Stats, Verdict } from "./types.d.ts" */

/** As new rows come, older ones beyond this go. */
const MOST_ROWS = 1000;
const TYPING_PAUSE_MS = 200;

const form = /** @type {HTMLFormElement} */ (byId("filters"));
const rows = byId("rows");
const older = byId("older");
const problem = byId("filter-problem");

/** Replaced whenever the filters change, so that an answer to an earlier question is ignored. */
let view = { filters: "", last: /** @type {number | undefined} */ (undefined) };
let selected = "";

const verdicts = [["", { title: "All", tone: "plain" }], ...Object.entries(VERDICTS)].map((it) => {
  const [value, { title, tone }] = /** @type {[Verdict | "", { title: string, tone: string }]} */ (
    it
  );
  const choice = { type: "radio", name: "verdict", value, defaultChecked: !value };
  const radio = Object.assign(element("input", ""), choice);
  const total = element("span", "");
  return { value, radio, total, label: element("label", tone, radio, title, total) };
});

/** @param {() => void} refresh */
export function start(refresh) {
  fill(
    byId("verdicts"),
    verdicts.map(({ label }) => label),
  );
  let timer = 0;
  form.oninput = form.onreset = () => {
    clearTimeout(timer);
    timer = setTimeout(() => {
      const fields = Array.from(new FormData(form), ([key, value]) => [key, `${value}`.trim()]);
      const filters = new URLSearchParams(fields.filter(([, value]) => value)).toString();
      view = { filters, last: undefined };
      refresh();
    }, TYPING_PAUSE_MS);
  };
  form.onsubmit = (event) => event.preventDefault();
  older.onclick = () => showOlder().catch(complain);
  rows.onkeydown = moveSelection;
}

/** Adds what is new, and returns the number of the log's last record if the filters are sound. */
export async function update() {
  const [asked, after] = [view, view.last];
  /** @type {Page} */
  let page;
  try {
    page = await request(`records?after=${after ?? 0}&${asked.filters}`);
  } catch (error) {
    if (!(error instanceof Problem && error.status === 400)) throw error;
    if (asked === view) complain(error);
    return undefined;
  }
  if (asked !== view || asked.last !== after) return page.last;
  view.last = page.last;
  problem.hidden = true;
  // With more than a page of news, keeping the old rows would leave a gap.
  if (after === undefined || page.more) {
    fill(
      rows,
      page.entries.map((entry) => row(entry, "")),
    );
    older.hidden = !page.more;
  } else if (page.entries.length) {
    rows.prepend(...page.entries.map((entry) => row(entry, "fresh")));
    for (const extra of Array.from(rows.children).slice(MOST_ROWS)) {
      extra.remove();
      older.hidden = false;
    }
  }
  const why = view.filters ? "Nothing matches these filters." : "No calls yet.";
  fill(byId("no-rows"), why).hidden = rows.childElementCount > 0;
  return page.last;
}

async function showOlder() {
  const oldest = /** @type {HTMLLIElement} */ (rows.lastElementChild);
  /** @type {Page} */
  const page = await request(`records?before=${oldest.dataset.seq}&${view.filters}`);
  if (oldest !== rows.lastElementChild) return;
  rows.append(...page.entries.map((entry) => row(entry, "")));
  older.hidden = !page.more;
}

/** @param {unknown} error */
function complain(error) {
  fill(problem, describe(error)).hidden = false;
}

/**
 * @param {Entry} entry
 * @param {string} className
 */
function row(entry, className) {
  let anchor;
  if (entry.kind === "event") {
    const about = [element("b", "", "Event"), element("span", "aside", prose(entry.summary ?? ""))];
    const title = element("span", "", spaced(entry.action));
    anchor = link(
      entry.id,
      "row plain",
      icon("flag"),
      title,
      element("small", "", about, time(entry.timeMs)),
    );
  } else {
    const verdict = VERDICTS[entry.verdict];
    const about = [
      element("b", "", verdict.title),
      chips(entry.label, 2),
      entry.heldFiles && badge("files held", "shut"),
      !!entry.exitCode && element("span", "aside", `exit ${entry.exitCode}`),
      time(entry.timeMs),
    ];
    const command = element("code", "", entry.command);
    anchor = link(
      entry.id,
      `row ${verdict.tone}`,
      icon(verdict.icon),
      command,
      element("small", "", about),
    );
  }
  mark(anchor);
  const item = element("li", className, anchor);
  item.dataset.seq = String(entry.seq);
  return item;
}

/** @param {HTMLAnchorElement} anchor */
function mark(anchor) {
  anchor.ariaCurrent = anchor.hash === `#${selected}` ? "true" : null;
}

/** @param {string} id */
export function select(id) {
  selected = id;
  rows.querySelectorAll("a").forEach(mark);
}

/** The id in the top row. */
export function first() {
  return rows.querySelector("a")?.hash.slice(1);
}

/** @param {KeyboardEvent} event */
function moveSelection(event) {
  const item = /** @type {Element} */ (event.target).closest("li");
  const neighbours = { ArrowUp: item?.previousElementSibling, ArrowDown: item?.nextElementSibling };
  const anchor = neighbours[/** @type {keyof typeof neighbours} */ (event.key)]?.querySelector("a");
  if (!anchor) return;
  event.preventDefault();
  anchor.focus();
  anchor.click();
}

/** @param {Stats} stats */
export function showTotals(stats) {
  for (const { value, radio, total, label } of verdicts) {
    const calls = value ? (stats.verdicts[value] ?? 0) : stats.calls;
    fill(total, calls.toLocaleString("en"));
    label.hidden = Boolean(value) && !calls && !radio.checked;
  }
}
