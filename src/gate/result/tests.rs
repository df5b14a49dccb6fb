use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Map, Value, json};

use super::Schema;

fn schema(value: Value) -> Schema {
    Schema::new(&value).unwrap()
}

fn refusal(value: Value) -> String {
    Schema::new(&value).unwrap_err()
}

/// The sealed value, with each handle named by the JSON of what it hides.
fn sealed(rules: Value, value: Value) -> Value {
    let schema = schema(rules);
    let valid = schema.check(&value).unwrap();
    schema
        .seal(valid, |hidden| Some(hidden.to_string()))
        .unwrap()
}

fn hidden(value: Value) -> Value {
    json!({ "$handle": value.to_string() })
}

fn bits(rules: Value) -> Option<u32> {
    schema(rules).bits()
}

fn released(rules: Value, value: &str) -> Option<String> {
    let schema = schema(rules);
    let valid = schema.check(&serde_json::from_str(value).unwrap()).ok()?;
    Some(schema.canonical(&valid)?.to_string())
}

#[test]
fn free_text_is_sealed_and_listed_text_is_not() {
    let rules = json!({ "properties": {
        "note": { "type": "string" }, "level": { "enum": ["low", "high"] }, "count": true,
    }});
    assert_eq!(
        sealed(rules, json!({ "note": "low", "level": "low", "count": 3 })),
        json!({ "note": hidden(json!("low")), "level": "low", "count": 3 })
    );
}

#[test]
fn an_unknown_key_seals_its_whole_object() {
    let rules = json!({ "items": { "properties": { "n": true } } });
    let stranger = json!({ "n": 2, "obey me": 0 });
    assert_eq!(
        sealed(rules, json!([{ "n": 1 }, stranger])),
        json!([{ "n": 1 }, hidden(stranger)])
    );
}

#[test]
fn only_the_branches_that_pass_can_unseal() {
    let branch = |tag, text| json!({ "properties": { "tag": { "const": tag }, "text": text } });
    let branches = [branch(1, json!({ "const": "hi" })), branch(2, json!(true))];
    let rules =
        json!({ "items": { "$ref": "#/$defs/row" }, "$defs": { "row": { "anyOf": branches } } });
    assert_eq!(
        sealed(
            rules,
            json!([{ "tag": 1, "text": "hi" }, { "tag": 2, "text": "hi" }])
        ),
        json!([{ "tag": 1, "text": "hi" }, { "tag": 2, "text": hidden(json!("hi")) }])
    );
}

#[test]
fn rendering_keys_are_dropped_at_the_root_only() {
    let rules = json!({ "properties": { "inner": true }, "additionalProperties": false });
    let inner = json!({ "$NAME": "x" });
    assert_eq!(
        sealed(rules, json!({ "$NAME": "x", "$UI": {}, "inner": inner })),
        json!({ "inner": hidden(inner) })
    );
}

#[test]
fn a_mismatch_says_where_and_quotes_no_value() {
    let rules = schema(json!({ "properties": { "rows": { "items": { "type": "number" } } } }));
    let message = rules.check(&json!({ "rows": [1, "private"] })).unwrap_err();
    assert!(
        message.contains("at `/rows/1`") && !message.contains("private"),
        "{message}"
    );
}

#[test]
fn unevaluated_properties_see_through_combinators() {
    let rules = schema(
        json!({ "allOf": [{ "properties": { "a": true } }], "unevaluatedProperties": false }),
    );
    assert!(rules.check(&json!({ "a": 1 })).is_ok());
    assert!(rules.check(&json!({ "a": 1, "b": 2 })).is_err());
}

#[test]
fn a_failure_counts_as_one_more_value() {
    let up_to = |last| bits(json!({ "type": "integer", "minimum": 1, "maximum": last }));
    assert_eq!(
        [1, 2, 3, 4, 255, 256].map(up_to),
        [1, 2, 2, 3, 8, 9].map(Some)
    );
}

