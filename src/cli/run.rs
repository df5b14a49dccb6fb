//! `flowlock run`: one call, made to feel like the command itself.

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::Args;
use nix::sys::signal::{SigSet, Signal};
use serde_json::json;

use super::options::SiteOptions;
use crate::diagnostic::{Code, Diagnostic};
use crate::gate::{Released, Response, Stream};
use crate::label::{Label, printable};
use crate::policy::AboveCeiling;
use crate::supervisor::{BashRequest, Caller, Input, Remote, internal};

pub const WITHHELD: u8 = 123;
pub const REFUSED: u8 = 125;

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    site: SiteOptions,
    /// Print the response as JSON, as the daemon would
    #[arg(long)]
    json: bool,
    /// What to do about data that the caller may not see: track, refuse or mask
    #[arg(long, value_name = "HOW")]
    above_ceiling: Option<AboveCeiling>,
    /// One id for all the calls whose output one model sees
    #[arg(long, value_name = "ID")]
    conversation: Option<String>,
    /// An atom of the request's own label
    #[arg(long = "label", value_name = "ATOM")]
    labels: Vec<String>,
    /// The directory to start in, as the command sees it
    #[arg(long, value_name = "DIR")]
    cwd: Option<String>,
    /// A variable for the command; its environment is otherwise clean
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    env: Vec<(String, String)>,
    /// The time limit [default: the policy's `limits.timeoutMs`]
    #[arg(long, value_name = "MS")]
    timeout_ms: Option<u64>,
    /// Feed the command a withheld stream
    #[arg(long, value_name = "HANDLE")]
    stdin_handle: Option<String>,
    /// Work on top of held files
    #[arg(long, value_name = "HANDLE")]
    with: Vec<String>,
    /// The runtime to use
    #[arg(long, value_name = "NAME")]
    runtime: Option<String>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    argv: Vec<OsString>,
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

impl Run {
    pub fn run(self) -> ExitCode {
        // Before any other thread starts, so that all of them leave these signals to one.
        let remote = forward_signals();
        let supervisor = match self.site.start(false) {
            Ok(supervisor) => supervisor,
            Err(report) if !self.json && !report.is::<Diagnostic>() => {
                eprintln!("{report:?}");
                return REFUSED.into();
            }
            Err(report) => return self.refuse(&[super::policy_file::as_diagnostic(report)]),
        };
        let answer = remote
            .map_err(|error| vec![internal(error)])
            .and_then(|remote| {
                let caller = Caller {
                    remote: Some(remote),
                    listener: (!self.json).then(|| Box::new(print_released) as _),
                    stdin: Some(Box::new(io::stdin())),
                    ..Caller::default()
                };
                supervisor.exec(self.argv.clone(), self.request(), caller)
            });
        match answer {
            Ok(response) => self.conclude(&response),
            Err(refusal) => self.refuse(&refusal),
        }
    }

    fn request(&self) -> BashRequest {
        let words: Vec<_> = self
            .argv
            .iter()
            .map(|word| shell_word(&word.to_string_lossy()))
            .collect();
        BashRequest {
            command: words.join(" "),
            cwd: self.cwd.clone(),
            env: self.env.iter().cloned().collect(),
            timeout_ms: self.timeout_ms,
            stdin: self
                .stdin_handle
                .clone()
                .map(|handle| Input::Handle { handle }),
            with: self.with.clone(),
            conversation: self.conversation.clone(),
            labels: Label::from_clauses(self.labels.iter().map(|atom| json!(atom)).collect()),
            above_ceiling: self.above_ceiling,
            runtime: self.runtime.clone(),
            ..BashRequest::default()
        }
    }

    fn conclude(&self, response: &Response) -> ExitCode {
        if self.json {
            print_json(response);
        } else {
            let is_crossed = response
                .diagnostics
                .iter()
                .any(|note| note.code == Code::Withheld);
            let is_news = |note: &&Diagnostic| !is_crossed || note.code != Code::RepeatedCall;
            for note in response.diagnostics.iter().filter(is_news) {
                let handle = response
                    .files
                    .handle
                    .as_ref()
                    .filter(|_| note.code == Code::FilesHeld);
                print_note(note, handle);
            }
        }
        response
            .exit_code
            .value
            .map_or(WITHHELD, |code| code as u8)
            .into()
    }

    fn refuse(&self, diagnostics: &[Diagnostic]) -> ExitCode {
        match self.json {
            true => print_json(&json!({"diagnostics": diagnostics})),
            false => diagnostics.iter().for_each(|note| print_note(note, None)),
        }
        REFUSED.into()
    }
}

pub(super) fn forward_signals() -> io::Result<Remote> {
    let signals = SigSet::from_iter([
        Signal::SIGINT,
        Signal::SIGTERM,
        Signal::SIGHUP,
        Signal::SIGQUIT,
    ]);
    signals.thread_block()?;
    let remote = Remote::new()?;
    let forwarder = remote.clone();
    std::thread::Builder::new()
        .name("signals".into())
        .spawn(move || {
            // A command may ignore signals, but a third Ctrl-C ends it all the same.
            for count in 1.. {
                match signals.wait() {
                    Ok(signal) if count < 3 => forwarder.signal(signal),
                    _ => forwarder.cancel(),
                }
            }
        })?;
    Ok(remote)
}

fn print_released(stream: Stream, released: Released) -> io::Result<()> {
    match stream {
        Stream::Stdout => io::stdout()
            .write_all(released.bytes())
            .and_then(|()| io::stdout().flush()),
        Stream::Stderr => io::stderr().write_all(released.bytes()),
    }
}

/// The exit code still tells the outcome when nobody is reading.
pub(super) fn print_json(value: &impl serde::Serialize) {
    if let Ok(text) = serde_json::to_string(value) {
        let _ = writeln!(io::stdout(), "{text}");
    }
}

/// One line: the code, what happened and what to try.
fn print_note(note: &Diagnostic, handle: Option<&String>) {
    let retry = note
        .details
        .get("retry")
        .and_then(|retry| retry["aboveCeiling"].as_str());
    let advice = match (retry, note.fix()) {
        (Some(how), _) => format!("; retry with `--above-ceiling {how}`"),
        (_, Some(fix)) => format!("; {fix}"),
        _ => String::new(),
    };
    let handle = handle.map_or_else(String::new, |handle| format!(" (handle {handle})"));
    let line = printable(&format!("{}: {}{advice}{handle}", note.code, note.message));
    let _ = writeln!(io::stderr(), "flowlock: {line}");
}

fn shell_word(word: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./:=@%+,".contains(c);
    match !word.is_empty() && word.chars().all(is_plain) {
        true => word.into(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
