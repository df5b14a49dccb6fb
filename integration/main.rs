//! Black-box tests: each runs the real binary, in real containers.

mod container;
mod support;
