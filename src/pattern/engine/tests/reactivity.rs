//! Where evaluating eagerly could differ from Common Fabric's runner.

use serde_json::{Value, json};

use super::{assert_says, job, run};

#[track_caller]
fn value(body: &str) -> Value {
    run(job(body, json!({}))).value()
}

#[test]
fn a_pattern_called_from_a_computation_still_reads_its_cells_by_value() {
    let body = "const Door = pattern<{ open: Writable<Default<boolean, false>> }>(
          ({ open }) => [open ? 'open' : 'shut', open === false, computed(() => typeof open)]);
        export default pattern(() => [computed(() => Door({})), lift(() => Door({}))()]);";
    let door = json!(["shut", true, "object"]);
    assert_eq!(value(body), json!([door, door]));
}

#[test]
fn a_body_reads_through_an_absent_input_or_result() {
    let body = "export default pattern<{ user?: { home: { city: string } }; rows?: number[][] }>(({ user, rows }) => {
          const nothing = computed(() => undefined);
          const { name } = nothing;
          return [user.home.city, rows.length, rows[0][1], name, nothing.a?.b.c, user?.home.city,
            rows.map((row) => row.length), nothing.list.filter(Boolean)];
        });";
    assert_eq!(
        value(body),
        json!([null, null, null, null, null, null, [], []])
    );
}

#[test]
fn reading_through_nothing_throws_in_a_computation_or_a_helper() {
    for expression in ["computed(() => user.name)", "nameOf(user)", "user.trim()"] {
        let body = format!(
            "const nameOf = (it) => it.name; export default pattern(({{ user }}) => {expression});"
        );
        assert_says(&run(job(&body, json!({}))).failure(), "of undefined");
    }
}

#[test]
fn hooks_leave_constructors_methods_and_chains_as_they_were() {
    let body = "export default pattern(() => {
          const kit = { parts: { Box: class { constructor(n) { this.n = n } read() { return this.n } } } }
          const n = computed(() => 2), none = undefined, box = new kit.parts.Box(n)
          box.n += 1
          kit.parts['spare'] = { n }
          return [box.read(), box['read'](), kit.parts.spare, none?.get().x, none?.a.map(String), new Map([[1, 2]]).get(1)]
        });";
    assert_eq!(value(body), json!([3, 3, { "n": 2 }, null, null, 2]));
}

#[test]
fn a_failed_computation_counts_once_something_needs_it() {
    let returning = |result: &str| {
        let body = format!(
            "const shout = lift((text: string) => text.toUpperCase());
            export default pattern(() => {{
              const rows = cell([]);
              const first = computed(() => rows.get()[0].name);
              const loud = shout(first);
              const spare = {{ run: () => loud }};
              return {result};
            }});"
        );
        run(job(&body, json!({})))
    };
    let guarded = "[ifElse(rows.length, loud, 'none'), rows.length > 0 && <b>{first}</b>]";
    assert_eq!(returning(guarded).value(), json!(["none", false]));
    for needed in ["{ first }", "[loud]", "computed(() => (first ? 1 : 2))"] {
        assert_says(&returning(needed).failure(), "line 4: TypeError");
    }
}

#[test]
fn a_computation_that_nothing_mentions_still_fails_the_run() {
    let body = "export default pattern(() => {
          const check = computed(() => { throw new Error('refused'); });
          return 1;
        });";
    assert_says(&run(job(body, json!({}))).failure(), "refused");
}

#[test]
fn a_lift_waits_for_each_part_that_it_requires() {
    let body = "export default pattern<{ name?: string }>(({ name }) => [
          lift((it: { name: string }) => it.name.length)({ name }),
          lift((it: { name?: string }) => it.name ?? 'optional')({ name }),
          lift((it: { name: string | undefined }) => it.name ?? 'admitted')({ name }),
          lift((it: { name: Default<string, 'preset'> }) => it.name)({ name }),
        ]);";
    assert_eq!(value(body), json!([null, "optional", "admitted", "preset"]));
}

#[test]
fn a_cell_that_went_through_a_computation_can_be_read() {
    let body = "export default pattern(() => {
          const left = cell({ n: 1 }), chosen = computed(() => left);
          return [computed(() => chosen.get()?.n), lift(({ it }) => it.get().n)({ it: left })];
        });";
    assert_eq!(value(body), json!([1, 1]));
}

#[test]
fn lists_and_counters_have_their_editing_methods() {
    let body = "export default pattern(() => {
          const tags = cell(['a', 'b', 'a', 'c', 'c']), rows = cell([{ n: 1 }, { n: 1 }, { n: 2 }, { n: 2 }]);
          const count = Cell.for('count').of(1), last = cell('');
          const size = computed(() => tags.get().length);
          computed(() => {
            tags.remove('a'); tags.removeAll('c'); tags.remove('absent'); tags.addUnique('b', 'd', 'd');
            rows.remove({ n: 1 }); rows.remove(rows.key(0)); rows.removeByValue({ n: 2 });
            count.increment(); count.increment(3); last.send('sent');
          });
          return { tags, rows, count, last, size };
        });";
    assert_eq!(
        value(body),
        json!({ "tags": ["b", "a", "d"], "rows": [{ "n": 1 }], "count": 5, "last": "sent", "size": 3 })
    );
}

#[test]
fn cells_are_equal_if_they_lead_to_one_place() {
    let body = "export default pattern(() => {
          const a = cell(0), b = cell(0), list = cell([0, 0]), holder = cell({ a });
          return [a.equals(b), a.equals(a), a.equalLinks(b), holder.key('a').equals(a),
            list.key(0).equals(list.key(1)), Cell.equals(list.key(1), list.key('1'))];
        });";
    assert_eq!(value(body), json!([false, true, false, true, false, true]));
}

#[test]
fn a_write_passes_through_a_stored_cell() {
    let body = "export default pattern(() => {
          const room = cell({ name: 'old', notes: [] }), picked = cell({ room }), notes = cell(room.key('notes'));
          picked.key('room', 'name').set('new');
          notes.push('hello');
          picked.key('room').set(null);
          return { room, picked };
        });";
    assert_eq!(
        value(body),
        json!({ "room": { "name": "new", "notes": ["hello"] }, "picked": { "room": null } })
    );
}

#[test]
fn a_labelled_type_keeps_its_cells_and_defaults() {
    let body = "import type { AddIntegrity, WriteAuthorizedBy } from 'commonfabric';
        type Count = WriteAuthorizedBy<AddIntegrity<Writable<number | Default<3>>, ['x']>, unknown>;
        export default pattern<{ n: Count }>(({ n }) => n.set(n.get() + 1));";
    assert_eq!(value(body), json!(4));
}
