//! Patterns over data that the caller may see: requests, stored patterns, limits and engines.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Daemon, Project, codes, stdout, text};

/// A pattern with the inputs that `declared` lists, whose result is `expression` over `it`.
pub fn source(declared: &str, expression: &str) -> String {
    format!(
        "import {{ pattern }} from 'commonfabric';\n\
         export default pattern<{{ {declared} }}>((it) => {expression});"
    )
}

impl Daemon {
    /// Posts to `/v1/run_pattern`, which must answer 200.
    #[track_caller]
    pub fn pattern(&self, request: Value) -> Value {
        let (status, response) = self.post("/v1/run_pattern", &request);
        assert_eq!(status, 200, "{response}");
        response
    }
}

#[track_caller]
pub fn value(response: &Value) -> &Value {
    assert_eq!(response["status"], "ok", "{response}");
    &response["value"]
}

#[track_caller]
pub fn assert_fails(response: &Value, status: &str, words: &str) {
    assert_eq!(response["status"], status, "{response}");
    assert!(
        response["message"].as_str().unwrap().contains(words),
        "{response}"
    );
}

#[test]
fn a_pattern_reads_files_and_imports_from_the_workspace() {
    let project = Project::new().after(
        r#"mkdir lib; echo 'export const twice = (n: number) => n * 2;' > lib/math.ts
           echo '{"n": 21}' > data.json; printf 'a\r\n' > note"#,
    );
    let import = "import { twice } from './lib/math.ts';";
    let body = source(
        "data: { n: number }; notes: string[]",
        "[twice(it.data.n), it.notes]",
    );
    let response = project.serve().pattern(json!({
        "sourceText": format!("{import}{body}"),
        "inputs": {"data": {"$file": "/workspace/data.json"}, "notes": [{"$file": "note"}]},
    }));
    assert_eq!(value(&response), &json!([42, ["a\r\n"]]));
}

#[test]
fn a_stored_pattern_runs_and_is_imported_by_id_after_a_restart() {
    let project = Project::new();
    let first = project
        .serve()
        .pattern(json!({"sourceText": source("n: number", "it.n + 1")}));
    assert_fails(&first, "error", "input `n` is required");
    let id = first["patternId"].as_str().unwrap();

    let daemon = project.serve();
    assert_eq!(
        value(&daemon.pattern(json!({"patternId": id, "inputs": {"n": 1}}))),
        2
    );
    let importing = |id: &str| {
        let body = source("n: number", "Next({ n: it.n }) * 10");
        let text = format!("import Next from 'cf:pattern:{id}'; {body}");
        daemon.pattern(json!({"sourceText": text, "inputs": {"n": 1}}))
    };
    let second = importing(id);
    assert_eq!(value(&second), 20);
    assert_eq!(
        value(&importing(second["patternId"].as_str().unwrap())),
        200
    );
    let broken = importing(&"0".repeat(64));
    assert_fails(&broken, "compile-error", "no stored pattern");
    assert_eq!(broken.get("patternId"), None);
}

