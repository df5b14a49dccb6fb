//! Patterns: small programs that compute over data which their author may not see.

pub mod engine;
pub mod manifest;
pub mod protocol;