#[test]
fn absence_and_length_are_paid_for() {
    let flag = json!({ "type": "boolean" });
    let both = json!({ "a": flag, "b": flag });
    assert_eq!(
        bits(json!({ "properties": both, "required": ["a", "b"] })),
        Some(3)
    );
    assert_eq!(bits(json!({ "properties": both })), Some(4));
    assert_eq!(
        bits(json!({ "type": "array", "items": flag, "maxItems": 7 })),
        Some(8)
    );
    assert_eq!(
        bits(json!({ "type": "array", "prefixItems": [flag], "items": false })),
        Some(2)
    );
}

#[test]
fn an_open_schema_has_no_price() {
    for rules in [
        json!(true),
        json!({ "type": "object" }),
        json!({ "type": "string", "maxLength": 1 }),
        json!({ "type": "number", "minimum": 0, "maximum": 1 }),
        json!({ "type": "integer", "minimum": 0 }),
        json!({ "type": "array", "items": { "type": "null" } }),
        json!({ "type": "object", "required": ["unnamed"] }),
        json!({ "anyOf": [{ "type": "boolean" }, { "type": "string" }] }),
        json!({ "type": "object", "properties": { "next": { "$ref": "#" } } }),
    ] {
        assert_eq!(bits(rules.clone()), None, "{rules}");
    }
}

#[test]
fn a_released_value_has_one_spelling() {
    let digit = json!({ "type": "integer", "minimum": 0, "maximum": 9 });
    let rules = json!({ "properties": { "a": digit, "b": { "enum": [1.0, 2.5] } } });
    for spelling in [
        r#"{"b":1,"a":0}"#,
        r#"{"a":-0.0,"b":10e-1,"extra":"secret"}"#,
    ] {
        assert_eq!(
            released(rules.clone(), spelling).unwrap(),
            r#"{"a":0,"b":1}"#
        );
    }
}

#[test]
fn nothing_outside_the_schema_is_fetched() {
    for reference in ["file:///etc/passwd", "other.json", "#/missing", "#anchor"] {
        assert!(refusal(json!({ "$ref": reference })).contains(reference));
    }
}

#[test]
fn schemas_that_could_stall_are_refused() {
    assert!(refusal(json!({ "$ref": "#" })).contains("refers to itself"));
    assert!(refusal(json!({ "pattern": "(a{1000}){1000}" })).contains("cannot be used"));
    assert!(refusal(json!({ "pattern": r"(a*)*\1" })).contains("cannot be used"));
    assert!(refusal(json!({ "anyOf": vec![true; 2000] })).contains("subschemas"));
    assert!(refusal(json!({ "title": "x".repeat(70_000) })).contains("bytes"));
    let doubling = chain(15, |next| json!({ "allOf": [next, next] }));
    assert!(refusal(doubling).contains("expands"));
}

/// A schema of `length` definitions, each made by `link` from a reference to the next.
fn chain(length: usize, link: impl Fn(Value) -> Value) -> Value {
    let reference = |index| json!({ "$ref": format!("#/$defs/{index}") });
    let links = (0..length).map(|index| (index.to_string(), link(reference(index + 1))));
    let definitions: Map<_, _> = links.chain([(length.to_string(), true.into())]).collect();
    json!({ "$ref": "#/$defs/0", "$defs": definitions })
}

fn nested(depth: usize) -> Value {
    (0..depth).fold(json!("text"), |inner, _| json!([inner]))
}

#[test]
fn the_longest_chain_of_references_fits_the_stack() {
    let rules = chain(490, |next| json!({ "items": next }));
    assert_eq!(
        sealed(rules, nested(100))
            .to_string()
            .matches("$handle")
            .count(),
        1
    );
    let wrap = |inner, _| json!({ "anyOf": [inner] });
    let deep = schema((0..30).fold(json!({ "items": { "$ref": "#" } }), wrap));
    assert!(deep.check(&nested(11)).is_ok());
    assert!(deep.check(&nested(100)).is_err());
}

