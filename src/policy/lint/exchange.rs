//! Exchange rules that cannot fire, that always do, or that feed each other.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Lint, WarningCode};
use crate::label::{Atom, Clause, Effect, Rule, Scope, any_of, is_malformed, variable};
use crate::policy::{Sink, sealed};

impl Lint<'_> {
    pub(super) fn exchange(&mut self) {
        let rules: Vec<&Rule> = self.file.exchange.iter().map(|rule| &**rule).collect();
        let given = self.given();
        let in_use: Vec<_> = (given.iter().flat_map(Clause::alternatives))
            .chain(rules.iter().flat_map(|rule| added(rule)))
            .collect();
        let cyclic = cyclic(&rules);
        for (index, rule) in self.file.exchange.iter().enumerate() {
            let (id, span, guards) = (&rule.id, rule.span(), &rule.pre_condition);
            if let Some((why, help)) = self.obstacle(rule, &in_use) {
                let message = format!("`{id}` can never fire: {why}");
                self.warn(WarningCode::NeverFires, span.clone(), &message, help);
            } else if !guards.integrity.is_empty() {
                let what = format!(
                    "`{id}` releases sealed results, whose numbers can spell out `{}` data",
                    rule.applies_to
                );
                self.weakens(
                    span.clone(),
                    &what,
                    "use it for untrusted text, never for secrets",
                );
            }
            if rule.pre_conf_scope == Scope::Anywhere && !guards.confidentiality.is_empty() {
                let what =
                    format!("a command can satisfy `{id}` by reading more, whenever it chooses");
                self.weakens(
                    span.clone(),
                    &what,
                    "remove `preConfScope`, or guard on a boundary",
                );
            }
            if guards.patterns().next().is_none() {
                let message = format!(
                    "`{id}` has no guard, so it rewrites `{}` at every sink",
                    rule.applies_to
                );
                let help =
                    "add a `preCondition`, or list the atom in the ceilings that should admit it";
                self.warn(WarningCode::UnguardedExchange, span.clone(), &message, help);
            }
            if cyclic.contains(&index) {
                let message =
                    format!("`{id}` is part of a cycle: what it adds can lead back to it");
                let help = "a label that needs more than 64 steps is withheld, so break the cycle";
                self.warn(WarningCode::ExchangeCycle, span, &message, help);
            }
        }
    }

    /// Why `rule` can never change a label, and the fix.
    fn obstacle(&self, rule: &Rule, in_use: &[&Atom]) -> Option<(String, &'static str)> {
        let guards = &rule.pre_condition;
        let matched = || guards.patterns().chain([&rule.applies_to]).flat_map(parts);
        let made = || added(rule).iter().flat_map(parts);
        if let Some(part) = matched().chain(made()).find(|part| is_malformed(part)) {
            return Some((
                format!("`{part}` is not a variable"),
                "write `{ var = \"name\" }`, with no other key",
            ));
        }
        let bound: BTreeSet<_> = matched().filter_map(variable).collect();
        if let Some(name) = made()
            .filter_map(variable)
            .find(|name| !bound.contains(name))
        {
            return Some((
                format!("nothing binds `{name}`"),
                "use it in `appliesTo` or in a guard",
            ));
        }
        if matches!(&rule.post, Effect::Add(atoms) if atoms.is_empty() || atoms.iter().any(|atom| any_of(atom.value()).is_some()))
        {
            return Some((
                "it adds an `anyOf`, or nothing".to_owned(),
                "list each alternative in `addAlternatives`",
            ));
        }
        let sealed = Atom::new(&sealed());
        if let Some(guard) = guards
            .integrity
            .iter()
            .find(|guard| !may_match(guard, &sealed))
        {
            return Some((
                format!("flowlock never vouches for `{guard}`"),
                "the only integrity atom is `InjectionSafe`, named by its full type",
            ));
        }
        let mut boundaries = (Sink::ALL
            .iter()
            .map(|&sink| &self.policy.sinks.get(sink).boundary))
        .chain(self.policy.network.iter().map(|sink| &sink.boundary));
        let offers = |atoms: &Vec<Atom>| {
            guards
                .boundary
                .iter()
                .all(|guard| atoms.iter().any(|atom| may_match(guard, atom)))
        };
        if !boundaries.any(offers) {
            return Some((
                "no sink offers its `boundary` guards".to_owned(),
                "add the atoms to a sink's `boundary`",
            ));
        }
        let mut needed = guards.confidentiality.iter().chain([&rule.applies_to]);
        let absent = needed.find(|pattern| !in_use.iter().any(|atom| may_match(pattern, atom)))?;
        Some((
            format!("no rule gives `{absent}`, unless a request brings it"),
            "check its spelling against the sources",
        ))
    }
}

fn added(rule: &Rule) -> &[Atom] {
    match &rule.post {
        Effect::Add(atoms) => atoms,
        Effect::Drop => &[],
    }
}

/// An atom and every value inside it.
fn parts(atom: &Atom) -> impl Iterator<Item = &Value> {
    let mut pending = vec![atom.value()];
    std::iter::from_fn(move || {
        let value = pending.pop()?;
        pending.extend(value.as_array().into_iter().flatten());
        pending.extend(
            value
                .as_object()
                .into_iter()
                .flat_map(|fields| fields.values()),
        );
        Some(value)
    })
}

/// Whether `pattern` matches `template` for some values of the variables in both.
fn may_match(pattern: &Atom, template: &Atom) -> bool {
    overlaps(pattern.value(), template.value())
}

fn overlaps(pattern: &Value, template: &Value) -> bool {
    match (pattern, template) {
        _ if variable(pattern).is_some() || variable(template).is_some() => true,
        (Value::Array(own), Value::Array(other)) => {
            own.len() == other.len() && own.iter().zip(other).all(|(a, b)| overlaps(a, b))
        }
        (Value::Object(own), Value::Object(other)) => own
            .iter()
            .all(|(key, a)| other.get(key).is_some_and(|b| overlaps(a, b))),
        _ => pattern == template,
    }
}

/// The positions of the rules that lie on a cycle, or between two.
fn cyclic(rules: &[&Rule]) -> BTreeSet<usize> {
    let mut edges = Vec::new();
    for (from, rule) in rules.iter().enumerate() {
        for (to, next) in rules.iter().enumerate() {
            if added(rule)
                .iter()
                .any(|atom| may_match(&next.applies_to, atom))
            {
                edges.push((from, to));
            }
        }
    }
    // Peel off the rules that nothing feeds, or that feed nothing, until none is left to peel.
    loop {
        let (feeding, fed): (BTreeSet<_>, BTreeSet<_>) = edges.iter().copied().unzip();
        let before = edges.len();
        edges.retain(|(from, to)| fed.contains(from) && feeding.contains(to));
        if edges.len() == before {
            return feeding;
        }
    }
}
