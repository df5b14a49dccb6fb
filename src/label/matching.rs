//! Matching patterns against atoms, within a budget of work.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::atom::{Atom, MAX_DEPTH, depth};
use super::clause::any_of;
use super::exchange::Exhausted;

pub(super) type Bindings<'rule> = BTreeMap<&'rule str, Atom>;

/// The cost of keeping a result, in comparisons.
const KEEPING: usize = 32;

/// Fuel counts changes; this counts the search for them, which a few guards can make exponential.
pub(super) struct Budget(pub(super) usize);

impl Budget {
    pub(super) fn spend(&mut self, work: usize) -> Result<(), Exhausted> {
        self.0 = self.0.checked_sub(work).ok_or(Exhausted::Work)?;
        Ok(())
    }

    /// `bindings` extended so that `pattern` matches `atom`, if it can.
    pub(super) fn unify<'rule>(
        &mut self,
        pattern: &'rule Atom,
        atom: &Atom,
        bindings: &Bindings<'rule>,
    ) -> Result<Option<Bindings<'rule>>, Exhausted> {
        let mut found = Vec::new();
        self.spend(2 + (pattern.size() + atom.size()) / 32)?;
        if !fits_shape(pattern.value(), atom.value(), &mut found) {
            return Ok(None);
        }
        // Most attempts end here, before anything is copied.
        let clashes = |(name, value): &(_, &Value)| {
            bindings
                .get(name)
                .is_some_and(|bound| bound.value() != *value)
        };
        if found.iter().any(clashes) {
            return Ok(None);
        }
        let held: usize = bindings.values().map(|atom| 8 + atom.size() / 32).sum();
        self.spend(KEEPING + held + if found.is_empty() { 0 } else { atom.size() })?;
        let mut bindings = bindings.clone();
        for (name, value) in found {
            if bindings
                .entry(name)
                .or_insert_with(|| Atom::new(value))
                .value()
                != value
            {
                return Ok(None);
            }
        }
        Ok(Some(bindings))
    }

    /// `patterns` with their variables replaced, or nothing if any of them does not give an atom.
    pub(super) fn instantiate(
        &mut self,
        patterns: &[Atom],
        bindings: &Bindings<'_>,
    ) -> Result<Vec<Atom>, Exhausted> {
        let mut atoms = Vec::new();
        for pattern in patterns {
            self.spend(KEEPING + pattern.size())?;
            match self.substitute(pattern.value(), bindings)? {
                Some(value) if depth(&value) + 2 > MAX_DEPTH => return Err(Exhausted::Work),
                Some(value) if any_of(&value).is_none() => atoms.push(Atom::new(&value)),
                _ => return Ok(Vec::new()),
            }
        }
        Ok(atoms)
    }

    fn substitute(
        &mut self,
        pattern: &Value,
        bindings: &Bindings<'_>,
    ) -> Result<Option<Value>, Exhausted> {
        if pattern.get("var").is_some() {
            let bound = variable(pattern).and_then(|name| bindings.get(name));
            self.spend(bound.map_or(0, |atom| 8 * atom.size()))?;
            return Ok(bound.map(|atom| atom.value().clone()));
        }
        Ok(match pattern {
            Value::Array(items) => (items.iter())
                .map(|item| self.substitute(item, bindings))
                .collect::<Result<Option<Vec<_>>, _>>()?
                .map(Value::Array),
            Value::Object(fields) => (fields.iter())
                .map(|(key, field)| Ok(self.substitute(field, bindings)?.map(|v| (key.clone(), v))))
                .collect::<Result<Option<Map<_, _>>, _>>()?
                .map(Value::Object),
            other => Some(other.clone()),
        })
    }
}

/// The name in an object whose one key is `var`, holding a string that is not empty.
pub fn variable(value: &Value) -> Option<&str> {
    let fields = value.as_object().filter(|fields| fields.len() == 1)?;
    fields.get("var")?.as_str().filter(|name| !name.is_empty())
}

/// Whether `value` has a `var` key without being a variable. It then matches nothing.
pub fn is_malformed(value: &Value) -> bool {
    value.get("var").is_some() && variable(value).is_none()
}

/// Whether `value` has the shape of `pattern`. Collects what each variable stands against.
fn fits_shape<'p, 'v>(
    pattern: &'p Value,
    value: &'v Value,
    found: &mut Vec<(&'p str, &'v Value)>,
) -> bool {
    if is_malformed(pattern) || is_malformed(value) {
        return false;
    }
    if let Some(name) = variable(pattern) {
        found.push((name, value));
        return true;
    }
    match (pattern, value) {
        (Value::Array(patterns), Value::Array(items)) => {
            patterns.len() == items.len()
                && patterns
                    .iter()
                    .zip(items)
                    .all(|(p, item)| fits_shape(p, item, found))
        }
        (Value::Object(patterns), Value::Object(fields)) => (patterns.iter()).all(|(key, p)| {
            fields
                .get(key)
                .is_some_and(|field| fits_shape(p, field, found))
        }),
        _ => pattern == value,
    }
}
