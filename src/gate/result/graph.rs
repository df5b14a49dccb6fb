//! A JSON Schema as a graph of subschemas, within stated limits.
//!
//! The validator is given a schema written back from this graph, so it never meets a keyword or
//! a reference that the cost estimate has not.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Map, Value, json};

pub const MAX_SCHEMA_BYTES: usize = 64 << 10;
const MAX_NODES: usize = 1000;
/// How long a chain of `$ref`, `allOf` and the like may be, all applied to one value.
const MAX_CHAIN: usize = 32;
/// How many subschemas those chains may reach, summed over the whole schema.
const MAX_EXPANSION: usize = 20_000;

const ASSERTIONS: [&str; 20] = [
    "type",
    "enum",
    "const",
    "required",
    "dependentRequired",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "pattern",
    "minItems",
    "maxItems",
    "uniqueItems",
    "minContains",
    "maxContains",
    "minProperties",
    "maxProperties",
];
const ONE_SCHEMA: [&str; 10] = [
    "not",
    "if",
    "then",
    "else",
    "items",
    "contains",
    "additionalProperties",
    "propertyNames",
    "unevaluatedItems",
    "unevaluatedProperties",
];
const LIST_OF_SCHEMAS: [&str; 4] = ["allOf", "anyOf", "oneOf", "prefixItems"];
const MAP_OF_SCHEMAS: [&str; 3] = ["properties", "patternProperties", "dependentSchemas"];

pub type Id = usize;
pub const ROOT: Id = 0;

#[derive(Debug, Default)]
pub struct Node {
    /// The keywords that hold no subschema. The schema `false` is an empty `enum`.
    pub assertions: Map<String, Value>,
    /// The subschemas under each keyword that holds one or a list. A `$ref` counts as `allOf`.
    lists: BTreeMap<&'static str, Vec<Id>>,
    maps: BTreeMap<&'static str, BTreeMap<String, Id>>,
}

impl Node {
    pub fn list(&self, keyword: &str) -> &[Id] {
        self.lists.get(keyword).map_or(&[], Vec::as_slice)
    }

    pub fn one(&self, keyword: &str) -> Option<Id> {
        self.list(keyword).first().copied()
    }

    pub fn map(&self, keyword: &str) -> impl Iterator<Item = (&String, Id)> {
        let entries = self.maps.get(keyword).into_iter().flatten();
        entries.map(|(key, id)| (key, *id))
    }

    pub fn property(&self, key: &str) -> Option<Id> {
        self.maps.get("properties")?.get(key).copied()
    }

    /// The subschema for the value under `key`.
    pub fn member(&self, key: &str) -> Option<Id> {
        (self.property(key)).or_else(|| self.one("additionalProperties"))
    }

    pub fn item(&self, index: usize) -> Option<Id> {
        (self.list("prefixItems").get(index).copied()).or_else(|| self.one("items"))
    }

    pub fn branches(&self) -> impl Iterator<Item = Id> {
        self.list("anyOf").iter().chain(self.list("oneOf")).copied()
    }

    /// Every subschema that is applied to the same value as this one.
    pub fn in_place(&self) -> impl Iterator<Item = Id> {
        let listed = ["allOf", "anyOf", "oneOf", "not", "if", "then", "else"];
        let listed = listed.into_iter().flat_map(|keyword| self.list(keyword));
        (listed.copied()).chain(self.map("dependentSchemas").map(|(_, id)| id))
    }

    pub fn is_false(&self) -> bool {
        let allowed = self.assertions.get("enum").and_then(Value::as_array);
        allowed.is_some_and(Vec::is_empty)
    }
}

#[derive(Debug)]
pub struct Graph {
    nodes: Vec<Node>,
    /// Stands in for an id that the graph did not issue, and admits nothing.
    nothing: Node,
}

impl Graph {
    pub fn read(schema: &Value) -> Result<Self, String> {
        let mut reader = Reader {
            root: schema,
            found: Vec::new(),
            ids: HashMap::new(),
        };
        reader.id(schema);
        let mut nodes = Vec::new();
        while let Some(&next) = reader.found.get(nodes.len()) {
            if reader.found.len() > MAX_NODES {
                return Err(format!("has more than {MAX_NODES} subschemas"));
            }
            nodes.push(reader.node(next)?);
        }
        let nothing = reader.node(&Value::Bool(false))?;
        let graph = Self { nodes, nothing };
        let mut budget = MAX_EXPANSION;
        (graph.ids()).try_for_each(|id| graph.expand(id, 0, &mut budget))?;
        Ok(graph)
    }

