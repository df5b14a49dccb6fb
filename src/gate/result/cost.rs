//! An upper bound on the work of validating and sealing a value, found before either starts.
//!
//! Both the schema and the value are hostile, and a small pair can take exponential time.

use serde_json::Value;

use super::graph::{Graph, Id, Node, ROOT};

/// In steps of roughly ten nanoseconds.
const MAX_STEPS: u64 = 50_000_000;
const STEPS_PER_VISIT: u64 = 8;
/// `multipleOf` may work in big fractions.
const STEPS_PER_DIVISION: u64 = 500;
/// `uniqueItems` compares the items of a short array pairwise.
const STEPS_PER_UNIQUE_VALUE: u64 = 16;
/// Subschemas applied one within another. The validator recurses as deep.
const MAX_RECURSION: usize = 400;

/// The steps that `value` takes at most, unless that is over the limit.
pub fn estimate(graph: &Graph, value: &Value) -> Option<u64> {
    let mut meter = Meter {
        graph,
        prices: graph.ids().map(|id| Price::of(graph.node(id))).collect(),
        steps: 0,
    };
    meter.visit(ROOT, value, 1, 0)?;
    Some(meter.steps)
}

/// What a subschema's own keywords cost.
struct Price {
    fixed: u64,
    per_byte_of_text: u64,
    per_byte_of_key: u64,
}

impl Price {
    fn of(node: &Node) -> Self {
        let has = |keyword| u64::from(node.assertions.contains_key(keyword));
        let listed = node.assertions.values().map(size).sum::<u64>();
        let named = node.map("properties").count() as u64;
        let pattern = node.assertions.get("pattern").and_then(Value::as_str);
        let key_patterns = node.map("patternProperties").map(|(key, _)| width(key));
        Self {
            fixed: STEPS_PER_VISIT + listed + named + has("multipleOf") * STEPS_PER_DIVISION,
            per_byte_of_text: pattern.map_or(0, width),
            per_byte_of_key: key_patterns.fold(0, u64::saturating_add),
        }
    }
}

struct Meter<'g> {
    graph: &'g Graph,
    prices: Vec<Price>,
    steps: u64,
}

impl Meter<'_> {
    fn charge(&mut self, steps: u64, times: u64) -> Option<()> {
        self.steps = self.steps.saturating_add(steps.saturating_mul(times));
        (self.steps <= MAX_STEPS).then_some(())
    }

    /// Applies every subschema that could apply. `times` is how often the real work might repeat.
    fn visit(&mut self, id: Id, value: &Value, times: u64, depth: usize) -> Option<()> {
        let node = self.graph.node(id);
        let price = self.prices.get(id).filter(|_| depth < MAX_RECURSION)?;
        let scan = |text: &str, width: u64| width.saturating_mul(text.len() as u64);
        let own = match value {
            Value::String(text) => scan(text, price.per_byte_of_text).max(size(value)),
            Value::Array(_) if node.assertions.contains_key("uniqueItems") => {
                size(value) * STEPS_PER_UNIQUE_VALUE
            }
            Value::Array(items) => items.len() as u64,
            Value::Object(members) => (members.keys())
                .map(|key| scan(key, price.per_byte_of_key).saturating_add(text_size(key)))
                .fold(0, u64::saturating_add),
            _ => 0,
        };
        self.charge(own.saturating_add(price.fixed), times)?;

        // To learn what was evaluated, the validator goes over the subschemas again.
        let unevaluated = ["unevaluatedItems", "unevaluatedProperties"].map(|it| node.one(it));
        let times = match unevaluated {
            [None, None] => times,
            _ => times.saturating_mul(4),
        };
        let depth = depth + 1;
        // Sealing asks once more whether each branch passes.
        let again = u64::from(node.branches().next().is_some());
        for next in node.in_place() {
            self.visit(next, value, times.saturating_add(again), depth)?;
        }
        for (index, item) in value.as_array().into_iter().flatten().enumerate() {
            let applied = [node.item(index), node.one("contains"), unevaluated[0]];
            (applied.into_iter().flatten())
                .try_for_each(|it| self.visit(it, item, times, depth))?;
        }
        for (key, member) in value.as_object().into_iter().flatten() {
            let patterned = node.map("patternProperties").map(|(_, id)| id);
            (patterned.chain(node.member(key)).chain(unevaluated[1]))
                .try_for_each(|it| self.visit(it, member, times, depth))?;
            if let Some(names) = node.one("propertyNames") {
                self.visit(names, &key.as_str().into(), times, depth)?;
            }
        }
        Some(())
    }
}

fn size(value: &Value) -> u64 {
    match value {
        Value::String(text) => text_size(text),
        Value::Array(items) => 1 + items.iter().map(size).sum::<u64>(),
        Value::Object(members) => {
            let sizes = members.iter().map(|(key, it)| text_size(key) + size(it));
            1 + sizes.sum::<u64>()
        }
        _ => 1,
    }
}

fn text_size(text: &str) -> u64 {
    1 + text.len() as u64 / 32
}

/// How many places in a regular expression can be live at one byte of the text. A count after a
/// group multiplies, and one after a single item adds.
fn width(pattern: &str) -> u64 {
    let (mut items, mut repeats) = (pattern.len() as u64, 1_u64);
    for (brace, _) in pattern.match_indices('{') {
        let Some((before, after)) = pattern.split_at_checked(brace) else {
            continue;
        };
        let bounds = after.split('}').next().unwrap_or_default();
        let counts = bounds.split(['{', ',']).map(|it| it.trim().parse::<u64>());
        let count = counts.flatten().max().unwrap_or(1).max(1);
        if before.ends_with([')', '}', '?', '*', '+']) {
            repeats = repeats.saturating_mul(count);
        } else {
            items = items.saturating_add(count);
        }
    }
    items.saturating_mul(repeats)
}
