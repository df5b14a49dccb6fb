//! Sealing: takes out of a value every piece of text that its schema did not spell out.

use serde_json::{Value, json};

use super::graph::{Id, Node, ROOT};
use super::schema::{Schema, Valid};

impl Schema {
    /// Puts `{"$handle": name}` at each sealed position, where `keep` takes what was there and
    /// names it. Gives up if `keep` does.
    pub(super) fn seal(
        &self,
        Valid(mut value): Valid,
        mut keep: impl FnMut(Value) -> Option<String>,
    ) -> Option<Value> {
        self.seal_under(vec![ROOT], &mut value, &mut keep)?;
        Some(value)
    }

    fn seal_under(
        &self,
        ids: Vec<Id>,
        value: &mut Value,
        keep: &mut impl FnMut(Value) -> Option<String>,
    ) -> Option<()> {
        if matches!(value, Value::Null | Value::Bool(_) | Value::Number(_)) {
            return Some(());
        }
        let governing = self.closure(ids.iter().copied(), |branch| self.passes(branch, value));
        let nodes = || governing.iter().map(|id| self.graph.node(*id));
        match value {
            Value::String(_) if nodes().any(|node| spells_out(node, value)) => return Some(()),
            Value::Array(items) => {
                return items.iter_mut().enumerate().try_for_each(|(index, item)| {
                    let ids = nodes().filter_map(|node| node.item(index)).collect();
                    self.seal_under(ids, item, keep)
                });
            }
            Value::Object(members) => {
                let all = self.with_all_branches(ids);
                // A key is text too, so one that the schema lacks seals the whole object.
                if members.keys().all(|key| self.names(&all, key)) {
                    return members.iter_mut().try_for_each(|(key, member)| {
                        let ids = nodes().filter_map(|node| node.member(key)).collect();
                        self.seal_under(ids, member, keep)
                    });
                }
            }
            _ => {}
        }
        *value = json!({ "$handle": keep(value.take())? });
        Some(())
    }
}

fn spells_out(node: &Node, text: &Value) -> bool {
    let listed = node.assertions.get("enum").and_then(Value::as_array);
    node.assertions.get("const") == Some(text) || listed.is_some_and(|it| it.contains(text))
}
