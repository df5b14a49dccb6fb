//! The finite set of values that a schema allows, and what naming one of them costs.
//!
//! A released value is rebuilt from the set, so it can carry no more than was paid for, whatever
//! the pattern returned and whatever the validator made of it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::graph::{Graph, Id, Node, ROOT};
use super::schema::{Schema, Valid};

/// Past these a schema counts as unbounded. No budget could pay for one that is so large.
const MAX_DEPTH: usize = 32;
const MAX_PARTS: usize = 10_000;
const MAX_ITEMS: f64 = 1024.0;
/// Every integer up to here has one exact spelling, in JavaScript too.
const MAX_INTEGER: f64 = (1_u64 << 53) as f64;

#[derive(Debug)]
enum Domain {
    Unbounded,
    /// Each as its canonical text.
    Listed(BTreeSet<String>),
    /// `step` times each whole number from `first` to `last`.
    Multiples {
        step: f64,
        first: f64,
        last: f64,
    },
    Arrays {
        prefix: Vec<Domain>,
        rest: Box<Domain>,
        shortest: usize,
        longest: usize,
    },
    /// Keys that are not named here are dropped.
    Objects {
        members: BTreeMap<String, Domain>,
        required: BTreeSet<String>,
    },
    Either(Vec<Domain>),
}

impl Schema {
    /// Whole bits enough to tell apart every value and a failure. None if there is no bound.
    pub fn bits(&self) -> Option<u32> {
        let count = self.domain().count();
        // The length of `count` in binary is log2(count + 1), rounded up.
        (count.is_finite()).then(|| count.max(1.0).log2().floor() as u32 + 1)
    }

    /// The member that `value` stands for, with sorted keys and one spelling for each number.
    pub(super) fn canonical(&self, Valid(value): &Valid) -> Option<Value> {
        // Dropping a key that the set does not name can make a value invalid.
        (self.domain().member(value)).filter(|member| self.check(member).is_ok())
    }

    fn domain(&self) -> Domain {
        let graph = &self.graph;
        Reader { graph, parts: 0 }.domain(ROOT, 0)
    }
}

impl Domain {
    fn count(&self) -> f64 {
        match self {
            Self::Unbounded => f64::INFINITY,
            Self::Listed(values) => values.len() as f64,
            Self::Multiples { first, last, .. } => (last - first + 1.0).max(0.0),
            Self::Arrays {
                prefix,
                rest,
                shortest,
                longest,
            } => {
                let items = (prefix.iter().map(Self::count)).chain(std::iter::repeat(rest.count()));
                let of_each_length = [1.0].into_iter().chain(items).scan(1.0, |product, count| {
                    // Once a length is impossible, so are all that follow.
                    *product = if *product == 0.0 {
                        0.0
                    } else {
                        *product * count
                    };
                    Some(*product)
                });
                of_each_length.take(longest + 1).skip(*shortest).sum()
            }
            Self::Objects { members, required } => (members.iter())
                .map(|(key, it)| it.count() + if required.contains(key) { 0.0 } else { 1.0 })
                .product(),
            Self::Either(options) => options.iter().map(Self::count).sum(),
        }
    }

    fn member(&self, value: &Value) -> Option<Value> {
        match self {
            Self::Unbounded => None,
            Self::Listed(values) => {
                Some(canonical(value)).filter(|it| values.contains(&it.to_string()))
            }
            Self::Multiples { step, first, last } => {
                let factor = value.as_f64()? / step;
                let fits = factor.fract() == 0.0 && (*first..=*last).contains(&factor);
                fits.then(|| canonical(&(factor * step).into()))
            }
            Self::Arrays {
                prefix,
                rest,
                shortest,
                longest,
            } => {
                let items = value.as_array()?;
                let domains = prefix.iter().chain(std::iter::repeat(&**rest));
                let fits = (*shortest..=*longest).contains(&items.len());
                let members = domains.zip(items).map(|(it, item)| it.member(item));
                fits.then(|| members.collect())?
            }
            Self::Objects { members, required } => {
                let given = value.as_object()?;
                let mut rebuilt = Map::new();
                for (key, domain) in members {
                    match given.get(key) {
                        Some(it) => _ = rebuilt.insert(key.clone(), domain.member(it)?),
                        None if required.contains(key) => return None,
                        None => {}
                    }
                }
                Some(rebuilt.into())
            }
            // An object can stand for members of several options. The fullest loses the least.
            Self::Either(options) => (options.iter().filter_map(|option| option.member(value)))
                .max_by_key(|member| member.as_object().map(Map::len)),
        }
    }

    /// A set that holds everything in both. It may hold more, which only raises the price.
    fn meet(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unbounded, only) | (only, Self::Unbounded) => only,
            (Self::Listed(mut values), Self::Listed(others)) => {
                values.retain(|it| others.contains(it));
                Self::Listed(values)
            }
            (
                Self::Objects {
                    mut members,
                    mut required,
                },
                Self::Objects {
                    members: more,
                    required: also,
                },
            ) => {
                for (key, domain) in more {
                    let earlier = members.remove(&key).unwrap_or(Self::Unbounded);
                    members.insert(key, earlier.meet(domain));
                }
                required.extend(also);
                Self::Objects { members, required }
            }
            (a, b) => std::cmp::min_by(a, b, |a, b| a.count().total_cmp(&b.count())),
        }
    }

    fn listed<'v>(values: impl IntoIterator<Item = &'v Value>) -> Self {
        Self::Listed(
            values
                .into_iter()
                .map(|it| canonical(it).to_string())
                .collect(),
        )
    }
}

