//! `audit explain`.

use serde_json::{Value, json};

use super::{LANDS, WIKI, under, with_secret};
use crate::support::{Project, column, id};

fn explain(project: &Project, call: &Value) -> Vec<Value> {
    let explanation = project.ask_json(&format!("audit explain {}", id(call)));
    explanation["calls"].as_array().unwrap().clone()
}

#[test]
fn the_chain_runs_from_the_rule_to_the_verdict() {
    let project = with_secret();
    project.run("echo before; cat .env > copy");
    let told = project.ask("audit explain last");
    let mut rest = told.as_str();
    for link in [
        "read /workspace/.env, which rule `dotenv` matches with `/**/.env`",
        "took secret, and crossed the ceiling",
        "withheld  from byte 7 of 7: secret is above the ceiling (",
        "by `sinks.model`",
        "held      reason `label`",
    ] {
        rest = rest
            .split_once(link)
            .unwrap_or_else(|| panic!("{link}\n{told}"))
            .1;
    }
}

#[test]
fn a_label_is_followed_through_handles_and_landed_files_to_its_source() {
    let project = under(LANDS);
    let daemon = project.serve();
    let first = daemon.bash("cat .env");
    let stdin = json!({"$handle": first["stdout"]["handle"]});
    let second = daemon.call(json!({"command": "cat > copy", "stdin": stdin}));
    daemon.bash("echo unrelated");
    let third = daemon.bash("cat copy");
    let calls = explain(&project, &third);
    assert_eq!(
        column(&calls, "id"),
        column([&third, &second, &first], "id")
    );
    let sources = || calls.iter().map(|call| &call["sources"][0]);
    assert_eq!(
        column(sources(), "cause"),
        json!(["lookup", "handle", "open"])
    );
    assert_eq!(calls[2]["sources"][0]["rule"], "dotenv");
}

#[test]
fn a_conversation_s_label_is_followed_to_the_call_or_job_that_first_showed_it() {
    let project = under(WIKI).after("mkdir wiki; echo page > wiki/page");
    let daemon = project.serve();
    let say = |command, talk| daemon.call(json!({"command": command, "conversation": talk}));
    say("cat wiki/page", "other");
    say("cat .env wiki/page", "talk");
    let first = say("cat wiki/page", "talk");
    say("cat wiki/page", "talk");
    let last = say("true", "talk");
    let calls = explain(&project, &last);
    assert_eq!(column(&calls, "id"), column([&last, &first], "id"));
    assert_eq!(calls[1]["sources"][0]["path"], "/workspace/wiki/page");

    let job = json!({"command": "cat wiki/page", "conversation": "third", "background": true});
    let job = daemon.call(job);
    let route = format!("/v1/jobs/{}", id(&job));
    crate::support::wait_until("the job has ended", || {
        !daemon.send("GET", &route, b"").answer().1["exitCode"].is_null()
    });
    assert_eq!(id(&explain(&project, &say("true", "third"))[1]), id(&job));
}

#[test]
fn a_shared_label_is_followed_to_the_job_that_raised_it() {
    let project = under(WIKI).after("mkdir wiki; echo page > wiki/page");
    let daemon = project.serve();
    let job = daemon.call(json!({"command": "cat wiki/page; sleep 60", "background": true}));
    let route = format!("/v1/jobs/{}", id(&job));
    crate::support::wait_until("the job has read the page", || {
        (daemon.send("GET", &route, b"").answer().1.to_string()).contains("page")
    });
    let joined = daemon.call(json!({"command": "true", "join": id(&job)}));
    daemon.send("DELETE", &route, b"").answer();
    let calls = explain(&project, &joined);
    assert_eq!(column(&calls, "id"), column([&joined, &job], "id"));
}

#[test]
fn a_refusal_is_explained_with_its_fix() {
    let project = with_secret();
    project.call(&["--cwd", "/etc"], "true");
    let told = project.ask("audit explain last");
    assert!(told.contains("refused (cwd-outside-mounts)") && told.contains("use a directory in"));
}
