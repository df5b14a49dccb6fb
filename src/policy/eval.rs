//! The bare calculus, for comparing with other implementations: exchange, then a ceiling.

use serde::{Deserialize, Serialize};

use crate::label::{Atom, Ceiling, Clause, Evidence, Rule, Rules};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with a `label`")]
pub struct Query {
    label: Written,
    #[serde(default)]
    rules: Vec<Rule>,
    #[serde(default)]
    boundary: Vec<Atom>,
    /// Admits everything if absent.
    ceiling: Option<Vec<Clause>>,
}

/// Unlike a `Label`, it keeps its integrity, and its clauses' order and repeats.
#[derive(Debug, Default, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "an object with `confidentiality`"
)]
struct Written {
    confidentiality: Vec<Clause>,
    integrity: Vec<Atom>,
}

#[derive(Debug, Serialize)]
pub struct Answer {
    pub confidentiality: Vec<Clause>,
    pub exhausted: bool,
    pub fits: bool,
}

impl Query {
    pub fn answer(self) -> Answer {
        let Written {
            confidentiality,
            integrity,
        } = self.label;
        let evidence = Evidence {
            integrity: &integrity,
            boundary: &self.boundary,
        };
        let Ok(rewrite) = Rules::new(self.rules).apply(confidentiality.clone(), evidence) else {
            return Answer {
                confidentiality,
                exhausted: true,
                fits: false,
            };
        };
        let ceiling = match self.ceiling {
            Some(clauses) => Ceiling::new(&clauses.into_iter().collect(), &[]),
            None => Ceiling::any(),
        };
        let fits = rewrite.clauses.iter().all(|clause| ceiling.admits(clause));
        Answer {
            confidentiality: rewrite.clauses,
            exhausted: false,
            fits,
        }
    }
}
