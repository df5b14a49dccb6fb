//! `flowlock policy replay`.

use serde_json::{Value, json};

use crate::policy::{expect, json_of, policy};
use crate::support::Project;

/// `.env` is secret, and `notes/` is internal.
fn rules(more: &str) -> String {
    let notes = "{ id = 'notes', paths = ['/workspace/notes/**'], confidentiality = ['internal'] }";
    format!("defaultSources = true\nsource = [{notes}]\n{more}")
}

fn project(rules: &str) -> Project {
    Project::new()
        .with_policy(rules)
        .after("mkdir notes; echo k > .env; echo n > notes/a; echo p > plain")
}

/// Each change as `group | command | what | after`.
fn replay(project: &Project, rules: &str) -> Vec<String> {
    std::fs::write(project.path("new.toml"), format!("version = 1\n{rules}")).unwrap();
    let report = json_of(project, &["replay", "../new.toml", "--json"]);
    let word = |value: &Value| {
        value
            .as_str()
            .unwrap()
            .trim_start_matches("bash -c ")
            .trim_matches('\'')
            .to_owned()
    };
    let mut changes = Vec::new();
    for group in ["newlyReleased", "newlyWithheld", "unknown"] {
        for call in report[group].as_array().unwrap() {
            for change in call["changes"].as_array().unwrap() {
                let parts = [&call["command"], &change["what"], &change["after"]].map(word);
                changes.push(format!("{group} | {}", parts.join(" | ")));
            }
        }
    }
    changes.retain(|change| !change.contains("stderr"));
    changes
}

#[test]
fn the_same_policy_changes_nothing() {
    let release = "release = [{ id = 'r', channel = 'exit', ceiling = ['secret'], bits = 1 }]";
    let same = rules(&format!(
        "{release}\nsinks.model.ceiling = ['internal']\nsinks.workspace.ceiling = 'any'"
    ));
    let project = project(&same).after("echo h > hidden; ln -s hidden .env.local");
    for script in [
        "cat plain",
        "cp notes/a b",
        "cp .env c",
        "cat c",
        "ls",
        "cat hidden",
    ] {
        project.call(&["--conversation", "one"], script);
    }
    project.call(&["--above-ceiling", "mask"], "cat .env c");
    assert_eq!(replay(&project, &same), [""; 0]);
}

#[test]
fn newly_released_calls_come_first() {
    let project = project(&rules("sinks.model.ceiling = ['internal']"));
    for script in ["cat notes/a", "cat plain", "cp .env copy"] {
        project.call(&[], script);
    }
    assert_eq!(
        replay(&project, &rules("sinks.model.ceiling = ['secret']")),
        [
            "newlyReleased | cp .env copy | stdout | released",
            "newlyReleased | cp .env copy | exit | released",
            "newlyReleased | cp .env copy | workspace | released",
            "newlyWithheld | cat notes/a | stdout | withheld",
            "newlyWithheld | cat notes/a | exit | withheld",
        ]
    );
    let (code, printed) = policy(&project, &["replay", "../new.toml"]);
    assert!(printed.starts_with("newly released:"), "{printed}");
    expect(
        (code, printed),
        0,
        &["3 calls: 1 newly released, 1 newly withheld, 0 unknown, 1 unchanged"],
    );
}

#[test]
fn a_path_that_was_not_labelled_then_is_unknown() {
    let project = project("defaultSources = true");
    project.call(&[], "cat notes/a");
    project.call(&[], "cat .env");
    assert_eq!(
        replay(&project, &rules("")),
        [
            "unknown | cat notes/a | stdout | unknown",
            "unknown | cat notes/a | exit | unknown"
        ]
    );
    assert_eq!(
        replay(&project, &rules("sinks.model.ceiling = ['internal']")),
        [""; 0]
    );
}

#[test]
fn a_new_label_follows_handles_and_landed_files() {
    let project = project(&rules("sinks.workspace.ceiling = 'any'"));
    let response = project.call(&[], "tee copy < notes/a");
    project.call(
        &[
            "--stdin-handle",
            response["stdout"]["handle"].as_str().unwrap(),
        ],
        "rev",
    );
    project.call(&[], "cat copy");
    let changes = replay(
        &project,
        "defaultSources = true\nsinks.workspace.ceiling = 'any'",
    );
    for command in ["tee copy < notes/a", "rev", "cat copy"] {
        assert!(
            changes.contains(&format!("newlyReleased | {command} | stdout | released")),
            "{changes:?}"
        );
    }
}

#[test]
fn a_budget_is_spent_again_in_order() {
    let project = project(&rules(""));
    project.call(&["--conversation", "one"], "cat .env");
    project.call(&["--conversation", "one"], "wc .env");
    let release = "release = [{ id = 'r', channel = 'exit', ceiling = ['secret'], bits = 1 }]";
    assert_eq!(
        replay(&project, &rules(release)),
        ["newlyReleased | cat .env | exit | on-budget"]
    );
}

#[test]
fn masked_reads_and_protected_writes_are_judged_too() {
    let project = project(&rules(
        "aboveCeiling = 'mask'\nsinks.workspace.protect = ['/workspace/x']",
    ));
    project.call(&[], "cp .env x");
    assert_eq!(
        replay(&project, &rules("sinks.model.ceiling = ['secret']")),
        [
            "newlyReleased | cp .env x | write of /workspace/x | released",
            "newlyReleased | cp .env x | read of /workspace/.env | released",
        ]
    );
}

#[test]
fn observed_calls_show_what_enforcing_would_do() {
    let project = project(&rules("mode = 'observe'"));
    project.call(&[], "cat .env");
    assert_eq!(
        replay(&project, &rules(""))[0],
        "newlyWithheld | cat .env | stdout | withheld"
    );
    assert_eq!(
        replay(&project, &rules("mode = 'enforce-strict'")),
        ["newlyWithheld | cat .env | call | refused"]
    );
}

#[test]
fn a_missing_log_is_an_error_and_is_not_created() {
    let project = Project::new();
    expect(
        policy(&project, &["replay", "default"]),
        1,
        &["no audit log"],
    );
    assert!(!project.state.exists());
}

#[test]
fn a_sealed_result_depends_on_its_exchange_rule() {
    let sealing = rules(
        "[[exchange]]\nid = 'r'\nappliesTo = 'internal'\npreCondition.integrity = [{}]\npost.dropClause = true",
    );
    let project = project(&sealing);
    let source = "import { pattern } from 'commonfabric'; export default pattern<{ a: string }>(({ a }) => a.length);";
    let daemon = project.serve();
    for path in ["/workspace/notes/a", "/workspace/.env"] {
        let inputs = json!({"a": {"$file": path}});
        let request =
            json!({"sourceText": source, "inputs": inputs, "resultSchema": {"type": "number"}});
        assert_eq!(daemon.post("/v1/run_pattern", &request).0, 200);
    }
    let ends = |rules: &str| -> Vec<_> {
        let changes = replay(&project, rules).into_iter();
        changes
            .map(|change| change.rsplit_once("| model | ").unwrap().1.to_owned())
            .collect()
    };
    assert_eq!(ends(&sealing), [""; 0]);
    assert_eq!(ends(&rules("")), ["withheld"]);
    assert_eq!(
        ends(&sealing.replace("appliesTo = 'internal'", "appliesTo.var = 'x'")),
        ["unknown"]
    );
}
