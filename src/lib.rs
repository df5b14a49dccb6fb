//! A sandboxed execution supervisor with flow-labelled I/O.