fn canonical(value: &Value) -> Value {
    match value {
        Value::Number(number) => match number.as_f64() {
            Some(it) if it.fract() == 0.0 && it.abs() <= MAX_INTEGER => (it as i64).into(),
            other => other.into(),
        },
        Value::Array(items) => items.iter().map(canonical).collect(),
        Value::Object(members) => {
            let sorted: BTreeMap<_, _> = members.iter().collect();
            sorted
                .into_iter()
                .map(|(key, it)| (key, canonical(it)))
                .collect()
        }
        other => other.clone(),
    }
}

struct Reader<'g> {
    graph: &'g Graph,
    parts: usize,
}

impl Reader<'_> {
    fn domain(&mut self, id: Id, depth: usize) -> Domain {
        if depth > MAX_DEPTH || self.parts > MAX_PARTS {
            return Domain::Unbounded;
        }
        let node = self.graph.node(id);
        let constant = node.assertions.get("const").map(std::slice::from_ref);
        let options = node.assertions.get("enum").and_then(Value::as_array);
        let listed = constant.or(options.map(Vec::as_slice));
        self.parts += 1 + listed.map_or(0, <[_]>::len);
        if let Some(values) = listed {
            return Domain::listed(values);
        }

        let depth = depth + 1;
        let mut domain = match node.assertions.get("type") {
            Some(Value::Array(names)) => Domain::Either(
                names
                    .iter()
                    .map(|it| self.of_type(it, node, depth))
                    .collect(),
            ),
            Some(name) => self.of_type(name, node, depth),
            None if node.map("properties").next().is_some() => self.objects(node, depth),
            None => Domain::Unbounded,
        };
        for part in node.list("allOf") {
            domain = domain.meet(self.domain(*part, depth));
        }
        for branches in [node.list("anyOf"), node.list("oneOf")] {
            if !branches.is_empty() {
                let options = branches.iter().map(|it| self.domain(*it, depth));
                domain = domain.meet(Domain::Either(options.collect()));
            }
        }
        domain
    }

    fn of_type(&mut self, name: &Value, node: &Node, depth: usize) -> Domain {
        let step = number(node, "multipleOf").filter(|step| step.fract() == 0.0);
        let domain = match name.as_str() {
            Some("null") => Some(Domain::listed(&[Value::Null])),
            Some("boolean") => Some(Domain::listed(&[true.into(), false.into()])),
            Some("integer") => multiples(node, step.unwrap_or(1.0)),
            Some("number") => step.and_then(|step| multiples(node, step)),
            Some("array") => self.arrays(node, depth),
            Some("object") => Some(self.objects(node, depth)),
            _ => None,
        };
        domain.unwrap_or(Domain::Unbounded)
    }

    fn arrays(&mut self, node: &Node, depth: usize) -> Option<Domain> {
        let prefix = node.list("prefixItems");
        let is_tuple = node
            .one("items")
            .is_some_and(|it| self.graph.node(it).is_false());
        let longest = number(node, "maxItems").or(is_tuple.then_some(prefix.len() as f64));
        let longest = longest.filter(|it| *it <= MAX_ITEMS)? as usize;
        let rest = node.one("items").map(|it| self.domain(it, depth));
        Some(Domain::Arrays {
            prefix: prefix.iter().map(|it| self.domain(*it, depth)).collect(),
            rest: Box::new(rest.unwrap_or(Domain::Unbounded)),
            shortest: number(node, "minItems").unwrap_or_default() as usize,
            longest,
        })
    }

    fn objects(&mut self, node: &Node, depth: usize) -> Domain {
        let required = node.assertions.get("required").and_then(Value::as_array);
        let required = required.into_iter().flatten().filter_map(Value::as_str);
        let required: BTreeSet<_> = required.map(str::to_owned).collect();
        self.parts += required.len();
        let mut members: BTreeMap<_, _> = (node.map("properties"))
            .map(|(key, id)| (key.clone(), self.domain(id, depth)))
            .collect();
        for key in &required {
            members.entry(key.clone()).or_insert(Domain::Unbounded);
        }
        let others = node.one("additionalProperties");
        if members.is_empty() && !others.is_some_and(|it| self.graph.node(it).is_false()) {
            return Domain::Unbounded;
        }
        Domain::Objects { members, required }
    }
}

fn number(node: &Node, keyword: &str) -> Option<f64> {
    node.assertions.get(keyword)?.as_f64()
}

fn multiples(node: &Node, step: f64) -> Option<Domain> {
    let bound = |keyword| number(node, keyword).map(|bound| bound / step);
    let firsts = [
        bound("minimum").map(f64::ceil),
        bound("exclusiveMinimum").map(|it| it.floor() + 1.0),
    ];
    let lasts = [
        bound("maximum").map(f64::floor),
        bound("exclusiveMaximum").map(|it| it.ceil() - 1.0),
    ];
    let first = firsts.into_iter().flatten().reduce(f64::max)?;
    let last = lasts.into_iter().flatten().reduce(f64::min)?;
    let is_exact = first.abs().max(last.abs()) * step <= MAX_INTEGER;
    is_exact.then_some(Domain::Multiples { step, first, last })
}
