use proptest::collection::vec;
use proptest::sample::select;
use serde_json::json;

use super::{assert_says, job, run};
use crate::fuzz::{damaged_text, fuzz};
use crate::gate::result::{MAX_MESSAGE_CHARS, Outcome};
use crate::pattern::engine::program::Program;

const SOURCES: [&str; 2] = [
    "interface Mail<T = string> { subject: T; tags?: readonly string[]; kind: 'a' | 1 }
    type In = { inbox: Default<Mail[], []>; n: Writable<number> } & Record<string, unknown>;
    const twice = lift((n: number) => n * 2);
    export default pattern<In, { total: number }>(({ inbox, n }) => ({
      total: computed(() => inbox.reduce((sum, mail) => sum + mail.subject.length, twice(n))),
      title: n ? str`é${n}` : !n && inbox?.[0] || null,
    }));",
    "enum Kind { A, B = 2 }
    const bump = handler<{ by: number }, { n: Cell<number> }>((_, { n }) => n.set(n.get() + 1));
    export default pattern(({ n }: { n: Cell<number> }) => {
      const [open] = [new Writable(false)];
      return { [UI]: <><b $value={n} {...{}} onClick={bump({ n })}>{open ? 'é' : Kind.A}</b></> };
    });",
];

#[test]
fn a_damaged_source_compiles_or_is_refused_in_one_line() {
    let compile = |body: &str| Program::compile(&job(body, json!({}))).map(drop);
    assert_eq!(SOURCES.map(compile), [Ok(()), Ok(())]);
    // A parser that recurses needs more stack than a test's thread has.
    let roomy = std::thread::Builder::new().stack_size(64 << 20);
    let thread = roomy.spawn(move || {
        fuzz(1500, damaged_text(&SOURCES), |body| {
            let outcome = compile(&body);
            assert!(!(outcome.as_ref()).is_err_and(|message| message.contains(['\n', '\x1b'])));
            outcome.is_ok()
        });
    });
    thread.unwrap().join().unwrap();
}

#[test]
fn any_mix_of_nesting_runs_or_is_refused_for_its_depth() {
    let wrappers = select(vec![
        ("[", "][0]"),
        ("({ a: ", " }).a"),
        ("-(", ")"),
        ("(() => ", ")()"),
        ("(function () { return ", "; })()"),
        ("(true ? ", " : 0)"),
        ("Number(`${", "}`)"),
        ("(", " as number)"),
        ("computed(() => ", ")"),
        ("(0 || ", ")"),
    ]);
    let depth = select(vec![1, 20, 60, 110, 160, 245, 520]);
    fuzz(60, (vec(wrappers, 1..4), depth), |(wrappers, depth)| {
        let layers = wrappers.iter().cycle().take(depth);
        let wrap = |inner, (open, close): &(&str, &str)| format!("{open}{inner}{close}");
        let expression = layers.fold("1".to_owned(), wrap);
        let body = format!("export default pattern(() => Math.abs({expression}));");
        match run(job(&body, json!({}))) {
            Outcome::Ok { value } => assert!(value == 1 && depth < 500),
            refused => {
                assert!(depth > 60, "{refused:?}");
                assert_says(&refused.rejection(), "nests more than");
                return false;
            }
        }
        true
    });
}

#[test]
fn whatever_an_engine_writes_is_held_to_the_limits() {
    let outputs = damaged_text(&[
        "{\"status\":\"error\",\"message\":\"é\"}\n{\"status\":\"ok\",\"value\":[{\"a\":1}]}\n",
        "{\"status\":\"compile-error\",\"message\":\"some words\"}\r\n",
    ]);
    fuzz(3000, outputs, |output| {
        let outcome = Outcome::read(output.as_bytes(), 100);
        if let Some(Outcome::Error { message } | Outcome::CompileError { message }) = &outcome {
            assert!(message.chars().count() <= MAX_MESSAGE_CHARS);
        }
        outcome.is_some_and(|outcome| outcome != Outcome::unreadable())
    });
}
