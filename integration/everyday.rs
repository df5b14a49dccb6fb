//! Ordinary work that a container or an overlay could get in the way of.

use serde_json::json;

use crate::support::{Project, codes, released, stdout};

const GIT: &str = "git -c user.name=test -c user.email=test@example.invalid";

fn repository() -> Project {
    Project::new().after(&format!(
        "git init -q; echo one > file; git add file; {GIT} commit -qm first"
    ))
}

#[test]
fn git_clones_from_one_directory_of_the_workspace_to_another() {
    let project = repository();
    let script = "git clone -q . copy && git clone -q --local copy again && cat again/file";
    assert_eq!(stdout(&project.call(&[], script)), "one\n");
    project.host("for each in . copy again; do git -C $each fsck; done");
}

#[test]
fn gits_upkeep_is_done_before_the_call_ends() {
    let project = repository().after(&format!(
        "git repack -q; {GIT} commit -q --allow-empty -m second; git repack -q
        printf '#!/bin/sh\\nsleep 1\\n' > .git/hooks/pre-auto-gc; chmod +x .git/hooks/pre-auto-gc
        git config gc.autoPackLimit 1"
    ));
    let response = project.call(&[], &format!("{GIT} commit -q --allow-empty -m third"));
    assert_eq!((stdout(&response), codes(&response)), ("".into(), vec![]));
    let left = project.host("find .git -name '*.lock' -o -name gc.pid -o -name '*.pack' | wc -l");
    assert_eq!(left, "1\n");
}

#[test]
fn output_through_a_process_substitution_is_not_lost() {
    let project = Project::new();
    let response = project.call(&[], "exec > >(tac | tee log); echo a; echo b");
    assert_eq!(stdout(&response), "b\na\n");
    assert_eq!(project.host("cat log"), "b\na\n");
}

#[test]
fn a_calls_own_path_need_not_lead_to_a_shell() {
    let project = Project::new();
    let request = json!({"command": "echo $PATH", "env": {"PATH": "/workspace/bin"}});
    assert_eq!(stdout(&project.serve().call(request)), "/workspace/bin\n");
}

#[test]
fn a_missing_directory_is_reported_in_the_usual_words() {
    let response = Project::new().call(&["--cwd", "gone"], "true");
    let expected = "flowlock: cannot enter `/workspace/gone`: no such file or directory\n";
    assert_eq!(released(&response, "stderr"), expected);
}

#[test]
fn with_no_input_stdin_is_the_containers_null_device_and_not_a_pipe() {
    let project = Project::new();
    let daemon = project.serve();
    let kind = "stat -L -c %F /dev/stdin; ! chmod 666 /dev/stdin 2> /dev/null";
    for response in [daemon.bash(kind), project.call(&[], kind)] {
        assert_eq!(stdout(&response), "character special file\n");
    }
    let fed = daemon.call(json!({"command": "stat -L -c %F /dev/stdin", "stdin": ""}));
    assert_eq!(stdout(&fed), "fifo\n");
}
