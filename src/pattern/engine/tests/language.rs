use serde_json::{Value, json};

use super::{job, run, run_beside};

#[track_caller]
fn value(body: &str, inputs: Value) -> Value {
    run(job(body, inputs)).value()
}

#[test]
fn plain_expressions_work_on_inputs_and_derived_values() {
    let body = "const twice = lift((n: number) => n * 2);
        export default pattern<{ n: number; names: string[] }>(({ n, names }) => {
          const big = computed(() => twice(n) > 5);
          return { sum: n + twice(n), size: big ? 'big' : 'small', tags: names.map((it, i) => str`${i}:${it}`) };
        });";
    assert_eq!(
        value(body, json!({ "n": 3, "names": ["a", "b"] })),
        json!({ "sum": 9, "size": "big", "tags": ["0:a", "1:b"] })
    );
}

#[test]
fn jsx_is_a_tree_with_cells_unwrapped_and_handlers_inert() {
    let body = "const bump = handler((_, { n }: { n: Cell<number> }) => n.set(99));
        export default pattern<{ n: Writable<number> }>(({ n }) => ({
          [NAME]: 'Tally',
          [UI]: <><b $value={n} onClick={() => n.set(5)}>{[1, 2].map((it) => it + n.get())}</b></>,
          bump: bump({ n }),
          reset: action(() => n.set(0)),
        }));";
    let stream = json!({ "$stream": true });
    let bold = json!({
        "type": "vnode", "name": "b", "props": { "$value": 1, "onClick": stream }, "children": [2, 3],
    });
    let tree = json!({ "type": "vnode", "name": "cf-fragment", "props": {}, "children": [bold] });
    assert_eq!(
        value(body, json!({ "n": 1 })),
        json!({ "$NAME": "Tally", "$UI": tree, "bump": stream, "reset": stream })
    );
}

#[test]
fn a_cell_is_as_true_as_its_value_in_a_body_and_an_object_in_a_computation() {
    let body = "export default pattern(() => {
          const open = new Writable.perSession(false), title = Cell.of('');
          return [open ? 1 : 2, open && 'shown', !open, title || 'untitled', ifElse(open, 1, 2),
            computed(() => (open ? 'a cell' : 'none')), `${open}`];
        });";
    assert_eq!(
        value(body, json!({})),
        json!([2, false, true, "untitled", 2, "a cell", "false"])
    );
}

#[test]
fn operators_in_a_body_work_on_a_cells_value() {
    let body = "export default pattern(() => {
          const tab = cell('a'), pick = cell(null), row = cell({ n: 1 }), seen = [];
          switch (tab) { case 'a': seen.push('switch'); }
          if (pick) seen.push('if');
          return [tab === 'a', 'a' !== tab, pick == null, pick ?? 'none', (tab ?? cell('b')).get(),
            { ...row }, (<b {...row} />).props, typeof tab, typeof window, seen];
        });";
    assert_eq!(
        value(body, json!({})),
        json!([true, false, true, "none", "a", {"n": 1}, {"n": 1}, "string", "undefined", ["switch"]])
    );
}

#[test]
fn cells_are_read_and_written_by_key() {
    let body = "export default pattern(() => {
          const state = cell({ rows: [{ n: 1 }] });
          state.key('rows').push({ n: 2 });
          state.key('rows', 0).key('n').set(7);
          return { state, each: state.key('rows').map((row) => row.n), count: state.rows.length };
        });";
    assert_eq!(
        value(body, json!({})),
        json!({ "state": { "rows": [{ "n": 7 }, { "n": 2 }] }, "each": [7, 2], "count": 2 })
    );
}

#[test]
fn a_computation_sees_a_later_write_and_no_write_happens_twice() {
    let body = "const log = cell<number[]>([]);
        export default pattern(() => {
          const n = cell(1), total = cell(0);
          const label = str`total ${total}`;
          computed(() => { total.set(total.get() + n.get()); log.push(n.get()); });
          n.set(5);
          return { label, log };
        });";
    assert_eq!(
        value(body, json!({})),
        json!({ "label": "total 5", "log": [5] })
    );
}

#[test]
fn an_asynchronous_computation_settles() {
    let body = "const later = lift(async (n: number) => { await null; return { n: n + 1 }; });
        export default pattern(() => { const first = later(1); return later(computed(() => first.n)); });";
    assert_eq!(value(body, json!({})), json!({ "n": 3 }));
}

#[test]
fn a_lift_gets_cells_exactly_where_it_declares_them() {
    let body =
        "function add({ a, b }: { a: Cell<number>; b: number }) { return a.get() + Math.abs(b); }
        export default pattern(() => [
          lift(add)({ a: 1, b: cell(2) }),
          lift<{ a: Cell<number> }>(({ a }) => a.get())({ a: 4 }),
          lift((it) => typeof it.list[0])({ list: [cell(1)] }),
          lift((it: { n: number }) => it.n)(undefined) ?? 'waiting',
        ]);";
    assert_eq!(value(body, json!({})), json!([3, 4, "number", "waiting"]));
}

