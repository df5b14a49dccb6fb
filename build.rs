//! Records the commit that is being built, for the audit log.

use std::process::Command;

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").args(arguments).output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    output.status.success().then(|| text.trim().to_owned())
}

/// A packaged crate has no repository, but Cargo notes the commit in it.
fn packaged_commit() -> Option<String> {
    let info = std::fs::read_to_string(".cargo_vcs_info.json").ok()?;
    Some(info.split_once("\"sha1\"")?.1.split('"').nth(1)?.to_owned())
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // Cargo would rebuild every time if told to watch a file that does not exist.
    let log = git(&["rev-parse", "--git-path", "logs/HEAD"]);
    if let Some(log) = log.filter(|log| std::path::Path::new(log).exists()) {
        println!("cargo::rerun-if-changed={log}");
    }
    let commit = packaged_commit().or_else(|| git(&["rev-parse", "HEAD"]));
    let commit = commit.as_deref().and_then(|commit| commit.get(..12));
    println!(
        "cargo::rustc-env=FLOWLOCK_COMMIT={}",
        commit.unwrap_or("unknown")
    );
}
