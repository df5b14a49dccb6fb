//! Background jobs, and the calls that join them.

use serde_json::{Value, json};

use crate::support::{Daemon, Project, Server, assert_withheld, codes, entries, released, stdout};
use crate::support::{wait_until, without_ids};

const SERVE: &str = "python3 -u -m http.server --bind 127.0.0.1 8000";

fn project() -> Project {
    Project::new().after("echo s3cret > .env; echo page > page")
}

fn start(daemon: &Daemon, command: &str) -> String {
    let started = daemon.call(json!({"command": command, "background": true}));
    started["id"].as_str().unwrap().into()
}

fn ask(daemon: &Daemon, method: &str, job: &str) -> (u16, Value) {
    daemon
        .send(method, &format!("/v1/jobs/{job}"), b"")
        .answer()
}

fn poll_until(daemon: &Daemon, job: &str, condition: impl Fn(&Value) -> bool) -> Value {
    wait_until("the job gets there", || {
        condition(&ask(daemon, "GET", job).1)
    });
    ask(daemon, "GET", job).1
}

fn start_server(daemon: &Daemon) -> String {
    let job = start(daemon, SERVE);
    poll_until(daemon, &job, |it| {
        released(it, "stdout").contains("Serving")
    });
    job
}

fn join(daemon: &Daemon, job: &str, command: &str) -> Value {
    daemon.call(json!({"command": command, "join": job}))
}

#[test]
fn a_server_job_answers_a_joined_call_and_no_other() {
    let project = project();
    let daemon = project.serve();
    let job = start_server(&daemon);
    let fetch = "curl -s localhost:8000/page > copy; echo $?";
    assert_eq!(stdout(&daemon.bash(fetch)), "7\n");
    assert_eq!(stdout(&join(&daemon, &job, fetch)), "0\n");
    assert_eq!(project.host("cat copy"), "page\n");
    let report = poll_until(&daemon, &job, |it| {
        released(it, "stderr").contains("GET /page")
    });
    assert_eq!(report["status"], "running");
    let (status, ended) = ask(&daemon, "DELETE", &job);
    assert_eq!((status, &ended["exitCode"]["value"]), (200, &json!(143)));
    for method in ["GET", "DELETE"] {
        let (status, gone) = ask(&daemon, method, &job);
        assert_eq!((status, codes(&gone)), (404, vec!["unknown-job"]));
    }
}

#[test]
fn a_server_job_serves_what_has_landed_since_it_started_and_a_new_secret_withholds() {
    let project = project().after("echo old > gone");
    let daemon = project.serve();
    let job = start_server(&daemon);
    let fetch = "curl -sf localhost:8000/{page,new,gone}; true";
    assert_eq!(stdout(&join(&daemon, &job, fetch)), "page\nold\n");
    daemon.bash("echo edited > page; echo made > new; rm gone");
    assert_eq!(stdout(&join(&daemon, &job, fetch)), "edited\nmade\n");
    project.host("mv .env page");
    let response = join(&daemon, &job, fetch);
    assert_withheld(&response);
    assert_eq!(released(&response, "stdout"), "");
}

#[test]
fn a_job_that_polls_a_file_sees_another_calls_edit() {
    let project = project();
    let daemon = project.serve();
    let watch = "cat page; until grep -s edited page && cat new; do sleep 0.02; done";
    let job = start(&daemon, &format!("test -e new; {watch}"));
    poll_until(&daemon, &job, |it| released(it, "stdout") == "page\n");
    daemon.bash("sed -i s/page/edited/ page; echo made > new");
    let report = poll_until(&daemon, &job, |it| it["status"] == "ended");
    assert!(stdout(&report).ends_with("edited\nmade\n"));
}

#[test]
fn a_deleted_job_may_tidy_up_and_is_killed_if_it_stays() {
    let project = project();
    let daemon = project.serve();
    for (on_signal, code) in [("rm lock; exit 3", 3), ("rm lock", 137)] {
        let stay = "echo ready; while :; do sleep 9 & wait; done";
        let job = start(
            &daemon,
            &format!("touch lock; trap '{on_signal}' TERM; {stay}"),
        );
        poll_until(&daemon, &job, |it| released(it, "stdout") == "ready\n");
        assert_eq!(ask(&daemon, "DELETE", &job).1["exitCode"]["value"], code);
        assert_eq!(project.host("ls"), "page\n");
    }
}

