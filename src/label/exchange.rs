//! Applying exchange rules to a label until nothing changes.

use std::collections::BTreeSet;
use std::fmt;

use super::matching::{Bindings, Budget};
use super::{Atom, Clause, Effect, Rule, Scope};

/// How many changes one evaluation may make.
pub const FUEL: usize = 64;
/// How much matching it may do, in units of about one small comparison.
const WORK: usize = 4_000_000;

/// Exchange rules in the order in which they run.
#[derive(Clone, Debug, Default)]
pub struct Rules(Vec<Rule>);

/// What guards may match, apart from the label itself.
#[derive(Clone, Copy, Debug, Default)]
pub struct Evidence<'a> {
    pub integrity: &'a [Atom],
    pub boundary: &'a [Atom],
}

/// The clauses after exchange, in their first order, and how they came about.
#[derive(Clone, Debug)]
pub struct Rewrite {
    pub clauses: Vec<Clause>,
    pub steps: Vec<Step>,
}

/// One application of a rule that changed the label.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub rule: String,
    pub matched: Atom,
    pub change: Change,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Added(Vec<Atom>),
    Dropped,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            rule,
            matched,
            change,
        } = self;
        match change {
            Change::Dropped => write!(f, "{rule} drops {matched}"),
            Change::Added(atoms) => {
                let atoms: Vec<_> = atoms.iter().map(Atom::to_string).collect();
                write!(f, "{rule} adds {} beside {matched}", atoms.join(" and "))
            }
        }
    }
}

/// The rules did not settle, so the label stands as it was and fits nowhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Exhausted {
    #[error("the exchange rules need more than {FUEL} steps")]
    Fuel,
    #[error("the exchange rules need too much matching, or build atoms that are too large")]
    Work,
}

struct Match<'rule> {
    clause: usize,
    atom: Atom,
    bindings: Bindings<'rule>,
}

impl Rules {
    pub fn new(mut rules: Vec<Rule>) -> Self {
        rules.sort_by(|a, b| a.id.cmp(&b.id));
        Self(rules)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Rule> {
        self.0.iter()
    }

    pub fn apply(
        &self,
        clauses: Vec<Clause>,
        evidence: Evidence<'_>,
    ) -> Result<Rewrite, Exhausted> {
        let mut budget = Budget(WORK);
        let mut rewrite = Rewrite {
            clauses,
            steps: Vec::new(),
        };
        loop {
            let before = rewrite.steps.len();
            for rule in &self.0 {
                let matches = find(rule, &rewrite.clauses, evidence, &mut budget)?;
                rewrite.apply(rule, matches, &mut budget)?;
            }
            if rewrite.steps.len() == before {
                return Ok(rewrite);
            }
        }
    }
}

impl Rewrite {
    fn apply(
        &mut self,
        rule: &Rule,
        matches: Vec<Match<'_>>,
        budget: &mut Budget,
    ) -> Result<(), Exhausted> {
        let mut emptied = BTreeSet::new();
        for found in matches {
            let Some(Clause(alternatives)) = self.clauses.get_mut(found.clause) else {
                continue;
            };
            let change = match &rule.post {
                Effect::Drop => alternatives.remove(&found.atom).then_some(Change::Dropped),
                Effect::Add(patterns) => {
                    let mut atoms = budget.instantiate(patterns, &found.bindings)?;
                    atoms.retain(|atom| alternatives.insert(atom.clone()));
                    (!atoms.is_empty()).then_some(Change::Added(atoms))
                }
            };
            let Some(change) = change else { continue };
            if self.steps.len() == FUEL {
                return Err(Exhausted::Fuel);
            }
            if alternatives.is_empty() {
                emptied.insert(found.clause);
            }
            self.steps.push(Step {
                rule: rule.id.clone(),
                matched: found.atom,
                change,
            });
        }
        // Clauses go only now, so that the positions in `matches` stay true.
        for position in emptied.into_iter().rev() {
            self.clauses.remove(position);
        }
        Ok(())
    }
}

fn find<'rule>(
    rule: &'rule Rule,
    clauses: &[Clause],
    evidence: Evidence<'_>,
    budget: &mut Budget,
) -> Result<Vec<Match<'rule>>, Exhausted> {
    let guards = &rule.pre_condition;
    let mut matches = Vec::new();
    for (position, clause) in clauses.iter().enumerate() {
        budget.spend(1)?;
        let scope = match rule.pre_conf_scope {
            Scope::TargetClause => std::slice::from_ref(clause),
            Scope::Anywhere => clauses,
        };
        for atom in clause.alternatives() {
            let Some(bindings) = budget.unify(&rule.applies_to, atom, &Bindings::new())? else {
                continue;
            };
            let mut ways = BTreeSet::from([bindings]);
            let own = scope.iter().flat_map(|clause| &clause.0);
            ways = narrow(ways, &guards.integrity, evidence.integrity.iter(), budget)?;
            ways = narrow(ways, &guards.boundary, evidence.boundary.iter(), budget)?;
            ways = narrow(ways, &guards.confidentiality, own, budget)?;
            matches.extend(ways.into_iter().map(|bindings| Match {
                clause: position,
                atom: atom.clone(),
                bindings,
            }));
        }
    }
    Ok(matches)
}

/// Every distinct way to extend `ways` so that each guard matches some atom of `pool`.
fn narrow<'rule, 'pool>(
    mut ways: BTreeSet<Bindings<'rule>>,
    guards: &'rule [Atom],
    pool: impl Iterator<Item = &'pool Atom> + Clone,
    budget: &mut Budget,
) -> Result<BTreeSet<Bindings<'rule>>, Exhausted> {
    for guard in guards {
        budget.spend(1)?;
        for bindings in std::mem::take(&mut ways) {
            for atom in pool.clone() {
                ways.extend(budget.unify(guard, atom, &bindings)?);
            }
        }
    }
    Ok(ways)
}
