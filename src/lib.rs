//! A sandboxed execution supervisor with flow-labelled I/O.

pub mod label;
pub mod pattern;
pub mod policy;
