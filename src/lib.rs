//! A sandboxed execution supervisor with flow-labelled I/O.

pub mod label;
pub mod policy;
