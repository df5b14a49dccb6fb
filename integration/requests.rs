//! Seeded random damage to the daemon's requests.

use serde_json::{Value, json};

use crate::fuzz::{damaged_json, fuzz};
use crate::support::{Project, stdout};

fn never_fails_inside(route: &str, cases: u32, sample: impl Fn(&Value) -> Value) {
    let project = Project::new().after("mkdir d; echo s3cret > .env; echo '[1]' > a.json");
    let daemon = project.serve();
    let sample = sample(&daemon.bash("tee copy < .env"));
    assert_eq!(daemon.post(route, &sample).0, 200);
    fuzz(cases, damaged_json(&[sample]), |request| {
        let (status, response) = daemon.post(route, &request);
        assert!(!response.to_string().contains("s3cret"));
        if status != 200 {
            let fix = &response["diagnostics"][0]["details"]["fix"];
            assert!(
                matches!(status, 400 | 413 | 422) && fix.is_string(),
                "{response}"
            );
        }
        status == 200
    });
    assert_eq!(stdout(&daemon.bash("echo alive")), "alive\n");
}

#[test]
fn a_damaged_call_runs_or_is_refused_with_a_fix() {
    never_fails_inside("/v1/bash", 400, |held| {
        json!({
            "command": "cat - ../copy",
            "cwd": "/workspace/d",
            "env": {"NAME": "value"},
            "timeoutMs": 5000,
            "stdin": {"$handle": held["stdout"]["handle"]},
            "with": [held["files"]["handle"]],
            "conversation": "talk",
            "labels": {"confidentiality": ["a", {"anyOf": ["b", {"type": "T"}]}]},
            "aboveCeiling": "track",
            "runtime": "tracked",
        })
    });
}

#[test]
fn a_damaged_pattern_call_runs_or_is_refused_with_a_fix() {
    never_fails_inside("/v1/run_pattern", 100, |held| {
        json!({
            "sourceText": "import { pattern } from 'commonfabric'; export default pattern((all) => all);",
            "inputs": {"a": [{"$file": "a.json"}], "b": {"$handle": held["stdout"]["handle"]}},
            "resultSchema": {"type": "object", "properties": {"a": {"maxItems": 1}}},
            "timeoutMs": 5000,
        })
    });
}
