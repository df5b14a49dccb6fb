//! A sandboxed execution supervisor with flow-labelled I/O.
//!
//! Imports point down this list only:
//!
//! - front doors, which translate and do not decide: `cli`, `console`, `http`, `mcp`, `oci`
//! - sequences: `doctor` and `operator` for what an operator does, over `supervisor` for one call
//! - mechanisms, which report facts: `view`, `sandbox`, `runtime`, `pattern`, `egress`, `store`
//! - meaning, with no I/O, clock or panic: `label`, `mark`, `policy`, `gate`, `diagnostic`
//! - the kernel, and the only `unsafe`: `sys`

pub mod cli;
mod console;
pub mod diagnostic;
mod doctor;
mod egress;
#[cfg(test)]
mod fuzz;
pub mod gate;
mod http;
pub mod label;
mod mark;
mod mcp;
pub mod oci;
mod operator;
pub mod pattern;
pub mod policy;
mod runtime;
mod sandbox;
pub mod store;
mod supervisor;
mod sys;
mod view;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// One call's panic must not stop every later call.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
