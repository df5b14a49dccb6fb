use serde_json::{Value, json};

use super::*;

fn label(clauses: Value) -> Label {
    serde_json::from_value(json!({ "confidentiality": clauses })).unwrap()
}

fn exchange(clauses: Value, rules: Value, integrity: Value) -> Result<Rewrite, Exhausted> {
    let integrity: Vec<Atom> = serde_json::from_value(integrity).unwrap();
    let evidence = Evidence {
        integrity: &integrity,
        boundary: &[],
    };
    let rules = Rules::new(serde_json::from_value(rules).unwrap());
    rules.apply(serde_json::from_value(clauses).unwrap(), evidence)
}

#[test]
fn key_order_and_number_spelling_do_not_count() {
    let read = |text| serde_json::from_str::<Label>(text).unwrap();
    assert_eq!(
        read(r#"{"confidentiality": [{"a": 1.0, "b": [-0.0, 1e2]}]}"#),
        read(r#"{"confidentiality": [{"b": [0, 100], "a": 1}]}"#),
    );
    assert_ne!(label(json!([1])), label(json!(["1"])));
    assert_ne!(label(json!([1e300])), label(json!([1e301])));
    assert_ne!(label(json!([[1, 2]])), label(json!([[2, 1]])));
}

#[test]
fn a_label_is_written_in_one_order() {
    let joined = label(json!(["b", {"anyOf": ["z", "y", "z"]}]))
        .join(&label(json!(["b", {"anyOf": ["a"]}])));
    assert_eq!(
        json!(joined),
        json!({"confidentiality": ["a", "b", {"anyOf": ["y", "z"]}]})
    );
    assert_eq!(joined.to_string(), "a, b, (y or z)");
    assert_eq!(json!(Label::default()), json!({}));
}

#[test]
fn a_claim_of_integrity_is_dropped() {
    assert_eq!(
        serde_json::from_str::<Label>(r#"{"integrity": ["trusted"]}"#).unwrap(),
        Label::default()
    );
}

#[test]
fn a_malformed_label_is_never_read_as_public() {
    let deep = format!(
        r#"{{"confidentiality": [{}{}]}}"#,
        "[".repeat(65),
        "]".repeat(65)
    );
    let twice = r#"{"confidentiality": ["a"], "confidentiality": []}"#;
    for text in [
        "[]",
        "null",
        r#"{"confidentialty": ["a"]}"#,
        r#"{"confidentiality": null}"#,
        twice,
        &deep,
    ] {
        assert!(serde_json::from_str::<Label>(text).is_err(), "{text}");
    }
}

#[test]
fn an_atom_cannot_pose_as_something_else_in_a_message() {
    assert_eq!(label(json!(["public"])).to_string(), "\"public\"");
    assert_eq!(label(json!(["a, b"])).to_string(), "\"a, b\"");
    assert!(
        !label(json!(["\u{1b}[2J\u{9b}\n"]))
            .to_string()
            .contains(char::is_control)
    );
}

#[test]
fn only_any_admits_the_unreadable_label() {
    let unreadable = Label::unreadable();
    assert!(unreadable.is_unreadable());
    assert_eq!(
        Ceiling::new(&unreadable, &[]).excess(&unreadable),
        unreadable
    );
    assert!(Ceiling::any().excess(&unreadable).is_public());
}

#[test]
fn a_history_keeps_the_order_in_which_it_grew() {
    let [a, b, c] = ["a", "b", "c"].map(|atom| label(json!([atom])));
    let mut history = History::from(c.clone());
    assert!(!history.raise(&c) && !history.raise(&Label::default()));
    assert!(history.absorb(&History::from_iter([b.clone(), c.clone(), a.clone()])));
    assert_eq!(
        history.stages(),
        [Label::default(), c.clone(), c.join(&b), c.join(&b).join(&a)]
    );
    assert_eq!(json!(history), json!([c, b, a]));
    assert_eq!(
        serde_json::from_value::<History>(json!(history)).unwrap(),
        history
    );
    assert!(!history.clone().absorb(&history));
}

#[test]
fn the_fuel_is_exactly_64_changes() {
    let drop_all = json!([{"id": "r", "appliesTo": {"var": "x"}, "post": {"dropClause": true}}]);
    let run = |count| exchange(json!(Vec::from_iter(0..count)), drop_all.clone(), json!([]));
    assert!(run(64).unwrap().clauses.is_empty());
    assert_eq!(run(65).unwrap_err(), Exhausted::Fuel);
}

#[test]
fn the_longest_chain_that_fuel_allows_has_work_to_spare() {
    let typed = |name: &str, mut fields: Value| {
        fields["type"] = json!(format!("https://commonfabric.org/cfc/atom/{name}"));
        fields
    };
    let user = |subject: Value| typed("User", json!({ "subject": subject }));
    let link = |from: Value, to: Value| typed("Delegates", json!({"from": from, "to": to}));
    let [a, b] = ["a", "b"].map(|name| json!({ "var": name }));
    let rules = json!([{
        "id": "r",
        "appliesTo": user(a.clone()),
        "preCondition": {"integrity": [link(a, b.clone())]},
        "post": {"addAlternatives": [user(b)]},
    }]);
    let name = |n| json!(format!("did:key:user-{n}"));
    let links: Vec<_> = (0..FUEL).map(|n| link(name(n), name(n + 1))).collect();
    assert_eq!(
        exchange(json!([user(name(0))]), rules, json!(links))
            .unwrap()
            .steps
            .len(),
        FUEL
    );
}

#[test]
fn guards_that_multiply_run_out_of_work() {
    let guards: Vec<_> = (0..12).map(|n| json!({"var": format!("v{n}")})).collect();
    let rules = json!([{"id": "r", "appliesTo": "a", "preCondition": {"integrity": guards}, "post": {"dropClause": true}}]);
    let outcome = exchange(json!(["a"]), rules, json!(Vec::from_iter(0..50)));
    assert_eq!(outcome.unwrap_err(), Exhausted::Work);
}

#[test]
fn guards_that_bind_nothing_new_do_not_multiply() {
    let guards = vec![json!({}); 30];
    let rules = json!([{"id": "r", "appliesTo": "a", "preCondition": {"integrity": guards}, "post": {"dropClause": true}}]);
    let pool: Vec<_> = (0..50).map(|n| json!({ "n": n })).collect();
    assert!(
        exchange(json!(["a"]), rules, json!(pool))
            .unwrap()
            .clauses
            .is_empty()
    );
}

#[test]
fn atoms_that_double_or_deepen_run_out_of_work() {
    let x = json!({"var": "x"});
    for grown in [json!([x, x, x, x]), json!([[[[[[[[x]]]]]]]])] {
        let rules = json!([{"id": "r", "appliesTo": x, "post": {"addAlternatives": [grown]}}]);
        assert_eq!(
            exchange(json!(["a"]), rules, json!([])).unwrap_err(),
            Exhausted::Work
        );
    }
}