    pub fn ids(&self) -> impl Iterator<Item = Id> + use<> {
        0..self.nodes.len()
    }

    pub fn node(&self, id: Id) -> &Node {
        self.nodes.get(id).unwrap_or(&self.nothing)
    }

    fn expand(&self, id: Id, chain: usize, budget: &mut usize) -> Result<(), String> {
        if chain > MAX_CHAIN {
            return Err(format!(
                "refers to itself, or chains more than {MAX_CHAIN} references and combinators"
            ));
        }
        *budget = (budget.checked_sub(1))
            .ok_or_else(|| format!("expands to more than {MAX_EXPANSION} subschemas"))?;
        (self.node(id).in_place()).try_for_each(|next| self.expand(next, chain + 1, budget))
    }

    /// A schema under which `{"ID": value}` is valid if `value` passes the subschema `ID`, for
    /// the root and for every branch.
    pub fn selector(&self) -> Value {
        let definitions = self.ids().map(|id| (id.to_string(), self.write(id)));
        let selectable = self.nodes.iter().flat_map(Node::branches).chain([ROOT]);
        let properties = selectable.map(|id| (id.to_string(), self.reference(id)));
        json!({
            "$defs": Map::from_iter(definitions),
            "properties": Map::from_iter(properties),
        })
    }

    fn write(&self, id: Id) -> Value {
        let node = self.node(id);
        let mut schema = node.assertions.clone();
        for (&keyword, ids) in &node.lists {
            let mut references = ids.iter().map(|id| self.reference(*id));
            let value = if ONE_SCHEMA.contains(&keyword) {
                references.next().unwrap_or_default()
            } else {
                references.collect()
            };
            schema.insert(keyword.to_owned(), value);
        }
        for (&keyword, ids) in &node.maps {
            let references = ids.iter().map(|(key, id)| (key, self.reference(*id)));
            schema.insert(keyword.to_owned(), references.collect());
        }
        schema.into()
    }

    fn reference(&self, id: Id) -> Value {
        // The validator words its errors better for a plain `false`.
        if self.node(id).is_false() {
            return false.into();
        }
        json!({ "$ref": format!("#/$defs/{id}") })
    }
}

struct Reader<'s> {
    root: &'s Value,
    found: Vec<&'s Value>,
    /// By address, so that every reference to one subschema shares its node.
    ids: HashMap<*const Value, Id>,
}

impl<'s> Reader<'s> {
    fn id(&mut self, schema: &'s Value) -> Id {
        *self.ids.entry(schema).or_insert_with(|| {
            self.found.push(schema);
            self.found.len() - 1
        })
    }

    fn node(&mut self, schema: &'s Value) -> Result<Node, String> {
        let mut node = Node::default();
        let keywords = match schema {
            Value::Object(keywords) => keywords,
            Value::Bool(true) => return Ok(node),
            Value::Bool(false) => {
                node.assertions.insert("enum".to_owned(), json!([]));
                return Ok(node);
            }
            _ => return Err("refers to something that is not a schema".to_owned()),
        };
        let present = |keyword: &'static str| Some((keyword, keywords.get(keyword)?));
        let mut unsupported = ["$dynamicRef", "$recursiveRef", "dependencies"].into_iter();
        if let Some((keyword, _)) = unsupported.find_map(present) {
            return Err(format!("uses `{keyword}`, which is not supported"));
        }
        for (keyword, value) in ASSERTIONS.into_iter().filter_map(present) {
            node.assertions.insert(keyword.to_owned(), value.clone());
        }
        for (keyword, value) in ONE_SCHEMA.into_iter().filter_map(present) {
            node.lists.insert(keyword, vec![self.id(value)]);
        }
        for (keyword, value) in LIST_OF_SCHEMAS.into_iter().filter_map(present) {
            let ids = value.as_array().into_iter().flatten().map(|it| self.id(it));
            node.lists.insert(keyword, ids.collect());
        }
        for (keyword, value) in MAP_OF_SCHEMAS.into_iter().filter_map(present) {
            let entries = value.as_object().into_iter().flatten();
            let ids = entries.map(|(key, it)| (key.clone(), self.id(it)));
            node.maps.insert(keyword, ids.collect());
        }
        if let Some(reference) = keywords.get("$ref").and_then(Value::as_str) {
            let target = (reference.strip_prefix('#'))
                .and_then(|pointer| self.root.pointer(pointer))
                .ok_or_else(|| format!("refers to `{reference}`, which is not a part of it"))?;
            node.lists.entry("allOf").or_default().push(self.id(target));
        }
        Ok(node)
    }
}
