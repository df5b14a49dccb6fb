//! Package caches: they persist, and are tracked like the workspace.

use crate::support::{Project, assert_withheld, codes, entries, stdout};

fn project(policy: &str) -> Project {
    let policy =
        format!("defaultSources = true\nenvironment.caches = ['/cache/[x]', '~/.npm']\n{policy}");
    Project::new()
        .with_policy(&policy)
        .after("echo s3cret > .env")
}

#[test]
fn a_cache_persists_for_its_workspace_alone_and_leaves_no_litter() {
    let project = project("").after("mkdir ../other");
    stdout(&project.call(&[], "echo a > '/cache/[x]/a'; echo b > ~/.npm/b"));
    let read = "find /cache ~/.npm -type f | xargs -r cat";
    assert_eq!(stdout(&project.serve().bash(read)), "a\nb\n");
    assert_eq!(
        stdout(&project.call(&["--workspace", "../other"], read)),
        ""
    );
    assert_eq!(entries(&project.workspace), 1);
}

#[test]
fn a_secret_cannot_be_passed_on_through_a_cache() {
    let project = project("");
    let held = project.call(&[], "cp .env ~/.npm/$(cat .env)");
    assert_eq!(stdout(&project.call(&[], "ls -A ~/.npm")), "");
    let with = ["--with", held["files"]["handle"].as_str().unwrap()];
    assert_withheld(&project.call(&with, "ls -A ~/.npm"));
}

#[test]
fn what_lands_in_a_cache_keeps_its_label_even_with_the_state_in_the_workspace() {
    for state in ["../state", "state"] {
        let project = project("sinks.workspace.ceiling = 'any'").with_flags(&["--state", state]);
        let daemon = project.serve();
        daemon.bash("cd ~/.npm; mkdir a b c; echo public > a/file; echo made > b/.env");
        daemon.bash("cp .env ~/.npm/c/copy");
        for (path, is_public) in [("a/file", true), ("b/.env", false), ("c/copy", false)] {
            let script = format!("cat ~/.npm/{path}");
            for response in [daemon.bash(&script), project.call(&[], &script)] {
                assert_eq!(codes(&response).is_empty(), is_public, "{state} {path}");
            }
        }
        assert!(!stdout(&daemon.bash("find")).contains("state"));
    }
}

#[test]
fn the_last_writer_wins_in_a_cache() {
    let project = project("");
    let slow = project.pause("echo slow > '/cache/[x]/index'", "touch done");
    stdout(&project.call(&[], "echo quick > '/cache/[x]/index'"));
    slow.resume();
    assert_eq!(
        stdout(&project.call(&[], "cat /cache/*/index done")),
        "slow\n"
    );
}

#[test]
fn a_cache_that_overlaps_something_else_is_refused() {
    for cache in [
        "'/workspace/cache'",
        "'/usr/cache'",
        "'/cache', '/cache/npm'",
    ] {
        let project = Project::new().with_policy(&format!("environment.caches = [{cache}]"));
        assert_eq!(codes(&project.call(&[], "true")), ["mount-invalid"]);
    }
}