#[test]
fn patterns_call_patterns_with_their_defaults_and_cells() {
    let body = "const Row = pattern<{ n: Writable<number>; unit?: Default<string, 'kg'> }, { n: number; text: string }>(
          ({ n, unit }) => ({ n, text: computed(() => `${n.get()} ${unit}`) }));
        export default pattern(() => [Row({ n: 1 }).text, (<Row n={cell(2)} unit='g' />).text, typeof Row({ n: 3 }).n]);";
    assert_eq!(value(body, json!({})), json!(["1 kg", "2 g", "number"]));
}

#[test]
fn a_body_may_reach_through_what_is_not_there() {
    let body = "export default pattern<{ rows: { a: { b: 1 } }[]; pick: { name: string } | null }>(
          ({ rows, pick }) => ({ first: rows[0].a.b, name: ifElse(pick, pick.name.trim(), 'nobody') }));";
    assert_eq!(
        value(body, json!({ "rows": [], "pick": null })),
        json!({ "name": "nobody" })
    );
}

#[test]
fn a_derived_value_has_keys_like_a_cell() {
    let body = "export default pattern(() => {
          const row = computed(() => ({ key: 'k', in: { n: 1 } })).for('row');
          return [row.key('in').key('n'), row.key('key'), row.key('no', 'such') ?? 'none', typeof Symbol.for('s')];
        });";
    assert_eq!(value(body, json!({})), json!([1, "k", "none", "symbol"]));
}

#[test]
fn text_sorts_and_numbers_and_dates_print_as_in_english() {
    let body = "export default pattern(() => [
          ['b', 'B', 'é', 'a 10', 'a 9', 'f', 'A', '_z'].sort((a, b) => a.localeCompare(b, undefined, { numeric: true })).join(),
          (-1234567.125).toLocaleString('en-US', { style: 'currency', currency: 'USD' }),
          new Date('2024-03-05T15:04Z').toLocaleDateString('en-US', { month: 'short', day: 'numeric' }),
          new Date('2024-03-05T15:04Z').toLocaleString(),
          new Date('2024-03-05T15:04Z').toLocaleString('en-US', { dateStyle: 'medium', timeStyle: 'short', timeZone: undefined }),
        ]);";
    assert_eq!(
        value(body, json!({})),
        json!([
            "_z,A,a 9,a 10,b,B,é,f",
            "-$1,234,567.13",
            "Mar 5",
            "3/5/2024, 3:04:00 PM",
            "Mar 5, 2024, 3:04 PM"
        ])
    );
}

#[test]
fn a_push_does_not_change_a_list_already_read() {
    let body = "export default pattern(() => {
          const list = cell([0]);
          list.push(1); list.push(2);
          const before = list.get();
          list.push(3);
          return [before, list];
        });";
    assert_eq!(value(body, json!({})), json!([[0, 1, 2], [0, 1, 2, 3]]));
}

#[test]
fn a_shadowed_library_name_is_left_alone() {
    let body =
        "export default pattern(() => [(pattern) => pattern('x')].map((f) => f((it) => it)));";
    assert_eq!(value(body, json!({})), json!(["x"]));
}

#[test]
fn older_spellings_and_saved_forms_work() {
    let mut job = job("", json!({}));
    job.source = "\u{feff}/// <cts-enable />\r\nimport * as cf from 'commontools';\r\n\
        const same = <T>(it: T) => it;\r\n\
        export default cf.pattern('Old', ({ n }) => same(n.get()),\r\n\
          { type: 'object', properties: { n: { type: 'number', default: 2, asCell: true } } });"
        .to_owned();
    assert_eq!(run(job).value(), json!(2));
}

#[test]
fn imports_bring_values_types_and_defaults() {
    let files: [(&str, &[u8]); 3] = [
        ("index.ts", b"export * from './types.ts'; export const unit = 'm';"),
        (
            "types.ts",
            b"import type { Default } from 'commonfabric'; import type { Far } from './far';
              export const START = { x: 4 }; export interface In extends Far { at: Default<{ x: number }, typeof START> }",
        ),
        (
            "far.tsx",
            b"import { wish, Default } from 'commonfabric'; wish(); export type Far = { far: Default<boolean, true> };",
        ),
    ];
    let mut job = job(
        "import { type In, unit } from './index.ts'; import Twice from 'cf:pattern:abc';
         export default pattern<In>(({ at, far }) => [Twice({ n: at.x }), unit, far]);",
        json!({}),
    );
    let stored = super::job("export default pattern(({ n }) => n * 2);", json!({}));
    job.patterns.insert("abc".to_owned(), stored.source);
    assert_eq!(run_beside(&files, job).value(), json!([8, "m", true]));
}
