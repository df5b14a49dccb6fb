//! The operator's commands: `audit`, `held`, `label` and `console`.

mod chain;
mod console;
mod explain;
mod flows;
mod held;
mod label;
mod list;
mod retention;
mod secrecy;
mod stats;

use crate::support::Project;

const SECRET: &str = "hunter2hunter2";

/// A workspace with a `.env`, under the default policy.
fn with_secret() -> Project {
    Project::new().after(&format!("echo {SECRET} > .env; echo one > notes"))
}

/// The same, with the default sources and `policy`.
fn under(policy: &str) -> Project {
    with_secret().with_policy(&format!("defaultSources = true\n{policy}"))
}

const LANDS: &str = "[sinks.workspace]\nceiling = \"any\"\n";
const OBSERVES: &str = "mode = \"observe\"\n";
/// Files under `wiki/` are labelled, and the caller may see them.
const WIKI: &str = r#"
[[source]]
id = "wiki"
paths = ["/workspace/wiki/**"]
confidentiality = ["internal"]
[sinks.model]
ceiling = ["internal"]
"#;
