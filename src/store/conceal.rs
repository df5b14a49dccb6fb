//! Takes out of a record the names that may spell withheld data, as after `touch "$(cat .env)"`.
//!
//! Such a name stays only if the command's own text spells it, since that is on show anyway.

use std::collections::HashSet;
use std::path::Path;

use super::{Outcome, Record, Run};
use crate::gate::{Cause, FilesOutcome, Flow};

const CONCEALED: &str = "…";

impl Record {
    /// The record as it may be shown without a reveal.
    #[must_use]
    pub fn concealed(mut self) -> Self {
        if let Self::Execution(call) = &mut self
            && let Outcome::Ran(run) = &mut call.outcome
            && run.was_withheld()
        {
            let spelling = Spelling::of(&call.command, &call.cwd);
            conceal_trips(run, &spelling);
            (run.files.changes).retain(|change| spelling.has(&change.path));
            if let FilesOutcome::Held { paths, .. } = &mut run.files.outcome {
                paths.retain(|path| spelling.has(path));
            }
        }
        self
    }
}

/// A labelled name is concealed, and so is every path that was reached through one.
fn conceal_trips(run: &mut Run, spelling: &Spelling) {
    let mut gateways: Vec<(String, String)> = Vec::new();
    for (number, trip) in run.trips.iter_mut().enumerate() {
        let Some(path) = trip.path.clone() else {
            continue;
        };
        let is_beneath = |gateway: &str| path != gateway && Path::new(&path).starts_with(gateway);
        let gateway = gateways.iter().find(|(gateway, _)| is_beneath(gateway));
        let public = match (gateway, &trip.public_path) {
            (Some((_, public)), _) => public.clone(),
            // Past the limit, the trip at a gateway may have gone unrecorded.
            (None, Some(public)) if number < Flow::MOST_TRIPS => public.clone(),
            (None, _) => String::new(),
        };
        if gateway.is_none() && trip.cause != Cause::Open {
            gateways.push((path.clone(), public.clone()));
        }
        if public != path && !spelling.has(&path) {
            trip.path = Some(format!("{public}/{CONCEALED}"));
            trip.public_path = trip.public_path.as_ref().and(Some(public));
        }
    }
}

/// The words of a command.
struct Spelling<'a> {
    words: HashSet<&'a Path>,
    cwd: &'a Path,
}

impl<'a> Spelling<'a> {
    fn of(command: &'a str, cwd: &'a str) -> Self {
        let ends_word = |c: char| c.is_whitespace() || "\"'`<>|&;()=,".contains(c);
        let words = command.split(ends_word).filter(|word| !word.is_empty());
        let paths = words.map(|word| Path::new(word.strip_prefix("./").unwrap_or(word)));
        Self {
            words: paths.collect(),
            cwd: Path::new(cwd),
        }
    }

    fn has(&self, path: &str) -> bool {
        let path = Path::new(path);
        self.words.contains(path)
            || (path.strip_prefix(self.cwd)).is_ok_and(|relative| self.words.contains(relative))
    }
}