#[test]
fn a_jobs_changes_land_when_it_ends_and_then_it_cannot_be_joined() {
    let project = project();
    let daemon = project.serve();
    let job = start(&daemon, "echo made > file; echo done; exit 3");
    let report = poll_until(&daemon, &job, |it| it["status"] == "ended");
    assert_eq!(released(&report, "stdout"), "done\n");
    assert_eq!(report["exitCode"]["value"], 3);
    assert_eq!(project.host("cat file"), "made\n");
    let (status, refusal) = daemon.post("/v1/bash", &json!({"command": "true", "join": job}));
    assert_eq!((status, codes(&refusal)), (422, vec!["job-ended"]));
}

#[test]
fn a_secret_that_a_server_reads_withholds_the_call_that_asked_for_it() {
    let project = project();
    let daemon = project.serve();
    let job = start_server(&daemon);
    let response = join(
        &daemon,
        &job,
        "echo own; curl -s localhost:8000/.env | tee stolen",
    );
    assert_withheld(&response);
    assert_eq!(released(&response, "stdout"), "own\n");
    assert!(!project.workspace.join("stolen").exists());
    assert_withheld(&join(&daemon, &job, "echo later"));
    assert_eq!(stdout(&daemon.bash("echo apart")), "apart\n");
}

#[test]
fn a_secret_that_a_joined_call_reads_withholds_the_job_and_cuts_its_connections() {
    let server = Server::start();
    let policy = format!("defaultSources = true\n{}", server.rule(""));
    let project = project().with_policy(&policy);
    let daemon = project.serve();
    let job = start(
        &daemon,
        &format!("{}; {SERVE} 2> >(tee /dev/stderr >&3)", server.tunnel()),
    );
    poll_until(&daemon, &job, |it| {
        released(it, "stdout").contains("Serving")
    });
    assert_withheld(&join(&daemon, &job, "curl -s 0.0.0.0:8000/$(cat .env)"));
    let report = ask(&daemon, "GET", &job).1;
    assert_eq!(report["status"], "withheld");
    assert!(!report.to_string().contains("s3cret"));
    assert_eq!(server.heard(), "");
}

#[test]
fn whether_a_job_still_runs_is_withheld_once_it_has_crossed() {
    let observe = |secret: &str| {
        let project = project().after(&format!("echo {secret} > .env"));
        let daemon = project.serve();
        let job = start(
            &daemon,
            "echo own; t=$(cat .env); echo $t | tee $t; exec sleep $t",
        );
        poll_until(&daemon, &job, |it| it["status"] == "withheld");
        if secret == "0" {
            wait_until("the job is recorded", || {
                let export = project.flowlock(&["audit", "export"]).output().unwrap();
                crate::support::text(&export.stdout).contains("\"ending\"")
            });
        }
        let seen = [
            ask(&daemon, "GET", &job).1,
            join(&daemon, &job, "true"),
            daemon.bash("ls"),
            ask(&daemon, "DELETE", &job).1,
        ];
        assert_eq!(released(&seen[0], "stdout"), "own\n");
        without_ids(&json!(seen))
    };
    assert_eq!(observe("0"), observe("100"));
}

#[test]
fn a_poll_raises_the_jobs_conversation() {
    let policy = "defaultSources = true\nsinks.model.ceiling = ['secret']";
    let project = project().with_policy(policy);
    let daemon = project.serve();
    let request =
        json!({"command": "cat .env; sleep 100", "background": true, "conversation": "c"});
    let job = daemon.call(request)["id"].as_str().unwrap().to_owned();
    poll_until(&daemon, &job, |it| released(it, "stdout") == "s3cret\n");
    let later = daemon.call(json!({"command": "true", "conversation": "c"}));
    assert_eq!(
        later["stdout"]["label"]["confidentiality"],
        json!(["secret"])
    );
}

#[test]
fn a_plain_call_says_that_it_ended_what_was_left_running() {
    let response = Project::new().call(&[], "sleep 100 & echo started");
    assert_eq!(stdout(&response), "started\n");
    assert_eq!(codes(&response), ["processes-ended"]);
}

#[test]
fn jobs_are_refused_like_calls_are_limited_in_number_and_end_with_the_daemon() {
    let project = project();
    let mut daemon = project.serve();
    let job =
        |cwd: &str| json!({"command": "touch made; sleep 100", "background": true, "cwd": cwd});
    assert_eq!(daemon.post("/v1/bash", &job("/etc")).0, 422);
    let statuses = Vec::from_iter((0..17).map(|_| daemon.post("/v1/bash", &job(".")).0));
    assert_eq!(statuses, [[200; 16].as_slice(), &[429]].concat());
    assert_eq!(stdout(&daemon.bash("echo free")), "free\n");
    assert!(daemon.stop().success());
    assert_eq!(entries(&project.state.join("staging")), 0);
    assert!(!project.workspace.join("made").exists());
}
