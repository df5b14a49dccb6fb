//! Takes out of a record what a command wrote from above the ceiling: output that observe mode let
//! through, and names that may spell data, as after `touch "$(cat .env)"`.
//!
//! Such a name stays only if the command's own text spells it, since that is on show anyway.

use std::collections::HashSet;
use std::path::Path;

use super::{Execution, Fate, Outcome, Record, Run, Tool};
use crate::diagnostic::Code;
use crate::gate::{Cause, FilesOutcome, Flow, Stream};

const CONCEALED: &str = "…";
/// Under the lowest output limit, the recorded text skips to the stream's tail after this many.
const SHORTEST_HEAD: u64 = 509;

impl Record {
    /// The record as it may be shown without a reveal.
    #[must_use]
    pub fn concealed(mut self) -> Self {
        if let Self::Execution(call) = &mut self {
            call.conceal();
        }
        self
    }
}

impl Execution {
    pub fn conceal(&mut self) {
        let Outcome::Ran(run) = &mut self.outcome else {
            return;
        };
        let Some(crossing) = run.first_crossing() else {
            return;
        };
        let spelling = Spelling::of(&self.command, &self.cwd);
        conceal_trips(run, crossing, &spelling);
        (run.files.changes).retain(|change| spelling.has(&change.path));
        if let FilesOutcome::Held { paths, .. } = &mut run.files.outcome {
            paths.retain(|path| spelling.has(path));
        }
        for group in (run.connections.iter_mut()).filter(|group| group.stage >= crossing) {
            spelling.conceal_host(&mut group.destination);
        }
        if run.fate() == Fate::WouldWithhold {
            conceal_output(run, self.tool);
        }
    }
}

fn conceal_output(run: &mut Run, tool: Tool) {
    let below = Stream::BOTH.map(|stream| match (tool, run.crossing(stream.sink())) {
        (Tool::Pattern, _) => 0,
        (_, Some(_)) => run.written_below_ceiling(stream).min(SHORTEST_HEAD) as usize,
        (_, None) => usize::MAX,
    });
    let texts = [&mut run.released_stdout, &mut run.released_stderr];
    for (text, below) in texts.into_iter().zip(below) {
        text.truncate(text.floor_char_boundary(below));
    }
    // The one is of the crossing itself, and the other was known before the command ran.
    (run.diagnostics)
        .retain(|note| [Code::WouldWithhold, Code::RuntimeCannotHonour].contains(&note.code));
}

/// A labelled name is concealed, and so is every path that was reached through one.
fn conceal_trips(run: &mut Run, crossing: usize, spelling: &Spelling) {
    let mut gateways: Vec<(String, String)> = Vec::new();
    let trips = run.trips.iter_mut().enumerate();
    for (number, trip) in trips.filter(|(_, trip)| trip.stage >= crossing) {
        let Some(path) = trip.path.as_mut() else {
            continue;
        };
        if trip.cause == Cause::Network {
            spelling.conceal_host(path);
            continue;
        }
        let is_beneath = |gateway: &str| *path != gateway && Path::new(path).starts_with(gateway);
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
        if public != *path && !spelling.has(path) {
            *path = format!("{public}/{CONCEALED}");
            trip.public_path = trip.public_path.as_ref().and(Some(public));
        }
    }
}

/// The words of a command.
struct Spelling<'a> {
    words: HashSet<&'a Path>,
    /// Each part of a word that could be a host or a port.
    parts: HashSet<&'a str>,
    cwd: &'a Path,
}

impl<'a> Spelling<'a> {
    fn of(command: &'a str, cwd: &'a str) -> Self {
        let ends_word = |c: char| c.is_whitespace() || "\"'`<>|&;()=,".contains(c);
        let words = || command.split(ends_word).filter(|word| !word.is_empty());
        let paths = words().map(|word| Path::new(word.strip_prefix("./").unwrap_or(word)));
        let parts = words().flat_map(|word| word.split(['/', ':', '@', '?']));
        Self {
            words: paths.collect(),
            parts: parts.collect(),
            cwd: Path::new(cwd),
        }
    }

    fn has(&self, path: &str) -> bool {
        let path = Path::new(path);
        self.words.contains(path)
            || (path.strip_prefix(self.cwd)).is_ok_and(|relative| self.words.contains(relative))
    }

    fn conceal_host(&self, destination: &mut String) {
        let is_spelt = destination.rsplit_once(':').is_some_and(|(host, port)| {
            self.parts.contains(host)
                && (self.parts.contains(port) || ["80", "443"].contains(&port))
        });
        if !is_spelt {
            *destination = CONCEALED.into();
        }
    }
}