#[test]
fn a_result_feeds_a_shell_and_another_pattern() {
    let project = Project::new();
    let daemon = project.serve();
    for (result, bytes) in [
        (json!("a\u{0}é\r\n"), "a\0é\r\n"),
        (json!(""), ""),
        (json!({"n": [1]}), r#"{"n":[1]}"#),
    ] {
        let echo = |input: &Value| {
            daemon.pattern(json!({"sourceText": source("x: any", "it.x"), "inputs": {"x": input}}))
        };
        let handle = json!({"$handle": echo(&result)["resultRef"]});
        assert_eq!(
            stdout(&daemon.call(json!({"command": "cat", "stdin": handle}))),
            bytes
        );
        assert_eq!(value(&echo(&handle)), &result);
    }
}

#[test]
fn a_bad_request_is_refused_with_the_cause() {
    let project = Project::new();
    let daemon = project.serve();
    let fine = source("", "1");
    let deep = (0..101).fold(json!(1), |inner, _| json!([inner]));
    for (request, status, words) in [
        (json!({}), 400, "exactly one"),
        (
            json!({"sourceText": fine, "patternId": "a"}),
            400,
            "exactly one",
        ),
        (
            json!({"sourceText": fine, "source_file": "/"}),
            400,
            "unknown field",
        ),
        (json!({"patternId": "absent"}), 422, "`absent`"),
        (
            json!({"sourceText": " ".repeat(256 * 1024 + 1)}),
            413,
            "262144",
        ),
        (
            json!({"sourceText": fine, "inputs": deep}),
            413,
            "100 levels",
        ),
        (
            json!({"sourceText": fine, "inputs": vec![json!({"$file": "x"}); 10_001]}),
            413,
            "10000",
        ),
        (
            json!({"sourceText": fine, "inputs": {"a": {"$handle": "stale"}}}),
            422,
            "`stale`",
        ),
        (
            json!({"sourceText": fine, "inputs": {"a": {"$file": "x", "b": 1}}}),
            400,
            "alone",
        ),
        (
            json!({"sourceText": fine, "resultSchema": {"type": "text"}}),
            400,
            "`#/type`",
        ),
        (
            json!({"sourceText": fine, "resultSchema": {"$ref": "other.json"}}),
            400,
            "`other.json`",
        ),
        (
            json!({"sourceText": fine, "engine": "../python"}),
            422,
            "no engine",
        ),
    ] {
        let (got, response) = daemon.post("/v1/run_pattern", &request);
        let message = response["diagnostics"][0]["message"]
            .as_str()
            .unwrap_or_default();
        assert!(got == status && message.contains(words), "{got} {response}");
    }
}

#[test]
fn no_pattern_takes_the_daemon_with_it() {
    let project = Project::new();
    let daemon = project.serve();
    let run = |expression: &str| daemon.pattern(json!({"sourceText": source("", expression)}));
    assert_fails(
        &run(&"(".repeat(200_000)),
        "compile-error",
        "nests more than",
    );
    assert_fails(&run("new ArrayBuffer(2 ** 30)"), "error", "out of memory");
    assert_fails(&run("'x'.repeat(5 << 20)"), "error", "is over");
    let endless = json!({"sourceText": source("", "{ for (;;); }"), "timeoutMs": 200});
    assert_fails(&daemon.pattern(endless), "error", "out of time");
    assert_eq!(
        value(&run("'x'.repeat(2 << 20)")).as_str().unwrap().len(),
        2 << 20
    );
}

#[test]
fn dates_are_in_utc_whatever_the_host_says() {
    let project = Project::new();
    fs::write(
        project.workspace.join("hour.ts"),
        source("", "new Date(0).getHours()"),
    )
    .unwrap();
    let output = project
        .flowlock(&["pattern", "hour.ts"])
        .env("TZ", "JST-9")
        .output()
        .unwrap();
    assert_eq!(value(&serde_json::from_slice(&output.stdout).unwrap()), 0);
}

#[test]
fn the_command_line_runs_a_file_and_exits_by_the_status() {
    let project = Project::new()
        .after("mkdir p; echo 'export default 2' > p/two.ts; echo KEY=hunter2 > .env");
    let body = source("n?: number; key?: string", "it.n! * two");
    fs::write(
        project.workspace.join("p/main.tsx"),
        format!("import two from './two.ts'; {body}"),
    )
    .unwrap();
    let run = |arguments: &[&str]| {
        let output = project
            .flowlock(&["pattern"])
            .args(arguments)
            .output()
            .unwrap();
        (output.status.code().unwrap(), text(&output.stdout))
    };
    for (arguments, code, words) in [
        (
            &["p/main.tsx", "--inputs", r#"{"n": 4}"#][..],
            0,
            r#""value":8"#,
        ),
        (
            &["p/main.tsx", "--result-schema", "false"],
            1,
            "resultSchema",
        ),
        (
            &["p/main.tsx", "--inputs", r#"{"key": {"$file": "../.env"}}"#],
            123,
            "withheld",
        ),
        (&["absent.ts"], 125, "absent.ts"),
    ] {
        let (got, printed) = run(arguments);
        assert!(got == code && printed.contains(words), "{got} {printed}");
    }
    let (code, printed) = run(&[".env"]);
    assert!(
        code == 123 && !printed.contains("hunter2") && !printed.contains("patternId"),
        "{printed}"
    );
}

#[test]
fn python_speaks_the_same_protocol_and_changes_no_file() {
    let project = Project::new().after("echo 'FACTOR = 3' > helper.py; echo '[1, 2]' > rows.json");
    let daemon = project.serve();
    let python = |text: &str, inputs: Value| {
        daemon.pattern(json!({"runtime": "python", "sourceText": text, "inputs": inputs}))
    };
    let total = "from helper import FACTOR\n\
        def pattern(rows: list, start: int = 10):\n  print('noise')\n  open('litter', 'w')\n  return start + sum(rows) * FACTOR";
    let response = python(total, json!({"rows": {"$file": "rows.json"}}));
    assert_eq!(
        (value(&response), codes(&response)),
        (&json!(19), vec!["files-discarded"])
    );
    assert_eq!(project.host("ls"), "helper.py\nrows.json\n");

    assert_fails(
        &python(total, json!({})),
        "error",
        "input `rows` is required",
    );
    assert_fails(
        &python(total, json!({"rows": 1})),
        "error",
        "input `rows` must be an array",
    );
    assert_fails(
        &python(total, json!({"rows": [], "row": 1})),
        "error",
        "`row` is not declared",
    );
    assert_fails(
        &python("\ndef pattern(:", json!({})),
        "compile-error",
        "line 2",
    );
    assert_fails(
        &python("def pattern():\n  1 / 0", json!({})),
        "error",
        "line 2: ZeroDivisionError",
    );
    assert_fails(
        &python("import os; os._exit(3)", json!({})),
        "error",
        "exited with 3",
    );
}

#[test]
fn an_operator_adds_an_engine_with_a_manifest() {
    let project = Project::new();
    let daemon = project.serve();
    let directory = project.state.join("engines/size");
    fs::create_dir_all(&directory).unwrap();
    let script = r#"echo "{\"status\": \"ok\", \"value\": $(grep -c needle)}""#;
    fs::write(directory.join("run.sh"), script).unwrap();
    let with_manifest = |manifest: &str| {
        fs::write(directory.join("engine.toml"), manifest).unwrap();
        daemon
            .post(
                "/v1/run_pattern",
                &json!({"engine": "size", "sourceText": "needle"}),
            )
            .1
    };
    assert_eq!(
        value(&with_manifest(
            "version = 1\r\ncommand = ['sh', '-c']\r\nscript = 'run.sh'"
        )),
        1
    );
    assert_eq!(
        codes(&with_manifest("version = 1\ncommand = ['absent']")),
        ["runtime-cannot-honour"]
    );
    assert_eq!(
        codes(&with_manifest("version = 1\ncomand = ['sh']")),
        ["manifest-invalid"]
    );
}
