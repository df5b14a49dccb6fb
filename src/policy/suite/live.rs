//! Live cases: files and a command or pattern, and what should come of running it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::Outcome;
use super::response::{Channel, at, compare_json, fate, masked, refusal};

/// What `$SECRET` stands for in each run. They have one length, as a file's size is public.
pub const SECRETS: [&str; 2] = ["1fq8-zk03-mmw7-a", "8Xr2_Tn55_cdh4_B"];
const PLACEHOLDER: &str = "$SECRET";

/// Runs a command or a pattern in a real container, on a workspace of its own.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a `[[live]]` table")]
pub struct LiveCase {
    pub name: String,
    /// The workspace: text by relative path. `$SECRET` in either stands for a secret.
    #[serde(default)]
    files: BTreeMap<String, String>,
    /// Commands to run first, each as a call of its own.
    #[serde(default)]
    before: Vec<String>,
    command: Option<String>,
    /// The source text of a pattern.
    pattern: Option<String>,
    /// More fields of the request, such as `aboveCeiling`, `conversation` or `inputs`.
    #[serde(default)]
    request: Map<String, Value>,
    /// Run twice, under two secrets, and expect the same responses.
    #[serde(default)]
    pub twins: bool,
    #[serde(default)]
    expect: Expected,
}

#[derive(Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table of expectations")]
struct Expected {
    /// Channels that are released whole.
    released: Vec<Channel>,
    /// Channels that are not.
    withheld: Vec<Channel>,
    /// The released text, exactly.
    stdout: Option<String>,
    /// The released text, exactly.
    stderr: Option<String>,
    /// The released exit code.
    exit: Option<i64>,
    /// A pattern's released value. A sealed position is `{ "$handle" = "*" }`.
    value: Option<Value>,
    /// Relative paths whose change reaches the host.
    landed: Vec<String>,
    /// Relative paths that the call changes, but that stay as they were on the host.
    held: Vec<String>,
    /// The code of the diagnostic with which the call is refused.
    refused: Option<String>,
}

/// What one run of a case came to.
#[derive(Debug, Default)]
pub struct Observation {
    /// One for each of [`LiveCase::requests`].
    pub responses: Vec<Value>,
    /// The relative paths that the last call changed in its container.
    pub written: BTreeSet<PathBuf>,
    /// Those that it changed on the host.
    pub landed: BTreeSet<PathBuf>,
    /// The rules that the audit log names.
    pub rules: BTreeSet<String>,
}

impl LiveCase {
    /// How to fix the case, if it cannot mean anything as it stands.
    pub(super) fn flaw(&self) -> Option<String> {
        let expect = &self.expect;
        let mut paths = self.files.keys().chain(&expect.landed).chain(&expect.held);
        let inside = |path: &str| {
            !path.is_empty()
                && Path::new(path)
                    .components()
                    .all(|part| matches!(part, Component::Normal(_)))
        };
        let has_secret = self
            .files
            .iter()
            .any(|(path, text)| path.contains(PLACEHOLDER) || text.contains(PLACEHOLDER));
        let of_other_kind =
            |channel: &Channel| (*channel == Channel::Result) != self.pattern.is_some();
        if let Some(path) = paths.find(|path| !inside(path)) {
            return Some(format!(
                "write `{path}` relative to the workspace, with no `..`"
            ));
        }
        let fix = if self.command.is_some() == self.pattern.is_some() {
            "give it either a `command` or a `pattern`"
        } else if self.twins && !has_secret {
            "put `$SECRET` in one of its `files`, or the twins would not differ"
        } else if !self.twins && *expect == Expected::default() {
            "give it something to `expect`, or `twins = true`"
        } else if expect
            .released
            .iter()
            .chain(&expect.withheld)
            .any(of_other_kind)
        {
            "a pattern has a `result`, and a command has `stdout`, `stderr` and `exit`"
        } else {
            return None;
        };
        Some(fix.to_owned())
    }

