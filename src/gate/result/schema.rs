//! A call's `resultSchema`, and values that have passed it.

use std::collections::BTreeSet;

use jsonschema::{PatternOptions, ValidationError, Validator};
use serde_json::{Map, Value};

use super::cost;
use super::graph::{Graph, Id, MAX_SCHEMA_BYTES, ROOT};

const MAX_REGEXES: usize = 64;
const MAX_REGEX_BYTES: usize = 1 << 20;
/// Explaining a mismatch keeps an error for every branch tried, so only cheap ones are explained.
const MAX_STEPS_TO_EXPLAIN: u64 = 1_000_000;

#[derive(Debug)]
pub struct Schema {
    pub(super) graph: Graph,
    selector: Validator,
}

/// A result that passes its schema, less the rendering keys that the schema does not name.
#[derive(Debug)]
pub(super) struct Valid(pub(super) Value);

impl Schema {
    /// Fails with the reason, worded to follow the schema's name.
    pub fn new(schema: &Value) -> Result<Self, String> {
        if schema.to_string().len() > MAX_SCHEMA_BYTES {
            return Err(format!("is over {MAX_SCHEMA_BYTES} bytes"));
        }
        jsonschema::draft202012::meta::validate(schema).map_err(|error| {
            let place = error.instance_path();
            format!(
                "is not JSON Schema 2020-12 at `#{place}`: {}",
                error.masked()
            )
        })?;
        let graph = Graph::read(schema)?;
        let regexes = graph.ids().map(|id| graph.node(id)).map(|node| {
            node.map("patternProperties").count()
                + usize::from(node.assertions.contains_key("pattern"))
        });
        if regexes.sum::<usize>() > MAX_REGEXES {
            return Err(format!("has more than {MAX_REGEXES} regular expressions"));
        }
        // This engine takes linear time. It has no look-around and no back-references.
        let linear = PatternOptions::regex().size_limit(MAX_REGEX_BYTES);
        let selector = jsonschema::draft202012::options()
            .with_pattern_options(linear)
            .build(&graph.selector())
            .map_err(|error| format!("cannot be used: {error}"))?;
        Ok(Self { graph, selector })
    }

    /// Fails with a message that depends on the value, and so carries its label.
    pub(super) fn check(&self, result: &Value) -> Result<Valid, String> {
        let mut value = match result {
            Value::Object(members) => {
                let all = self.with_all_branches([ROOT]);
                let kept = |key: &str| !is_rendering_key(key) || self.names(&all, key);
                let members = members.iter().filter(|(key, _)| kept(key));
                members.map(|(key, it)| (key, it.clone())).collect()
            }
            other => other.clone(),
        };
        let steps = cost::estimate(&self.graph, &value)
            .ok_or("the result takes too long to check against `resultSchema`")?;
        if self.passes(ROOT, &mut value) {
            return Ok(Valid(value));
        }
        let selection = Value::from_iter([(ROOT.to_string(), value)]);
        let error = (steps <= MAX_STEPS_TO_EXPLAIN).then(|| self.selector.validate(&selection));
        let reason = error.and_then(Result::err).map(|it| explain(&it));
        let reason = reason.unwrap_or_default();
        Err(format!("the result does not match `resultSchema`{reason}"))
    }

    /// `value` is lent to the validator and put back, which spares a copy.
    pub(super) fn passes(&self, id: Id, value: &mut Value) -> bool {
        let mut selection = Value::Object(Map::from_iter([(id.to_string(), value.take())]));
        let passes = self.selector.is_valid(&selection);
        let lent = selection
            .as_object_mut()
            .and_then(|it| it.values_mut().next());
        *value = lent.map(Value::take).unwrap_or_default();
        passes
    }

    /// These subschemas, their `allOf` members, and the branches that `takes` accepts.
    pub(super) fn closure(
        &self,
        ids: impl IntoIterator<Item = Id>,
        mut takes: impl FnMut(Id) -> bool,
    ) -> BTreeSet<Id> {
        let mut waiting = Vec::from_iter(ids);
        let mut reached = BTreeSet::new();
        while let Some(id) = waiting.pop() {
            if reached.insert(id) {
                let node = self.graph.node(id);
                waiting.extend(node.list("allOf"));
                waiting.extend(node.branches().filter(|branch| takes(*branch)));
            }
        }
        reached
    }

    pub(super) fn with_all_branches(&self, ids: impl IntoIterator<Item = Id>) -> BTreeSet<Id> {
        self.closure(ids, |_| true)
    }

    pub(super) fn names(&self, ids: &BTreeSet<Id>, key: &str) -> bool {
        (ids.iter()).any(|id| self.graph.node(*id).property(key).is_some())
    }
}

/// `$NAME`, `$UI` and their like, which are for display and are no part of the data.
fn is_rendering_key(key: &str) -> bool {
    let is_capital = |letter: char| letter.is_ascii_uppercase() || letter == '_';
    (key.strip_prefix('$')).is_some_and(|name| !name.is_empty() && name.chars().all(is_capital))
}

fn explain(error: &ValidationError<'_>) -> String {
    let path = error.instance_path().as_str();
    match path.strip_prefix(&format!("/{ROOT}")).unwrap_or(path) {
        "" => format!(": {}", error.masked()),
        place => format!(" at `{place}`: {}", error.masked()),
    }
}
