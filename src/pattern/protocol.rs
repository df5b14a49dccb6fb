//! What an engine reads on stdin and writes on stdout. Every engine speaks this.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const VERSION: u32 = 1;

/// What an import specifier starts with when it names a stored pattern.
pub const STORED_PREFIX: &str = "cf:pattern:";

pub const MAX_SOURCE_BYTES: usize = 256 << 10;

/// How deeply inputs and results may nest.
pub const MAX_DEPTH: usize = 100;

/// What an engine may write besides the result.
pub const MAX_ENVELOPE_BYTES: usize = 8 << 10;

/// The longest `message` of an outcome, in characters. An agent rereads it on every later turn.
pub const MAX_MESSAGE_CHARS: usize = 400;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    pub version: u32,
    pub source: String,
    /// Where relative imports and relative `$file` paths start.
    pub directory: String,
    /// The sources of the stored patterns that may be imported, by id.
    pub patterns: BTreeMap<String, String>,
    /// The inputs, with `null` wherever a reference goes.
    pub inputs: Value,
    pub references: Vec<Reference>,
    /// Stop once the source has compiled and the inputs have been checked.
    pub check_only: bool,
    pub limits: Limits,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    /// For all the references together.
    pub input_bytes: usize,
    pub result_bytes: usize,
    pub memory_bytes: usize,
}

/// A position in the inputs that is filled from elsewhere. What fills it is never searched for
/// further references.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reference {
    /// The keys and indices that lead to the position.
    pub at: Vec<Value>,
    #[serde(flatten)]
    pub content: Content,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", content = "content", rename_all = "lowercase")]
pub enum Content {
    /// A path to read: as JSON if it ends in `.json`, else as text.
    File(String),
    Text(String),
    /// JSON, still as text.
    Json(String),
    /// Why there is no value, worded to follow the input's name.
    Unusable(String),
}

/// One line of an engine's output. The last line counts, so an engine can say beforehand what it
/// would mean if it died during the next step.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "kebab-case")]
pub enum Outcome {
    Ok { value: Value },
    CompileError { message: String },
    Error { message: String },
}

impl Outcome {
    pub fn error(message: &str) -> Self {
        let message = shorten(message, MAX_MESSAGE_CHARS);
        Self::Error { message }
    }

    pub fn compile_error(message: &str) -> Self {
        let message = shorten(message, MAX_MESSAGE_CHARS);
        Self::CompileError { message }
    }

    pub fn unreadable() -> Self {
        Self::error(&format!(
            "the result is not well-formed JSON at most {MAX_DEPTH} levels deep"
        ))
    }

    /// Reads what an engine wrote, and holds it to the limits: the pattern may have forged it.
    /// None if it wrote nothing.
    pub fn read(output: &[u8], limits: Limits) -> Option<Self> {
        let mut lines = output.rsplit(|byte| *byte == b'\n');
        let last = lines.find(|line| !line.trim_ascii().is_empty())?;
        if last.len() > limits.result_bytes + MAX_ENVELOPE_BYTES {
            return Some(limits.result_too_large());
        }
        Some(match serde_json::from_slice(last) {
            Ok(Self::Ok { value }) if depth(&value) <= MAX_DEPTH => Self::Ok { value },
            Ok(Self::CompileError { message }) => Self::compile_error(&message),
            Ok(Self::Error { message }) => Self::error(&message),
            _ => Self::unreadable(),
        })
    }
}

impl Limits {
    pub fn result_too_large(self) -> Outcome {
        Outcome::error(&format!("the result is over {} bytes", self.result_bytes))
    }
}

/// How many arrays and objects lie one within another.
pub fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// Cuts `text` to at most `limit` characters, marking the cut.
pub fn shorten(text: &str, limit: usize) -> String {
    if text.chars().nth(limit).is_none() {
        return text.to_owned();
    }
    let kept = text.chars().take(limit.saturating_sub(1));
    kept.chain(['…']).collect()
}
