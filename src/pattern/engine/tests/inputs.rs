use serde_json::{Value, json};

use super::{assert_says, job, run, run_beside};
use crate::pattern::protocol::{Content, Job, Outcome, Reference};

/// A pattern that returns its inputs. `types` declares `In`.
fn echo_job(types: &str, inputs: Value) -> Job {
    job(
        &format!("{types}; export default pattern<In>((it) => it);"),
        inputs,
    )
}

fn echo(types: &str, inputs: Value) -> Outcome {
    run(echo_job(types, inputs))
}

fn referring(types: &str, references: &[(&str, Content)]) -> Job {
    let mut job = echo_job(
        types,
        references.iter().map(|(key, _)| (*key, ())).collect(),
    );
    for (key, content) in references {
        let (at, content) = (vec![json!(key)], content.clone());
        job.references.push(Reference { at, content });
    }
    job
}

fn file(name: &str) -> Content {
    Content::File(name.to_owned())
}

#[test]
fn defaults_fill_what_is_absent_at_any_depth() {
    let types = "interface Row { n: number | Default<-1.5>; tags: Default<string[], []> }
        interface In {
          rows: Writable<Row[] | Default<[]>>; first: Default<Row, {}>; pair: Default<[string, Row], ['a', { n: 2 }]>;
          byName: Record<string, Row>; view: { zoom: { level: Default<number, 3> } }; maybe?: Row;
        }";
    let filled = json!({ "n": -1.5, "tags": [] });
    assert_eq!(
        echo(types, json!({ "rows": [{}], "byName": { "a": {} } })).value(),
        json!({
            "rows": [filled], "first": filled, "pair": ["a", { "n": 2, "tags": [] }],
            "byName": { "a": filled }, "view": { "zoom": { "level": 3 } },
        })
    );
}

#[test]
fn an_explicit_value_is_never_replaced() {
    let types = "type In = { a: Default<number, 4>; b: Default<string | null, 'x'>; c: boolean | Default<true> }";
    let inputs = json!({ "a": 0, "b": null, "c": false });
    assert_eq!(echo(types, inputs.clone()).value(), inputs);
}

#[test]
fn defaults_come_from_variables_enums_and_generics() {
    let types = "import type { DeepDefault, PerUser } from 'commonfabric';
        const SEED = { list: [1, 2] }; enum Tone { Soft, Loud }
        type Or<T, V = 'none'> = Default<T, V>;
        interface Base<T> { base: Or<T> }
        type In = Base<string> & {
          list: Default<number[], typeof SEED.list>; tone: Default<Tone, Tone.Loud>;
          user: PerUser<Or<number, 7>>; deep: { a: number; b: { c: string } } | DeepDefault<{ a: 1; b: { c: 'c' } }>;
        }";
    assert_eq!(
        echo(types, json!({ "deep": { "a": 5 } })).value(),
        json!({ "base": "none", "list": [1, 2], "tone": 1, "user": 7, "deep": { "a": 5, "b": { "c": "c" } } })
    );
}

#[test]
fn a_union_takes_the_defaults_of_the_member_that_fits() {
    let types = "type In = { of: ({ tag: 'a'; x: Default<number, 1> } | { tag: 'b'; y: Default<number, 2> })[] }";
    assert_eq!(
        echo(types, json!({ "of": [{ "tag": "b" }, { "tag": "a" }] })).value(),
        json!({ "of": [{ "tag": "b", "y": 2 }, { "tag": "a", "x": 1 }] })
    );
}

#[test]
fn a_wrong_input_is_named() {
    let types = "const SIZES = ['s', 'm'] as const;
        interface Tree { n: number; kids?: Tree[] }
        interface All { tree: Tree; size: (typeof SIZES)[number]; gone: 1; flag: Cell<boolean> }
        type In = Pick<All, 'tree'> & Partial<Omit<All, 'tree' | 'gone'>>";
    let leaf = json!({ "n": 1 });
    for (inputs, complaint) in [
        (json!({}), "input `tree` is required"),
        (
            json!({ "tree": { "n": 1, "kids": [leaf, {}] } }),
            "input `tree.kids[1].n` is required",
        ),
        (
            json!({ "tree": { "n": "1" } }),
            "input `tree.n` must be a number",
        ),
        (
            json!({ "tree": { "n": null } }),
            "input `tree.n` must be a number",
        ),
        (json!({ "tree": [] }), "input `tree` must be an object"),
        (
            json!({ "tree": leaf, "size": "l" }),
            r#"input `size` must be `"s"` or `"m"`"#,
        ),
        (
            json!({ "tree": leaf, "flag": 1 }),
            "input `flag` must be a boolean",
        ),
        (
            json!({ "tree": leaf, "gone": 1 }),
            "input `gone` is not declared",
        ),
        (
            json!({ "tree": leaf, "__proto__": 1 }),
            "input `__proto__` is not declared",
        ),
        (json!([]), "`inputs` must be an object"),
    ] {
        assert_says(&echo(types, inputs).failure(), complaint);
    }
}

#[test]
fn streams_and_optional_cells_need_no_input() {
    let body = "export default pattern<{ go: Stream<void>; note?: Writable<string> }>(
        ({ go, note }) => ({ go, note: note.get() ?? 'none' }));";
    assert_eq!(
        run(job(body, json!({}))).value(),
        json!({ "go": { "$stream": true }, "note": "none" })
    );
}

#[test]
fn references_arrive_exactly() {
    let text = "\u{feff}a\0b\r\n😀\n\n";
    let job = referring(
        "type In = Record<string, unknown>",
        &[
            ("text", file("a.txt")),
            ("data", file("a.JSON")),
            ("held", Content::Text(text.to_owned())),
            ("__proto__", Content::Json("[1]".to_owned())),
        ],
    );
    let files = [
        ("a.txt", text.as_bytes()),
        ("a.JSON", "\u{feff}{\"$file\": \"a.txt\"}".as_bytes()),
    ];
    assert_eq!(
        run_beside(&files, job).value(),
        json!({ "text": text, "data": { "$file": "a.txt" }, "held": text, "__proto__": [1] })
    );
}

#[test]
fn a_file_that_cannot_be_used_is_named_with_the_cause() {
    let files: [(&str, &[u8]); 4] = [
        ("binary", b"\xff"),
        ("bad.json", b"{"),
        ("large", &[b'x'; 1001]),
        ("number.json", b"1"),
    ];
    for (name, cause) in [
        ("absent", "no such file"),
        (".", "not a regular file"),
        ("binary", "not UTF-8"),
        ("bad.json", "is not JSON"),
        ("large", "over 1000 bytes"),
        ("number.json", "must be a string"),
    ] {
        let job = referring("type In = { doc: string }", &[("doc", file(name))]);
        let message = run_beside(&files, job).failure();
        assert_says(&message, "input `doc`");
        assert_says(&message, cause);
    }
}

#[test]
fn inputs_are_checked_before_any_reference_is_used() {
    let unusable = [("doc", Content::Unusable("was used".to_owned()))];
    let job = referring("type In = { doc: string; n: number }", &unusable);
    assert_says(&run(job).failure(), "input `n` is required");
    let mut job = referring("type In = { doc: string }", &unusable);
    job.check_only = true;
    assert_eq!(run(job).value(), Value::Null);
}
