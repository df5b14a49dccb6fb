//! The OCI bundle with which an external runtime runs one command over flowlock's views.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{Manifest, Program};

/// A shell is process 1, as that ignores signals which the command should not. It also enters the
/// directory: a runtime would create one that is missing.
const LAUNCH: &str = r#"cd "$1" || exit 126; shift; "$@"; exit"#;

pub struct Bundle<'a> {
    /// The root file system is in `root`, beneath this.
    pub directory: &'a Path,
    pub id: &'a str,
    pub argv: &'a [OsString],
    pub cwd: &'a Path,
    pub env: &'a [(String, String)],
    pub mounts: Vec<Directory>,
    /// An OCI `linux.seccomp` object.
    pub seccomp: Value,
    pub masked: Vec<PathBuf>,
}

/// A mount that is already in place in the root. gVisor treats only those that are listed as shared.
pub struct Directory {
    pub guest: PathBuf,
    pub read_only: bool,
}

impl Bundle<'_> {
    pub fn config(&self) -> String {
        let bind = |Directory { guest, read_only }: &Directory| {
            json!({
                "type": "bind",
                "source": format!("{}/root{}", self.directory.display(), guest.display()),
                "destination": guest,
                "options": ["rbind", "nosuid", "nodev", if *read_only { "ro" } else { "rw" }],
            })
        };
        let special = |kind: &str, destination: &str, options: &[&str]| json!({"type": kind, "source": kind, "destination": destination, "options": options});
        let mut mounts = vec![
            special("proc", "/proc", &["ro", "nosuid", "nodev", "noexec"]),
            special("tmpfs", "/dev", &["nosuid", "mode=755", "size=64k"]),
            special(
                "devpts",
                "/dev/pts",
                &["nosuid", "noexec", "newinstance", "ptmxmode=0666"],
            ),
            special(
                "tmpfs",
                "/dev/shm",
                &["nosuid", "nodev", "mode=1777", "size=64m"],
            ),
        ];
        mounts.extend(self.mounts.iter().map(bind));
        let launch = ["/bin/sh", "-c", LAUNCH, "flowlock"].map(OsString::from);
        let words = launch
            .iter()
            .map(AsRef::as_ref)
            .chain([self.cwd.as_os_str()]);
        let words = words.chain(self.argv.iter().map(AsRef::as_ref));
        let env = self
            .env
            .iter()
            .map(|(name, value)| format!("{name}={value}"));
        json!({
            "ociVersion": "1.0.2",
            // It is read-only already. gVisor's remount drops `nosuid`, which only root may.
            "root": {"path": "root", "readonly": false},
            "mounts": mounts,
            "process": {
                "user": {"uid": 0, "gid": 0},
                "args": words.map(|word| word.to_string_lossy()).collect::<Vec<_>>(),
                "env": env.collect::<Vec<_>>(),
                "cwd": "/",
                "capabilities": {},
                "noNewPrivileges": true,
            },
            "linux": {
                // No network namespace: the runtime is already in an empty one.
                "namespaces": [{"type": "pid"}, {"type": "mount"}, {"type": "ipc"}],
                "maskedPaths": self.masked,
                "seccomp": self.seccomp,
            },
        })
        .to_string()
    }

    pub fn command_line(&self, manifest: &Manifest, program: &Program) -> Vec<OsString> {
        let directory = self.directory.display().to_string();
        let fill = |word: &String| {
            let word = word
                .replace("{pidFile}", "{bundle}/pid")
                .replace("{id}", self.id);
            OsString::from(word.replace("{bundle}", &directory))
        };
        let arguments = manifest.arguments.iter().map(fill);
        [program.0.clone().into()]
            .into_iter()
            .chain(arguments)
            .collect()
    }
}