    pub fn files(&self, secret: &str) -> impl Iterator<Item = (PathBuf, String)> {
        let fill = move |text: &str| text.replace(PLACEHOLDER, secret);
        self.files
            .iter()
            .map(move |(path, text)| (fill(path).into(), fill(text)))
    }

    /// The calls to make, in order. One with `sourceText` is a pattern.
    pub fn requests(&self) -> Vec<Value> {
        let conversation = self.request.get("conversation");
        let earlier = self.before.iter().map(|command| match conversation {
            Some(conversation) => json!({ "command": command, "conversation": conversation }),
            None => json!({ "command": command }),
        });
        let mut last = self.request.clone();
        last.extend(
            self.command
                .as_deref()
                .map(|text| ("command".to_owned(), text.into())),
        );
        last.extend(
            self.pattern
                .as_deref()
                .map(|text| ("sourceText".to_owned(), text.into())),
        );
        earlier.chain([Value::Object(last)]).collect()
    }

    /// Judges one run for each secret used, in the order of [`SECRETS`].
    pub fn judge(&self, runs: &[Observation]) -> Outcome {
        let mut outcome = Outcome::default();
        for (run, secret) in runs.iter().zip(SECRETS) {
            outcome.rules.extend(run.rules.iter().cloned());
            if outcome.differences.is_empty() {
                self.expect.check(run, secret, &mut outcome);
            }
        }
        if let [first, second] = runs {
            for (index, (a, b)) in first.responses.iter().zip(&second.responses).enumerate() {
                let place = format!("under the second secret, response {}", index + 1);
                compare_json(&place, &masked(a), &masked(b), &mut outcome);
            }
        }
        outcome
    }
}

impl Expected {
    fn check(&self, run: &Observation, secret: &str, outcome: &mut Outcome) {
        let Some((response, earlier)) = run.responses.split_last() else {
            return outcome.differs("the call", "a response", "none");
        };
        if let Some((_, why)) = earlier.iter().find_map(refusal) {
            return outcome.differs("a call in `before`", "runs", why);
        }
        match (&self.refused, refusal(response)) {
            (Some(expected), Some((code, _))) if expected == code => {}
            (Some(expected), actual) => {
                let actual = actual.map_or("runs".to_owned(), |(_, why)| why);
                return outcome.differs("the call", format!("refused with `{expected}`"), actual);
            }
            (None, Some((_, why))) => return outcome.differs("the call", "runs", why),
            (None, None) => {}
        }
        for (expected, channels) in [("released", &self.released), ("withheld", &self.withheld)] {
            for &channel in channels {
                outcome.compare(channel, expected, &fate(response, channel));
            }
        }
        for (channel, expected) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            if let Some(expected) = expected {
                let segments = at(response, &format!("/{channel}/segments")).as_array();
                let text: String = segments
                    .into_iter()
                    .flatten()
                    .filter_map(|part| at(part, "/text").as_str())
                    .collect();
                outcome.compare(
                    channel,
                    json!(expected.replace(PLACEHOLDER, secret)),
                    json!(text),
                );
            }
        }
        if let Some(expected) = self.exit {
            let code = at(response, "/exitCode/value").as_i64();
            outcome.compare(
                "exit",
                expected.to_string(),
                code.map_or("withheld".to_owned(), |code| code.to_string()),
            );
        }
        if let Some(expected) = &self.value {
            match masked(response).get("value") {
                Some(actual) => compare_json("value", expected, actual, outcome),
                None => outcome.differs("value", expected, fate(response, Channel::Result)),
            }
        }
        for (expected, paths) in [("landed", &self.landed), ("held", &self.held)] {
            for path in paths {
                let path = PathBuf::from(path.replace(PLACEHOLDER, secret));
                let actual = match (run.landed.contains(&path), run.written.contains(&path)) {
                    (true, _) => "landed",
                    (false, true) => "held",
                    (false, false) => "not changed by the call",
                };
                outcome.compare(path.display(), expected, actual);
            }
        }
    }
}
