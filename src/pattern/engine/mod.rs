//! The embedded engine for Common Fabric's pattern language. It runs inside the sandbox, because
//! both the parser and the interpreter take hostile input.
//!
//! A pattern is evaluated eagerly: `computed` and `lift` return plain values, so ordinary
//! JavaScript works on them. `prelude/` holds the half that runs in the interpreter.

mod compile;
mod declared;
mod derived;
mod evaluate;
mod inputs;
mod library;
mod nesting;
mod problem;
mod program;
mod rewrite;
#[cfg(test)]
mod tests;
mod types;
mod web;

use std::io::{self, Read, Write};

use super::protocol::{Job, Outcome, VERSION};
use program::Program;

/// Reads one job on stdin and writes its outcome on stdout. Returns the exit code.
pub fn main() -> i32 {
    match serve(io::stdin().lock(), io::stdout().lock()) {
        Ok(()) => 0,
        Err(_) => 1,
    }
}

fn serve(mut input: impl Read, mut output: impl Write) -> io::Result<()> {
    let mut report = |outcome: Outcome| {
        let mut line = serde_json::to_vec(&outcome)?;
        line.push(b'\n');
        output.write_all(&line)?;
        output.flush()
    };
    let mut request = Vec::new();
    input.read_to_end(&mut request)?;
    let job: Job = serde_json::from_slice(&request)?;
    if job.version != VERSION {
        let version = job.version;
        return report(Outcome::error(&format!("unknown job version `{version}`")));
    }

    // The parser recurses without a limit, so extreme nesting overflows the stack.
    report(Outcome::compile_error(&nesting::message()))?;
    let program = match Program::compile(&job) {
        Ok(program) => program,
        Err(message) => return report(Outcome::compile_error(&message)),
    };
    report(Outcome::error("the engine stopped without a result"))?;
    report(evaluate::run(program, job))
}
