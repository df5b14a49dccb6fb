//! `audit list` and `audit show`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use super::with_secret;
use crate::support::{column, id};

#[test]
fn each_filter_selects_its_calls_and_filters_combine() {
    let project = with_secret();
    let daemon = project.serve();
    daemon.call(json!({"command": "mkdir d; touch d/f", "conversation": "a"}));
    daemon.call(json!({"command": "cat .env", "conversation": "a"}));
    daemon.call(json!({"command": "cp .env copy", "conversation": "b"}));
    daemon.post("/v1/bash", &json!({"command": "true", "runtime": "none"}));
    for (flags, expected) in [
        ("--all", json!([1, 2, 3, 4])),
        ("-n 2", json!([3, 4])),
        ("-n 0", json!([])),
        ("--conversation a", json!([1, 2])),
        ("--verdict Withheld", json!([2, 3])),
        ("--verdict refused", json!([4])),
        ("--label secret --conversation a", json!([2])),
        ("--label \"secret\" -n 1", json!([3])),
        ("--label other", json!([])),
        ("--path ./.env", json!([2, 3])),
        ("--path /workspace/d/", json!([1])),
        ("--runtime none", json!([4])),
        ("--held", json!([3])),
        ("--since 1h", json!([1, 2, 3, 4])),
        ("--until 1h", json!([])),
        ("--since 2020-01-01 --until 2020-01-02", json!([])),
    ] {
        let listed = project.ask_lines(&format!("audit list {flags}"));
        assert_eq!(column(&listed, "seq"), expected, "{flags}");
    }
    let complaint = project.ask_in_vain("audit list --verdict leaked");
    assert!(complaint.contains("expected one of released"));
}

#[test]
fn follow_prints_matches_as_they_come_even_before_the_first_call() {
    let project = with_secret();
    let mut follow = project.flowlock(&["audit", "list", "-f", "--json", "--label", "secret"]);
    let mut follow = follow.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(follow.stdout.take().unwrap()).lines();
    for _ in 0..2 {
        project.run("true");
        let call = project.call(&[], "cat .env");
        let line: Value = serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap();
        assert_eq!(id(&line), id(&call));
    }
    follow.kill().unwrap();
    follow.wait().unwrap();
}

#[test]
fn a_call_is_named_by_the_start_of_its_id_by_a_handle_or_as_the_last() {
    let project = with_secret();
    let call = project.call(&[], "echo before; cat .env; exit 3");
    let (start, handle) = (&id(&call)[..6], call["stdout"]["handle"].as_str());
    for name in [&start.to_uppercase(), handle.unwrap(), "last"] {
        assert_eq!(
            id(&project.ask_json(&format!("audit show {name}"))),
            id(&call)
        );
    }
    let shown = project.ask("audit show last");
    for fact in [
        "22 bytes, withheld from byte 7",
        "| before",
        "open /workspace/.env: secret (rule `dotenv`)",
        "exit          3",
    ] {
        assert!(shown.contains(fact), "{shown}");
    }
    assert!(
        project
            .ask_in_vain("audit show xyz")
            .contains("no record or handle")
    );
}
