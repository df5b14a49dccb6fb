//! The evaluator against a naive model of the calculus, on seeded random cases.
//!
//! The model works on plain JSON, tries every combination of atoms and shares no code with the
//! evaluator.

use std::collections::{BTreeMap, BTreeSet};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::{Ceiling, Clause, Evidence, Exhausted, Label, Rules};

const EXPIRES: &str = "https://commonfabric.org/cfc/atom/Expires";

type Bindings = BTreeMap<String, Value>;

fn list(value: &Value) -> Vec<Value> {
    value.as_array().cloned().unwrap_or_default()
}

fn is_or(value: &Value) -> bool {
    value["anyOf"].is_array() && value.as_object().unwrap().len() == 1
}

fn alternatives(clause: &Value) -> Vec<Value> {
    let mut unique = Vec::new();
    for atom in if is_or(clause) {
        list(&clause["anyOf"])
    } else {
        vec![clause.clone()]
    } {
        if !unique.contains(&atom) {
            unique.push(atom);
        }
    }
    unique
}

fn fits(label: &[Value], ceiling: &[Value]) -> bool {
    let time = |atom: &Value| {
        atom["timestamp"]
            .as_i64()
            .filter(|&at| *atom == json!({"type": EXPIRES, "timestamp": at}))
    };
    let entails =
        |c: &Value, l: &Value| c == l || time(c).zip(time(l)).is_some_and(|(c, l)| c <= l);
    label.iter().map(alternatives).all(|wanted| {
        !wanted.contains(&json!("cfc:label-read-failed"))
            && ceiling.iter().map(alternatives).any(|own| {
                !own.is_empty() && own.iter().all(|c| wanted.iter().any(|l| entails(c, l)))
            })
    })
}

fn matches(pattern: &Value, value: &Value, bound: &mut Bindings) -> bool {
    let malformed = |v: &Value| v.get("var").is_some() && v.as_object().unwrap().len() > 1;
    if malformed(pattern) || malformed(value) {
        false
    } else if let Some(name) = pattern["var"].as_str() {
        bound.entry(name.into()).or_insert(value.clone()) == value
    } else if let (Some(own), Some(other)) = (pattern.as_object(), value.as_object()) {
        own.iter()
            .all(|(key, p)| other.contains_key(key) && matches(p, &other[key], bound))
    } else if let (Some(own), Some(other)) = (pattern.as_array(), value.as_array()) {
        own.len() == other.len() && own.iter().zip(other).all(|(p, v)| matches(p, v, bound))
    } else {
        pattern == value
    }
}

fn solutions(goals: &[(Value, Vec<Value>)], bound: &Bindings) -> Vec<Bindings> {
    let Some(((pattern, pool), rest)) = goals.split_first() else {
        return vec![bound.clone()];
    };
    let each = |atom| {
        let mut bound = bound.clone();
        if matches(pattern, atom, &mut bound) {
            solutions(rest, &bound)
        } else {
            Vec::new()
        }
    };
    pool.iter().flat_map(each).collect()
}

fn fill(pattern: &Value, bound: &Bindings) -> Option<Value> {
    match pattern {
        Value::Object(own) if own.contains_key("var") => bound
            .get(own["var"].as_str()?)
            .filter(|_| own.len() == 1)
            .cloned(),
        Value::Object(own) => own
            .iter()
            .map(|(k, p)| Some((k.clone(), fill(p, bound)?)))
            .collect(),
        Value::Array(own) => own.iter().map(|p| fill(p, bound)).collect(),
        other => Some(other.clone()),
    }
}

/// The clauses after exchange, or nothing if the fuel ran out.
fn exchange(label: &[Value], rules: &[Value], evidence: &Value) -> Option<Vec<Vec<Value>>> {
    let mut clauses: Vec<_> = label.iter().map(alternatives).collect();
    let mut rules = rules.to_vec();
    rules.sort_by_key(|rule| rule["id"].as_str().unwrap().to_owned());
    let mut spent = 0;
    loop {
        let before = spent;
        for rule in &rules {
            let old = clauses.clone();
            for (index, clause) in old.iter().enumerate().rev() {
                let mut pools = evidence.clone();
                let anywhere = rule["preConfScope"] == "anywhere";
                pools["confidentiality"] = json!(if anywhere {
                    old.concat()
                } else {
                    clause.clone()
                });
                for atom in clause {
                    let mut goals = vec![(rule["appliesTo"].clone(), vec![atom.clone()])];
                    for (pool, guards) in rule["preCondition"].as_object().unwrap() {
                        goals.extend(list(guards).into_iter().map(|g| (g, list(&pools[pool]))));
                    }
                    for bound in solutions(&goals, &Bindings::new()) {
                        spent +=
                            usize::from(apply(&rule["post"], atom, &bound, &mut clauses[index]));
                        if spent > 64 {
                            return None;
                        }
                    }
                }
                if clauses[index].is_empty() && !clause.is_empty() {
                    clauses.remove(index);
                }
            }
        }
        if spent == before {
            return Some(clauses);
        }
    }
}

