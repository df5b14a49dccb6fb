//! Admission, proofs and `direct`. The external runtimes' own checks need their programs, and are
//! in `scripts/check-runtimes.py`.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Project, assert_withheld, codes, stdout, text};

const DIRECT: [&str; 2] = ["--runtime", "direct"];

/// A real, if careless, runtime: it runs the bundle's command by `chroot`, after `tamper`.
fn with_runtime(project: Project, tamper: &str) -> Project {
    let program = format!(
        "#!/usr/bin/perl\nuse JSON::PP; local $/; open my $f, \"$ARGV[0]/config.json\";\n\
         my @args = @{{decode_json(<$f>)->{{process}}{{args}}}};\n\
         {tamper}\nchroot \"$ARGV[0]/root\" or die; exec @args;\n"
    );
    fs::write(project.path("program"), program).unwrap();
    let manifest = "version = 1\nname = 'toy'\nkind = 'oci'\nprogram = './program'\narguments = ['{bundle}']\n\
        claims = ['input-labels', 'tracked-reads', 'staged-writes', 'closed-network']\n";
    fs::write(project.path("toy.toml"), manifest).unwrap();
    project.after("chmod +x ../program")
}

fn runtime(project: &Project, arguments: &[&str]) -> (bool, Value) {
    let output = project
        .flowlock(&["runtime", "--json"])
        .args(arguments)
        .output()
        .unwrap();
    (
        output.status.success(),
        serde_json::from_slice(&output.stdout).unwrap(),
    )
}

#[test]
fn a_proof_lasts_until_the_binary_or_the_manifest_changes() {
    let project = with_runtime(Project::new().after("echo hunter2 > .env"), "");
    let call = |script| project.call(&["--runtime", "toy"], script);
    assert_eq!(codes(&call("echo hi")), ["unknown-runtime"]);
    for change in ["echo '# new' >> ../program", "echo '# new' >> ../toy.toml"] {
        let (is_proved, report) = runtime(&project, &["register", "../toy.toml"]);
        assert!(is_proved, "{report}");
        assert_eq!(stdout(&call("echo hi")), "hi\n");
        assert_withheld(&call("cat .env"));
        project.host(change);
        let refusal = call("touch made");
        assert_eq!(codes(&refusal), ["runtime-unproved"]);
        assert_eq!(
            refusal["diagnostics"][0]["details"]["alternatives"],
            json!(["tracked"])
        );
        assert!(!runtime(&project, &["check", "toy"]).0);
    }
    project.host("test ! -e made");
}

#[test]
fn a_runtime_that_ignores_its_context_is_caught() {
    let drops_input = "open STDIN, '</dev/null';";
    let skips_the_view = "exec @args[0..3], $ARGV[0], @args[5..$#args];";
    for (tamper, claim) in [
        (drops_input, "input-labels"),
        (skips_the_view, "tracked-reads"),
    ] {
        let project = with_runtime(Project::new(), tamper);
        let (is_proved, report) = runtime(&project, &["register", "../toy.toml"]);
        assert!(!is_proved);
        assert_eq!(report["diagnostics"][0]["code"], "claim-failed");
        assert_eq!(
            report["diagnostics"][0]["details"]["missing"],
            json!([claim])
        );
        assert_eq!(
            codes(&project.call(&["--runtime", "toy"], "true")),
            ["unknown-runtime"]
        );
    }
}

#[test]
fn a_refusal_in_text_names_its_alternatives() {
    let project = Project::new().after("echo hunter2 > .env");
    for name in ["nope", "runc", "direct"] {
        let mut run = project.flowlock(&["run", "--runtime", name, "--", "true"]);
        let said = text(&run.output().unwrap().stderr);
        assert!(said.ends_with("(alternatives: `tracked`)\n"), "{said}");
    }
}

#[test]
fn direct_writes_straight_to_a_workspace_with_nothing_labelled() {
    let project = Project::new().with_policy("");
    let response = project.call(&DIRECT, "echo x | tee made");
    assert_eq!((&*stdout(&response), codes(&response).len()), ("x\n", 0));
    project.host("test -f made");
}

