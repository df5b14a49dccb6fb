//! Drives `flowlock-oci` as cf-harness's direct driver does.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};

use serde_json::{Value, json};

use super::{Project, text, wait_until};

const OCI_BINARY: &str = env!("CARGO_BIN_EXE_flowlock-oci");

pub struct Harness {
    pub project: Project,
    /// The bundle's `config.json`, less its `args`.
    pub spec: Value,
    pub flags: Vec<String>,
    /// What `run` is started under. Other commands are not.
    pub wrapper: Vec<&'static str>,
}

pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// `Null` if none was written.
    pub result: Value,
}

impl Harness {
    /// The image is nearly empty, and borrows the host's programs.
    pub fn new(project: Project) -> Self {
        let mut mounts = vec![
            json!({"destination": "/proc", "type": "proc", "source": "proc"}),
            json!({"destination": "/dev", "type": "tmpfs", "source": "tmpfs"}),
            json!({"destination": "/sys", "type": "sysfs", "source": "sysfs", "options": ["ro"]}),
            json!({"destination": "/tmp", "type": "tmpfs", "source": "tmpfs"}),
            bind(project.workspace.clone(), "/workspace", "rw"),
        ];
        let root = project.path("rootfs");
        fs::create_dir(&root).unwrap();
        fs::write(root.join("in-the-image"), "image\n").unwrap();
        for name in ["/usr", "/bin", "/lib", "/lib64"].map(PathBuf::from) {
            match name.read_link() {
                Ok(target) => {
                    std::os::unix::fs::symlink(target, root.join(name.file_name().unwrap()))
                        .unwrap()
                }
                Err(_) if name.exists() => {
                    mounts.push(bind(name.clone(), name.to_str().unwrap(), "ro"))
                }
                Err(_) => {}
            }
        }
        let namespaces =
            ["pid", "network", "ipc", "uts", "mount"].map(|kind| json!({"type": kind}));
        let spec = json!({
            "ociVersion": "1.1.0",
            "process": {"user": {"uid": 0, "gid": 0}, "env": ["PATH=/usr/bin:/bin"], "cwd": "/workspace"},
            "root": {"path": root, "readonly": false},
            "hostname": "cf-harness",
            "mounts": mounts,
            "linux": {"namespaces": namespaces},
        });
        let flags = ["--network=none", "--cfc"].map(String::from).into();
        Self {
            project,
            spec,
            flags,
            wrapper: Vec::new(),
        }
    }

    pub fn with_policy(mut self, text: &str) -> Self {
        let file = self.project.path("harness-policy");
        fs::write(&file, text).unwrap();
        self.flags
            .extend(["--cfc-policy".into(), file.display().to_string()]);
        self
    }

    /// With descriptors 3 and 4 open on the context and result files.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut shell = Command::new("sh");
        shell.args(["-c", r#": >> context; exec 3<context 4>result "$@""#, "sh"]);
        if arguments[0] == "run" {
            shell.args(&self.wrapper);
        }
        shell.args([
            OCI_BINARY,
            "--root",
            "runsc",
            "--ignore-cgroups",
            "--overlay2=root:memory",
            "--rootless",
        ]);
        shell.args(&self.flags).args(arguments).stdin(Stdio::null());
        shell
            .current_dir(self.project.path(""))
            .env("FLOWLOCK_STATE", &self.project.state);
        shell
    }

    pub fn write_bundle(&self, script: &str) {
        let mut spec = self.spec.clone();
        spec["process"]["args"] = json!(["/bin/sh", "-c", script]);
        fs::write(self.project.path("config.json"), spec.to_string()).unwrap();
    }

    pub fn run(&self, script: &str, context: &Value) -> Outcome {
        self.write_bundle(script);
        self.call("run", context, &["--bundle", ".", "c-1"])
    }

    pub fn exec(&self, script: &str, context: &Value) -> Outcome {
        self.call(
            "exec",
            context,
            &[
                "--cwd",
                "/workspace",
                "--env",
                "K=v",
                "s-1",
                "/bin/sh",
                "-c",
                script,
            ],
        )
    }

    /// A `Null` context is not sent.
    pub fn call(&self, verb: &str, context: &Value, rest: &[&str]) -> Outcome {
        fs::write(self.project.path("context"), context.to_string()).unwrap();
        let mut command = self.command(&[verb, "--cfc-result-fd", "4"]);
        if !context.is_null() {
            command.args(["--cfc-invocation-context-fd", "3"]);
        }
        let Output {
            status,
            stdout,
            stderr,
        } = command.args(rest).output().unwrap();
        let result = fs::read(self.project.path("result")).unwrap();
        Outcome {
            code: status.code(),
            stdout: text(&stdout),
            stderr: text(&stderr),
            result: serde_json::from_slice(&result).unwrap_or_default(),
        }
    }

    /// Starts `s-1`, with its stdin and stdout held.
    pub fn keep_running(&self, script: &str) -> Child {
        self.write_bundle(script);
        let mut run = self.command(&["run", "--bundle", ".", "s-1"]);
        let child = run
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        wait_until("the container runs", || {
            self.state().contains(r#""status": "running""#)
        });
        child
    }

    pub fn state(&self) -> String {
        text(&self.command(&["state", "s-1"]).output().unwrap().stdout)
    }
}

impl Outcome {
    /// The atoms for which the harness would withhold the output.
    #[track_caller]
    pub fn taint(&self) -> Value {
        let taint = &self.result["cfcTaint"];
        assert!(taint.is_object(), "there is no result: {}", self.stderr);
        let is_public = taint["xattrJSON"] == json!({});
        assert_eq!(is_public, taint["string"] == "{conf: ⊤, integ: ∅}");
        if is_public {
            json!([])
        } else {
            taint["xattrJSON"]["confidentiality"].clone()
        }
    }

    #[track_caller]
    pub fn assert_refused(&self, mentions: &str) {
        assert_eq!(
            (self.code, &*self.stdout, &self.result),
            (Some(125), "", &Value::Null)
        );
        assert!(self.stderr.contains(mentions), "{}", self.stderr);
    }
}

pub fn bind(source: PathBuf, destination: &str, mode: &str) -> Value {
    json!({"destination": destination, "type": "bind", "source": source, "options": ["rbind", mode]})
}

pub fn context(mode: &str, atoms: Value) -> Value {
    let entry =
        json!({"path": ["command"], "label": {"confidentiality": atoms, "integrity": ["x"]}});
    json!({
        "type": "cf-harness.cfc-invocation-context", "version": 1, "runId": "run", "sequence": 1,
        "toolId": "bash", "cfcEnforcementMode": mode, "cwd": "/workspace",
        "cfcInputLabels": {"version": 1, "entries": [entry]},
    })
}
