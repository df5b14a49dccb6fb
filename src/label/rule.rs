//! The shape of an exchange rule, the same in TOML and in JSON.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Atom;

/// Rewrites a clause that holds a matching atom, given evidence.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rule {
    /// Rules run in the order of their ids.
    pub id: String,
    /// A pattern for the atom to rewrite. `{ var = "x" }` matches anything and binds it.
    #[schemars(with = "Value")]
    pub applies_to: Atom,
    #[serde(default)]
    pub pre_condition: Guards,
    /// Where `preCondition.confidentiality` looks: `targetClause` or `anywhere`.
    #[serde(default)]
    #[schemars(with = "String", extend("enum" = ["targetClause", "anywhere"]))]
    pub pre_conf_scope: Scope,
    #[schemars(with = "Post")]
    pub post: Effect,
}

/// Patterns that must each match some atom for the rule to fire.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Guards {
    /// Matched against the label's own atoms.
    #[schemars(with = "Vec<Value>")]
    pub confidentiality: Vec<Atom>,
    /// Matched against what the supervisor vouches for.
    #[schemars(with = "Vec<Value>")]
    pub integrity: Vec<Atom>,
    /// Matched against the atoms that the sink offers.
    #[schemars(with = "Vec<Value>")]
    pub boundary: Vec<Atom>,
}

impl Guards {
    pub fn patterns(&self) -> impl Iterator<Item = &Atom> {
        self.confidentiality
            .iter()
            .chain(&self.integrity)
            .chain(&self.boundary)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Scope {
    #[default]
    TargetClause,
    Anywhere,
}

impl TryFrom<String> for Scope {
    type Error = serde::de::value::Error;

    fn try_from(word: String) -> Result<Self, Self::Error> {
        match word.to_ascii_lowercase().as_str() {
            "targetclause" => Ok(Self::TargetClause),
            "anywhere" => Ok(Self::Anywhere),
            _ => Err(serde::de::Error::unknown_variant(
                &word,
                &["targetClause", "anywhere"],
            )),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Post")]
pub enum Effect {
    /// Adds these atoms to the clause as further alternatives.
    Add(Vec<Atom>),
    /// Removes the matched alternative, and the clause with its last one.
    Drop,
}

/// What the rule does: one of the two.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Post {
    /// Atoms to add to the clause as further alternatives.
    #[serde(default)]
    #[schemars(with = "Vec<Value>")]
    add_alternatives: Option<Vec<Atom>>,
    /// Remove the matched alternative, and the clause with its last one.
    #[serde(default)]
    drop_clause: bool,
}

impl TryFrom<Post> for Effect {
    type Error = &'static str;

    fn try_from(post: Post) -> Result<Self, Self::Error> {
        match (post.add_alternatives, post.drop_clause) {
            (Some(atoms), false) => Ok(Self::Add(atoms)),
            (None, true) => Ok(Self::Drop),
            _ => Err("`post` needs exactly one of `addAlternatives` and `dropClause = true`"),
        }
    }
}
