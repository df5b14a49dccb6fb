//! `flowlock label`.

use serde_json::json;

use super::{LANDS, SECRET, under, with_secret};
use crate::support::{assert_withheld, id, stdout};

#[test]
fn show_tells_a_rule_s_label_from_a_stored_one() {
    let project = under(LANDS).after("ln -s .env link");
    let call = project.call(&[], "mkdir out; cp .env out/copy; touch $(cat .env)");
    let secret = json!({"confidentiality": ["secret"]});
    assert_eq!(project.ask_json("label show notes")["label"], json!({}));
    for path in [".env", "link", "/workspace/.env"] {
        assert_eq!(
            project.ask_json(&format!("label show {path}"))["sources"],
            json!(["dotenv"])
        );
    }
    let copy = project.ask_json("label show out/copy");
    assert_eq!(copy["label"], secret);
    assert_eq!(copy["stored"][0]["origin"]["landing"], id(&call));
    let beneath = project.ask("label show .");
    assert!(
        beneath.contains("a labelled name") && beneath.contains("(2 of these)"),
        "{beneath}"
    );
    assert!(project.ask("label show . --reason why").contains(SECRET));
    assert_eq!(project.events()[0]["action"], "label-shown");
    assert!(
        project
            .ask_in_vain("label show missing")
            .contains("cannot find")
    );
}

#[test]
fn a_cleared_tree_is_public_at_once_even_to_a_running_daemon() {
    let project = under(LANDS);
    let daemon = project.serve();
    daemon.bash("mkdir out; wc -c < .env > out/size; rm notes");
    assert_withheld(&daemon.bash("cat out/size"));
    assert!(project.ask_in_vain("label clear out").contains("--reason"));
    let inner = project.ask_in_vain("label clear out/size --reason why");
    assert!(inner.contains("labelled as a whole"));
    project.ask("label clear out/ --reason harmless");
    assert_eq!(stdout(&daemon.bash("cat out/size")), "15\n");
    assert_withheld(&daemon.bash("ls"));
    project.ask("label clear notes --reason harmless");
    assert_eq!(stdout(&daemon.bash("ls")), "out\n");
    assert_eq!(project.events()[0]["details"]["reason"], "harmless");
}

#[test]
fn a_label_that_followed_a_rename_can_be_cleared_but_not_one_that_a_rule_gives() {
    let project = with_secret();
    project.run("true");
    let complaint = project.ask_in_vain("label clear .env --reason why");
    assert!(complaint.contains("changed in the policy"));
    project.host("cp .env .env.local; mv .env renamed");
    assert_withheld(&project.call(&[], "cat renamed"));
    assert!(
        project
            .ask("label show renamed")
            .contains("under another name")
    );
    project.ask("label clear . --reason rotated");
    assert_eq!(
        stdout(&project.call(&[], "cat renamed")),
        format!("{SECRET}\n")
    );
    assert_withheld(&project.call(&[], "cat .env.local"));
}
