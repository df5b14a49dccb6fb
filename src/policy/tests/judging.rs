use serde_json::{Value, json};

use super::parse;
use crate::label::Label;
use crate::policy::{Judgement, Policy, Sink, sealed};

fn label(atoms: &[&str]) -> Label {
    Label::from_clauses(atoms.iter().map(|&atom| Value::from(atom)).collect())
}

fn admitted(policy: &Policy, label: &Label) -> Vec<Sink> {
    Sink::ALL
        .iter()
        .copied()
        .filter(|&sink| policy.judge(sink, label).fits)
        .collect()
}

fn dropping(atom: &str, guard: &str) -> String {
    format!("[[exchange]]\nid = 'drop'\nappliesTo = {atom}\npost.dropClause = true\n{guard}\n")
}

#[test]
fn with_no_sinks_only_public_data_flows() {
    let policy = parse("").unwrap();
    assert_eq!(admitted(&policy, &label(&[])), Sink::ALL);
    assert_eq!(admitted(&policy, &label(&["a"])), []);
}

#[test]
fn a_sink_inherits_each_key_that_it_does_not_state() {
    let policy =
        parse("[sinks]\nmodel = { ceiling = ['a'], admitTypes = ['T'] }\nstderr.ceiling = []")
            .unwrap();
    assert_eq!(
        admitted(
            &policy,
            &Label::from_clauses(vec![json!({"type": "T", "n": 1})])
        ),
        Sink::ALL
    );
    assert_eq!(
        policy.judge(Sink::Stderr, &label(&["a"])).rules,
        ["sinks.stderr"]
    );
    assert!(!policy.judge(Sink::Stderr, &label(&["a"])).fits);
    let judgement = policy.judge(Sink::Stdout, &label(&["a", "b"]));
    assert_eq!(
        (judgement.excess, judgement.rules),
        (label(&["b"]), vec!["sinks.model".to_owned()])
    );
}

#[test]
fn a_boundary_guard_picks_its_sinks() {
    let at = |sink| {
        parse(&dropping(
            "'a'",
            &format!("preCondition.boundary = [{{ value = '{sink}' }}]"),
        ))
        .unwrap()
    };
    assert_eq!(admitted(&at("exit"), &label(&["a"])), [Sink::Exit]);
    assert_eq!(
        admitted(&at("model"), &label(&["a"])),
        [Sink::Model, Sink::Stdout, Sink::Stderr, Sink::Exit]
    );
}

#[test]
fn an_integrity_guard_needs_the_supervisors_word() {
    let policy = parse(&dropping("'a'", "preCondition.integrity = [{}]")).unwrap();
    assert!(!policy.judge(Sink::Model, &label(&["a"])).fits);
    let judgement = policy.judge_with(Sink::Model, &label(&["a"]), &[sealed()]);
    assert!(judgement.fits && judgement.label.is_public());
    assert_eq!(judgement.rules, ["drop", "sinks.model"]);
}

#[test]
fn no_rule_removes_the_unreadable_label() {
    let policy = parse(&format!(
        "sinks.workspace.ceiling = 'any'\n{}",
        dropping("{ var = 'x' }", "")
    ))
    .unwrap();
    assert_eq!(admitted(&policy, &Label::unreadable()), [Sink::Workspace]);
}

#[test]
fn rules_that_never_settle_withhold_even_what_the_ceiling_lists() {
    let rule = "[[exchange]]\nid = 'r'\nappliesTo.var = 'x'\npost.addAlternatives = [[{ var = 'x' }, { var = 'x' }]]";
    let policy = parse(&format!("sinks.model.ceiling = ['a']\n{rule}")).unwrap();
    let judgement = policy.judge(Sink::Stdout, &label(&["a"]));
    assert!(!judgement.fits);
    assert_eq!(judgement.rules, [Judgement::EXHAUSTED, "sinks.model"]);
}

#[test]
fn a_release_adds_its_ceiling_to_the_models() {
    let release = "[[release]]\nid = 'r'\nchannel = 'exit'\nceiling = ['b']\nbits = 1";
    let policy = parse(&format!("sinks.model.ceiling = ['a']\n{release}")).unwrap();
    assert!(policy.release_admits(&policy.releases[0], &label(&["a", "b"])));
    assert!(!policy.release_admits(&policy.releases[0], &label(&["b", "c"])));
}

#[test]
fn a_network_rule_inherits_nothing() {
    let policy = parse("sinks.model.ceiling = ['a']\n[[sinks.network]]\nhosts = ['h:1']").unwrap();
    let judgement = policy.judge_network(&policy.network[0], &label(&["a"]));
    assert_eq!(
        (judgement.fits, judgement.rules),
        (false, vec!["sinks.network[0]".to_owned()])
    );
}
