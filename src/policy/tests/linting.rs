use std::path::Path;

use super::{parse, source};
use crate::policy::{Survey, WarningCode};

/// The warnings for a workspace that holds only `.env`.
fn warnings(body: &str) -> Vec<(WarningCode, String)> {
    let policy = parse(body).unwrap();
    let mut survey = Survey::new(&policy, vec!["/workspace".into()]);
    survey.visit(Path::new("/workspace/.env"));
    policy
        .lint(&survey)
        .unwrap()
        .into_iter()
        .map(|warning| (warning.code, warning.message))
        .collect()
}

#[track_caller]
fn warns(body: &str, code: WarningCode, words: &str) {
    let found = warnings(body);
    assert!(
        matches!(&found[..], [(own, text)] if *own == code && text.contains(words)),
        "{body}: {found:?}"
    );
}

fn with_secret(rest: &str) -> String {
    source("'/workspace/.env'") + rest
}

fn rule(id: &str, rest: &str) -> String {
    format!("[[exchange]]\nid = '{id}'\npreCondition.boundary = [{{ value = 'exit' }}]\n{rest}\n")
}

#[test]
fn a_sound_policy_has_no_warnings() {
    let network =
        "[[sinks.network]]\nhosts = ['h:1']\nceiling = ['web']\nconfidentiality = ['web']\n";
    let exchange = rule("r", "appliesTo = 'secret'\npost.addAlternatives = ['web']");
    let body = format!("defaultSources = true\nsinks.model.ceiling = ['web']\n{network}{exchange}");
    assert_eq!(warnings(&with_secret(&body)), []);
}

#[test]
fn globs_that_match_nothing() {
    warns(
        &source("'/workspace/**/.evn'"),
        WarningCode::UnmatchedGlob,
        "in the workspace",
    );
    warns(
        &source("'/worksapce/.env'"),
        WarningCode::UnmatchedGlob,
        "outside every mount",
    );
    warns(
        "sinks.workspace.protect = ['/.git/**']",
        WarningCode::UnmatchedGlob,
        "outside every mount",
    );
    warns(
        &source("'/workspace/a/*', '!/workspace/**'"),
        WarningCode::NeverFires,
        "wholly excluded",
    );
}

#[test]
fn exchange_rules_that_can_never_fire() {
    for (rest, why) in [
        (
            "appliesTo = 'secert'\npost.dropClause = true",
            "no rule gives `secert`",
        ),
        (
            "appliesTo = { var = 'x', type = 'T' }\npost.dropClause = true",
            "is not a variable",
        ),
        (
            "appliesTo = 'secret'\npost.addAlternatives = [{ id = { var = 'x' }, type = 'T' }]\npreCondition.confidentiality = ['secret']",
            "nothing binds `x`",
        ),
        (
            "appliesTo = 'secret'\npost.addAlternatives = [{ anyOf = ['a'] }]",
            "adds an `anyOf`",
        ),
        (
            "appliesTo = 'secret'\npost.dropClause = true\npreCondition.integrity = ['signed']",
            "never vouches",
        ),
    ] {
        warns(&with_secret(&rule("r", rest)), WarningCode::NeverFires, why);
    }
    let nowhere = rule("r", "appliesTo = 'secret'\npost.dropClause = true").replace("exit", "mail");
    warns(
        &with_secret(&nowhere),
        WarningCode::NeverFires,
        "no sink offers",
    );
}

#[test]
fn other_rules_that_can_never_fire() {
    warns(
        "[[release]]\nid = 'r'\nchannel = 'exit'\nceiling = []\nbits = 1",
        WarningCode::NeverFires,
        "admits nothing",
    );
    let shadowed =
        "sinks.network = [{ hosts = ['*.a.org:1'] }, { hosts = ['b.a.org:1', 'a.org:1'] }]";
    warns(
        shadowed,
        WarningCode::NeverFires,
        "`b.a.org:1` never applies",
    );
}

#[test]
fn an_exchange_rule_with_no_guard() {
    let unguarded = "[[exchange]]\nid = 'r'\nappliesTo = 'secret'\npost.dropClause = true";
    warns(
        &with_secret(unguarded),
        WarningCode::UnguardedExchange,
        "no guard",
    );
}

#[test]
fn only_the_rules_on_a_cycle_are_named() {
    let step = |from, to| {
        rule(
            from,
            &format!("appliesTo = '{from}'\npost.addAlternatives = ['{to}']"),
        )
    };
    let found = warnings(&with_secret(
        &[step("secret", "a"), step("a", "b"), step("b", "a")].concat(),
    ));
    assert!(
        found
            .iter()
            .all(|(code, _)| *code == WarningCode::ExchangeCycle)
    );
    assert_eq!(
        Vec::from_iter(found.iter().map(|(_, text)| &text[..3])),
        ["`a`", "`b`"]
    );
}

#[test]
fn network_labels_that_are_not_admitted() {
    let network = "[[sinks.network]]\nhosts = ['h:1']\nconfidentiality = ['web']";
    warns(
        network,
        WarningCode::UnadmittedLabel,
        "no ceiling admits `web`",
    );
    warns(
        &format!("sinks.model.ceiling = ['web']\n{network}"),
        WarningCode::UnadmittedLabel,
        "own ceiling",
    );
}

#[test]
fn likely_typos_in_atoms() {
    warns(
        &with_secret("sinks.model.ceiling = ['Secret']"),
        WarningCode::LikelyTypo,
        "`Secret`",
    );
    warns(
        "sinks.model.ceiling = ['any']",
        WarningCode::LikelyTypo,
        "`any`",
    );
    warns(
        "sinks.model.ceiling = [{ anyof = ['a'] }]",
        WarningCode::LikelyTypo,
        "anyof",
    );
}

#[test]
fn each_weakening_says_what_it_gives_up() {
    let hidden = source("'/workspace/.env'").replace(" }", ", names = 'labelled' }");
    warns(&hidden, WarningCode::WeakerPromise, "each probe");
    let drop = "appliesTo = 'secret'\npost.dropClause = true\n";
    for (body, what) in [
        ("mode = 'observe'", "every output"),
        ("mode = 'disabled'", "tracks no labels"),
        ("sinks.model.ceiling = 'any'", "every label"),
        ("sinks.workspace.ceiling = 'any'", "one bit"),
        ("sinks.exit.ceiling = ['secret']", "8 bits"),
        ("sinks.stderr.admitTypes = ['T']", "to stderr"),
        (
            "sinks.network = [{ hosts = ['h:1'], ceiling = ['secret'] }]",
            "sent to these hosts",
        ),
        ("runtime.acceptNetworks = ['bridge']", "`bridge` network"),
        (
            "release = [{ id = 'r', channel = 'result', ceiling = ['secret'], bits = 8 }]",
            "up to 8 bits",
        ),
        (
            &rule("r", &format!("{drop}preCondition.integrity = [{{}}]")),
            "numbers",
        ),
        (
            &rule(
                "r",
                &format!(
                    "{drop}preCondition.confidentiality = ['secret']\npreConfScope = 'anywhere'"
                ),
            ),
            "reading more",
        ),
    ] {
        warns(&with_secret(body), WarningCode::WeakerPromise, what);
    }
}
