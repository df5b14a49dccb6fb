mod fuzzing;
mod judging;
mod linting;
mod matching;
mod reading;

use std::path::Path;

use super::{Policy, PolicyError};

/// Parses `body` as the lines after `version = 1`.
fn parse(body: &str) -> Result<Policy, PolicyError> {
    Policy::parse(
        &format!("version = 1\n{body}"),
        "p.toml",
        Some(Path::new("/home/u")),
    )
}

/// A source on one line, which must come before any table.
fn source(paths: &str) -> String {
    format!("source = [{{ id = 's', paths = [{paths}], confidentiality = ['secret'] }}]\n")
}
