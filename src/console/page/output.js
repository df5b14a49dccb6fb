// A call's output, with the point at which withholding began.

import { askReason } from "./act.js";
import { button, card, element, facts, icon, name, note } from "./dom.js";
import { count, prose, short, VERDICTS } from "./words.js";

/** @import { Acted, Call, Child, Disclosed, Output, Revealed } from "./types.d.ts" */

const REVEAL = {
  route: "reveal",
  title: "Reveal what was withheld",
  says: "You will see output and names from above the caller's ceiling. The caller will not.",
  verb: "Reveal",
};

/** @type {Record<string, string>} */
const CROSSINGS = {
  "would-withhold": "Would be withheld",
  sealed: "Sealed",
  "on-budget": "Released on budget",
};

/**
 * @param {Call} call
 * @param {Disclosed} disclosed
 * @param {Acted} acted
 */
export function outputCard(call, { revealed }, acted) {
  const handles = call.handles.filter(({ kind }) => kind !== "files");
  const hasExpired = handles.some(({ kept }) => !kept);
  const reveal = () =>
    askReason(call, REVEAL, (/** @type {Revealed} */ it) => acted({ revealed: it }));
  const actions = revealed
    ? button("Hide again", () => acted({ revealed: undefined }))
    : call.verdict !== "released" && !hasExpired && button("Reveal…", reveal, "primary");
  const about = revealed ? "revealed, and recorded" : hasExpired && "what was withheld has expired";
  // A pattern has one output, which may turn out to be an error.
  const revealedOf = (/** @type {Output} */ output) =>
    revealed?.output.find((it) => it.name === output.name || call.tool === "pattern");
  /** @type {(names: string[]) => Child} */
  const lines = (names) => names.map((it) => element("div", "", name(it)));
  return card(
    "Output",
    { about, actions },
    call.output.map((output) => stream(call, output, revealedOf(output))),
    revealed &&
      revealed.read.length + revealed.hosts.length > 0 &&
      facts([
        ["read", lines(revealed.read)],
        ["hosts", lines(revealed.hosts)],
      ]),
  );
}

/**
 * @param {Call} call
 * @param {Output} output
 * @param {Revealed["output"][number] | undefined} revealed
 */
function stream(call, output, revealed) {
  const { text, bytes, crossedAt } = output;
  const size = bytes !== null && element("small", "", bytes ? count(bytes, "byte") : "empty");
  const unrecorded = (crossedAt ?? bytes ?? 0) > new TextEncoder().encode(text).length;
  const below =
    revealed && bytes !== null
      ? [
          revealed.skipped > 0 &&
            note(`The first ${count(revealed.skipped, "byte")} are left out.`),
          revealed.below && element("pre", "", revealed.below),
        ]
      : [
          text && element("pre", "", text),
          unrecorded && note("The record keeps only the start of what was released."),
        ];
  const heading = element("h4", "", revealed?.name ?? output.name, size);
  const hasCrossing = crossedAt !== null && bytes !== crossedAt;
  return element("div", "stream", heading, below, hasCrossing && above(call, output, revealed));
}

/**
 * @param {Call} call
 * @param {Output} output
 * @param {Revealed["output"][number] | undefined} revealed
 */
function above(call, { bytes, crossedAt, decision }, revealed) {
  const where =
    bytes !== null &&
    `: ${count(bytes - (crossedAt ?? 0), "byte")}, from byte ${crossedAt?.toLocaleString("en")}`;
  const crossing = element(
    "p",
    "crossing",
    icon(revealed ? "eye" : "lock"),
    element("span", "", CROSSINGS[decision] ?? "Withheld", where),
  );
  const cut = `This is only the start. \`flowlock audit reveal ${short(call.id)}\` prints all that was kept.`;
  return element(
    "div",
    `above ${VERDICTS[decision].tone} ${revealed ? "" : "sealed"}`,
    crossing,
    revealed && [
      revealed.above && element("pre", "", revealed.above),
      !revealed.whole && note(prose(cut)),
    ],
  );
}
