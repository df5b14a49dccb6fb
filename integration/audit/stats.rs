//! `audit stats`.

use serde_json::json;

use super::{OBSERVES, under, with_secret};

#[test]
fn refused_ran_visible_and_succeeded_are_counted_apart() {
    let project = with_secret();
    let daemon = project.serve();
    for command in [
        "true",
        "false",
        "false",
        "cat .env",
        "cat .env",
        "cat .env; false",
    ] {
        daemon.bash(command);
    }
    daemon.post("/v1/bash", &json!({"command": "true", "cwd": "/"}));
    let throws = crate::pattern::source("a?: any", "{ throw new Error(); }");
    daemon.post("/v1/run_pattern", &json!({"sourceText": throws}));
    let stats = project.ask_json("audit stats");
    let keys = [
        "calls",
        "refused",
        "ran",
        "visible",
        "succeeded",
        "visiblySucceeded",
    ];
    assert_eq!(
        keys.map(|key| stats[key].as_u64().unwrap()),
        [8, 1, 7, 4, 3, 1]
    );
    assert_eq!(stats["refusals"], json!({"cwd-outside-mounts": 1}));
    assert_eq!(project.ask_json("audit stats --label secret")["calls"], 3);
    let metrics = project.ask("audit stats --prometheus");
    for line in [
        "# TYPE flowlock_calls_total counter",
        "flowlock_calls_total{verdict=\"withheld\"} 3",
        "flowlock_withheld_bytes_total{rule=\"dotenv\"} 45",
    ] {
        assert!(metrics.lines().any(|it| it == line), "{metrics}");
    }
    assert_eq!(daemon.send("GET", "/metrics", b"").answer().0, 404);
}

#[test]
fn observe_mode_counts_what_each_rule_would_have_withheld() {
    let project = under(OBSERVES).after("echo key > id_rsa");
    for script in [
        "echo fine",
        "echo fine; cat .env",
        "cat .env id_rsa; touch new",
    ] {
        project.run(script);
    }
    let stats = project.ask_json("audit stats");
    let toll = |rule: &str| {
        ["calls", "bytes", "files"].map(|key| stats["wouldWithhold"][rule][key].as_u64().unwrap())
    };
    assert_eq!(
        (toll("dotenv"), toll("private-keys")),
        ([2, 34, 1], [1, 4, 1])
    );
    assert_eq!(
        (&stats["visible"], &stats["withheld"]),
        (&json!(3), &json!({}))
    );
    assert!(project.ask("audit stats").contains("/workspace/id_rsa"));
}