fn apply(post: &Value, atom: &Value, bound: &Bindings, clause: &mut Vec<Value>) -> bool {
    let size = clause.len();
    if post["dropClause"] == true {
        clause.retain(|other| other != atom);
    } else if let Some(Value::Array(atoms)) = fill(&post["addAlternatives"], bound)
        && !atoms.iter().any(is_or)
    {
        *clause = alternatives(&json!({"anyOf": ([clause.clone(), atoms].concat())}));
    }
    clause.len() != size
}

fn shaped(leaves: Vec<Value>) -> impl Strategy<Value = Value> + Clone {
    let leaf = select(leaves);
    prop_oneof![
        6 => leaf.clone(),
        4 => leaf.clone().prop_map(|id| json!({"type": "User", "id": id})),
        2 => (leaf.clone(), leaf.clone()).prop_map(|(id, to)| json!({"type": "User", "id": id, "to": to})),
        1 => vec(leaf.clone(), 0..3).prop_map(Value::Array),
        1 => leaf.clone().prop_map(|inner| json!({"anyOf": [inner]})),
        1 => leaf.prop_map(|inner| json!({"var": "x", "id": inner})),
    ]
}

fn atom() -> impl Strategy<Value = Value> + Clone {
    prop_oneof![
        12 => shaped(vec![json!("a"), json!("b"), json!("c")]),
        3 => (0..3).prop_map(|at| json!({"type": EXPIRES, "timestamp": at})),
        1 => Just(json!({"type": EXPIRES, "timestamp": 1, "note": "a"})),
        1 => Just(json!("cfc:label-read-failed")),
    ]
}

fn clauses(most: usize) -> impl Strategy<Value = Vec<Value>> {
    let or = vec(atom(), 0..4).prop_map(|atoms| json!({"anyOf": atoms}));
    vec(prop_oneof![atom(), or], 0..=most)
}

fn rule() -> impl Strategy<Value = Value> {
    let pattern = shaped(vec![
        json!("a"),
        json!("b"),
        json!({"var": "x"}),
        json!({"var": "y"}),
    ]);
    let guard = (
        select(vec!["confidentiality", "integrity", "boundary"]),
        vec(pattern.clone(), 0..3),
    );
    let post = prop_oneof![
        1 => Just(json!({"dropClause": true})),
        2 => vec(pattern.clone(), 1..3).prop_map(|atoms| json!({"addAlternatives": atoms})),
    ];
    let scope = select(vec!["targetClause", "anywhere"]);
    ("[a-z]{4}", pattern, guard, scope, post).prop_map(|(id, to, (pool, mut guards), scope, post)| {
        // Two guards over a label that grows would take the model seconds.
        guards.truncate(if pool == "confidentiality" { 1 } else { 2 });
        json!({"id": id, "appliesTo": to, "preCondition": {pool: guards}, "preConfScope": scope, "post": post})
    })
}

fn read<T: serde::de::DeserializeOwned>(values: &[Value]) -> T {
    serde_json::from_value(json!(values)).unwrap()
}

fn as_set<'a>(atoms: impl IntoIterator<Item = &'a Value>) -> BTreeSet<String> {
    let sorted = |atom: &Value| {
        let mut atom = atom.clone();
        atom.sort_all_objects();
        atom.to_string()
    };
    atoms.into_iter().map(sorted).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        max_global_rejects: 20,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn ceilings_agree_with_the_model(label in clauses(2), ceiling in clauses(8)) {
        let own = Ceiling::new(&Label::from_clauses(ceiling.clone()), &[]);
        let excess = own.excess(&Label::from_clauses(label.clone()));
        prop_assert_eq!(excess.is_public(), fits(&label, &ceiling));
    }

    #[test]
    fn exchange_agrees_with_the_model(
        label in clauses(5),
        rules in vec(rule(), 1..4),
        integrity in vec(atom(), 0..4),
        boundary in vec(atom(), 0..4),
    ) {
        let evidence = Evidence { integrity: &read::<Vec<_>>(&integrity), boundary: &read::<Vec<_>>(&boundary) };
        let own = Rules::new(read(&rules)).apply(read(&label), evidence);
        // The model has no such bound, and would not come back.
        prop_assume!(!matches!(own, Err(Exhausted::Work)));
        let own = own.ok().map(|rewrite| {
            let atoms = |clause: &Clause| as_set(clause.alternatives().map(|atom| atom.value()));
            rewrite.clauses.iter().map(atoms).collect::<Vec<_>>()
        });
        let model = exchange(&label, &rules, &json!({"integrity": integrity, "boundary": boundary}));
        prop_assert_eq!(own, model.map(|clauses| clauses.iter().map(as_set).collect()));
    }

    #[test]
    fn a_join_fits_only_where_both_parts_do(a in clauses(2), b in clauses(2), ceiling in clauses(8)) {
        let [a, b, ceiling] = [a, b, ceiling].map(Label::from_clauses);
        let ceiling = Ceiling::new(&ceiling, &[]);
        prop_assert_eq!(ceiling.excess(&a.join(&b)), ceiling.excess(&b).join(&ceiling.excess(&a)));
    }

    #[test]
    fn a_label_survives_being_stored(clauses in clauses(4)) {
        let label = Label::from_clauses(clauses);
        prop_assert_eq!(serde_json::from_value::<Label>(json!(label)).unwrap(), label);
    }
}
