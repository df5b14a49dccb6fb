//! Clauses: an OR of atoms.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};

use super::atom::{Atom, UNREADABLE};

/// A set of alternatives, any one of which admits a reader. With none, it admits nobody.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Clause(pub(super) BTreeSet<Atom>);

impl Clause {
    pub fn new(value: &Value) -> Self {
        let alternatives = any_of(value).unwrap_or(std::slice::from_ref(value));
        Self(alternatives.iter().map(Atom::new).collect())
    }

    pub fn alternatives(&self) -> impl Iterator<Item = &Atom> {
        self.0.iter()
    }

    pub fn to_value(&self) -> Value {
        match self.only() {
            // Nothing is flattened: unwrapping an inner `anyOf` would turn an atom into an OR.
            Some(atom) if any_of(atom.value()).is_none() => atom.value().clone(),
            _ => json!({ "anyOf": self.0 }),
        }
    }

    pub fn is_unreadable(&self) -> bool {
        self.alternatives().any(|atom| atom.value() == UNREADABLE)
    }

    pub(super) fn only(&self) -> Option<&Atom> {
        self.0.first().filter(|_| self.0.len() == 1)
    }
}

/// The alternatives of an object whose one key is `anyOf`, holding an array.
pub fn any_of(value: &Value) -> Option<&[Value]> {
    let fields = value.as_object().filter(|fields| fields.len() == 1)?;
    Some(fields.get("anyOf")?.as_array()?)
}

impl From<Atom> for Clause {
    fn from(atom: Atom) -> Self {
        Self(BTreeSet::from([atom]))
    }
}

impl fmt::Display for Clause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let alternatives: Vec<_> = self.alternatives().map(Atom::to_string).collect();
        match alternatives.as_slice() {
            [] => f.write_str("(nobody)"),
            [atom] => f.write_str(atom),
            _ => write!(f, "({})", alternatives.join(" or ")),
        }
    }
}

impl Serialize for Clause {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_value().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Clause {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Atom::deserialize(deserializer).map(|whole| Self::new(whole.value()))
    }
}