#[test]
fn a_check_that_would_take_too_long_does_not_start() {
    let again = json!({ "items": { "$ref": "#" } });
    let doubling = schema(json!({ "oneOf": [again, again] }));
    assert!(
        doubling
            .check(&nested(60))
            .unwrap_err()
            .contains("too long")
    );
    let wide = schema(json!({ "pattern": "(a|b)*a(a|b){500}c" }));
    assert!(
        wide.check(&"ab".repeat(500_000).into())
            .unwrap_err()
            .contains("too long")
    );
}

fn small_schema() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(json!({ "type": "boolean" })),
        Just(json!({ "type": ["null", "boolean"] })),
        Just(json!({ "enum": ["a", 1] })),
        (0..3).prop_map(|last| json!({ "type": "integer", "minimum": 0, "maximum": last })),
    ];
    leaf.prop_recursive(2, 4, 2, |inner| {
        prop_oneof![
            (inner.clone(), 0..3)
                .prop_map(|(it, most)| json!({ "type": "array", "items": it, "maxItems": most })),
            inner
                .clone()
                .prop_map(|it| json!({ "properties": { "k": it } })),
            (inner.clone(), inner.clone()).prop_map(|(a, b)| json!({ "anyOf": [a, b] })),
            (inner.clone(), inner).prop_map(|(a, b)| json!({ "allOf": [a, b] })),
        ]
    })
}

fn small_values() -> Vec<Value> {
    let leaves = json!([null, true, false, 0, -0.0, 1, 1.0, 2, 0.5, "a", "b"]);
    let mut values = leaves.as_array().unwrap().clone();
    for leaf in values.clone() {
        values.extend([
            json!([leaf]),
            json!([leaf, 1]),
            json!([true, leaf]),
            json!([[leaf]]),
        ]);
        values.extend([
            json!({ "k": leaf }),
            json!({ "k": [leaf] }),
            json!({ "other": leaf }),
        ]);
    }
    values
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_more_outcomes_can_be_told_apart_than_were_paid_for(rules in small_schema()) {
        let schema = schema(rules);
        let outcome = |value| Some(schema.canonical(&schema.check(&value).ok()?)?.to_string());
        let outcomes: BTreeSet<_> = small_values().into_iter().map(outcome).chain([None]).collect();
        prop_assert!(outcomes.len() as f64 <= 2_f64.powi(schema.bits().unwrap() as i32));
    }
}

#[test]
fn a_damaged_schema_is_refused_or_passes_only_what_the_standard_does() {
    use crate::fuzz::{damaged_json, fuzz};
    let schemas = damaged_json(&[
        json!({"type": "object", "required": ["a"], "additionalProperties": false, "properties": {
            "a": {"enum": [1, "x"]},
            "b": {"type": "array", "maxItems": 2, "items": {"type": "boolean"}},
        }}),
        json!({"$defs": {"n": {"type": "integer", "minimum": 0, "maximum": 3}},
            "properties": {"a": {"oneOf": [{"$ref": "#/$defs/n"}, {"pattern": "^x"}]}},
            "anyOf": [{"required": ["a"]}, {"not": {"const": null}}]}),
    ]);
    let values = damaged_json(&[json!({"a": 1, "b": [true]}), json!({"a": "x"})]);
    fuzz(600, (schemas, values), |(rules, value)| {
        let Ok(schema) = Schema::new(&rules) else {
            return false;
        };
        let standard = jsonschema::draft202012::new(&rules).unwrap();
        let checked = schema.check(&value);
        assert_eq!(checked.is_ok(), standard.is_valid(&value));
        if let (Ok(valid), Some(_)) = (&checked, schema.bits()) {
            assert!((schema.canonical(valid)).is_none_or(|value| standard.is_valid(&value)));
        }
        true
    });
}
