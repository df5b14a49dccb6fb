//! Ceilings: which clauses a reader may be shown.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::json;

use super::atom::TYPE_PREFIX;
use super::{Atom, Clause, Label, printable};

/// What a sink admits. The default admits only the public label.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ceiling {
    any: bool,
    /// Clauses of one atom, which a lookup decides.
    atoms: BTreeSet<Atom>,
    /// ORs and expiries, which must each be tried.
    compound: Vec<Clause>,
    types: BTreeSet<String>,
}

impl Ceiling {
    /// Admits every label, even the unreadable one.
    pub fn any() -> Self {
        Self {
            any: true,
            ..Self::default()
        }
    }

    /// Admits what `clauses` entail, and any atom whose `type` is one of `types`.
    pub fn new(clauses: &Label, types: &[String]) -> Self {
        let mut ceiling = Self {
            types: types.iter().cloned().collect(),
            ..Self::default()
        };
        for clause in clauses.iter().filter(|clause| !clause.0.is_empty()) {
            match clause.only().filter(|atom| atom.expiry().is_none()) {
                Some(atom) => _ = ceiling.atoms.insert(atom.clone()),
                None => ceiling.compound.push(clause.clone()),
            }
        }
        ceiling
    }

    pub fn is_any(&self) -> bool {
        self.any
    }

    pub fn admits(&self, clause: &Clause) -> bool {
        let named = |atom: &Atom| self.atoms.contains(atom) || self.admits_type_of(atom);
        let entailed = |own: &Clause| own.alternatives().all(|atom| entails(atom, clause));
        self.any
            || !clause.is_unreadable()
                && (clause.alternatives().any(named) || self.compound.iter().any(entailed))
    }

    fn admits_type_of(&self, atom: &Atom) -> bool {
        atom.kind().is_some_and(|name| self.types.contains(name))
    }

    /// One admitted clause for each entry, by which two ceilings can be compared.
    pub fn examples(&self) -> impl Iterator<Item = Clause> {
        (self.atoms.iter().map(|atom| Clause::from(atom.clone())))
            .chain(self.compound.iter().cloned())
            .chain(
                self.types
                    .iter()
                    .map(|name| Clause::new(&json!({ "type": name }))),
            )
    }

    /// The clauses of `label` that are not admitted: public if it fits.
    pub fn excess(&self, label: &Label) -> Label {
        label
            .iter()
            .filter(|clause| !self.admits(clause))
            .cloned()
            .collect()
    }
}

fn entails(atom: &Atom, clause: &Clause) -> bool {
    match atom.expiry() {
        Some(own) => clause
            .alternatives()
            .filter_map(Atom::expiry)
            .any(|other| own <= other),
        None => clause.0.contains(atom),
    }
}

impl fmt::Display for Ceiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = (self.atoms.iter().map(Atom::to_string))
            .chain(self.compound.iter().map(Clause::to_string))
            .chain(
                self.types
                    .iter()
                    .map(|name| format!("type {}", printable(name).replace(TYPE_PREFIX, "…/"))),
            )
            .collect();
        match parts.as_slice() {
            _ if self.any => f.write_str("any"),
            [] => f.write_str("public only"),
            _ => f.write_str(&parts.join(", ")),
        }
    }
}
