//! What of a pattern's result may leave.

mod cost;
mod domain;
mod graph;
mod outcome;
mod ruling;
mod schema;
mod seal;
#[cfg(test)]
mod tests;

pub use outcome::{MAX_DEPTH, MAX_ENVELOPE_BYTES, MAX_MESSAGE_CHARS, Outcome, depth, shorten};
pub use ruling::{Case, PatternResponse, PatternStatus, Ruling};
pub use schema::Schema;