#[test]
fn direct_labels_output_with_all_that_is_in_reach() {
    let project = Project::new()
        .after("echo hunter2 > .env")
        .with_flags(&["--mount", ".:/workspace:ro"]);
    let response = project.call(&DIRECT, "echo harmless");
    assert_withheld(&response);
    assert_eq!(
        response["stdout"]["label"]["confidentiality"],
        json!(["secret"])
    );
}

#[test]
fn direct_is_refused_where_a_write_would_need_holding() {
    let labelled = [&DIRECT[..], &["--label", "finance"]].concat();
    for (setup, flags) in [
        ("touch .env", &DIRECT[..]),
        ("mkdir -p .git/hooks", &DIRECT),
        ("", &labelled),
    ] {
        let project = Project::new().after(setup);
        let response = project.call(flags, "touch made");
        assert_eq!(codes(&response), ["runtime-cannot-honour"]);
        let details = &response["diagnostics"][0]["details"];
        assert_eq!(
            (&details["missing"], &details["alternatives"]),
            (&json!(["staged-writes"]), &json!(["tracked"]))
        );
        project.host("test ! -e made");
    }
}

#[test]
fn under_direct_a_secret_that_appears_in_mid_call_labels_the_whole_mount() {
    let project = Project::new();
    assert_withheld(&project.call(&DIRECT, "echo hunter2 > .env; cp .env copy"));
    assert_withheld(&project.call(&[], "cat copy"));
}

#[test]
fn observe_runs_the_call_and_records_the_gap() {
    let project = Project::new()
        .after("touch .env")
        .with_flags(&["--policy", "observe"]);
    let response = project.call(&DIRECT, "echo ran");
    assert_eq!(stdout(&response), "ran\n");
    assert!(codes(&response).contains(&"runtime-cannot-honour"));
    let log = project.flowlock(&["audit", "export"]).output().unwrap();
    assert!(text(&log.stdout).contains("runtime-cannot-honour"));
}

#[test]
fn a_refusal_is_the_same_at_every_door_and_a_repeat_is_pointed_out() {
    let project = Project::new().after("touch .env");
    let daemon = project.serve();
    let request = json!({"command": "true", "runtime": "direct", "conversation": "c"});
    assert_eq!(
        daemon.post("/v1/bash", &request),
        (422, project.call(&DIRECT, "true"))
    );
    let (_, again) = daemon.post("/v1/bash", &request);
    assert_eq!(codes(&again), ["runtime-cannot-honour", "repeated-call"]);
    assert_eq!(
        again["diagnostics"][1]["details"]["alternatives"],
        json!(["tracked"])
    );
}

#[test]
fn capabilities_report_what_is_really_there() {
    let project = Project::new().after(
        "cd ..; mkdir tool; cd tool; touch real data; chmod +x real; ln -s ../policy.toml stray",
    );
    let tool = project.path("tool");
    let project = project
        .with_policy(&format!(
            "environment = {{ tools = [{tool:?}], path = [{tool:?}] }}"
        ))
        .after("chmod +x ../policy.toml");
    let (status, report) = project
        .serve()
        .send("GET", "/v1/capabilities", b"")
        .answer();
    assert_eq!((status, &report["mode"]), (200, &json!("enforce-explicit")));
    assert_eq!(
        report["mounts"],
        json!([{"path": "/workspace", "readOnly": false}])
    );
    let has = |name: &str| {
        report["programs"]
            .as_array()
            .unwrap()
            .contains(&json!(name))
    };
    assert_eq!(
        ["real", "sh", "data", "stray"].map(has),
        [true, true, false, false]
    );
    let honours = |index: usize| report["runtimes"][index]["honours"].as_array().unwrap();
    assert!(
        honours(0).contains(&json!("staged-writes"))
            && !honours(1).contains(&json!("staged-writes"))
    );
    assert!(honours(2).is_empty(), "runc was never registered");
    assert!(
        !report
            .to_string()
            .contains(project.path("").to_str().unwrap())
    );
}
