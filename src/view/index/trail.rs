//! Where the events so far have put labelled entries. The disk may be several renames ahead, and
//! an entry that keeps moving could otherwise be missed by every look at it.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::scan::Route;
use crate::mark::Mark;
use crate::view::mount::beneath;

/// Far longer than the kernel takes to report a rename that can already be seen.
const MEMORY: Duration = Duration::from_secs(2);

#[derive(Clone, PartialEq)]
pub(super) struct Trace {
    pub mark: Arc<Mark>,
    /// The path at which a rule named the entry, which may have moved on before it was pinned.
    pub named: Option<(PathBuf, Route)>,
}

/// What a renamed entry takes along, by path relative to it.
pub(super) type Luggage = Vec<(PathBuf, Trace)>;

#[derive(Default)]
pub(super) struct Trail {
    traces: BTreeMap<PathBuf, (Instant, Vec<Trace>)>,
    /// Renames of which only the first half has been heard, by cookie.
    under_way: BTreeMap<u32, (Instant, Luggage)>,
    last_swept: Option<Instant>,
}

impl Trail {
    pub fn put(&mut self, path: PathBuf, trace: Trace) {
        let now = Instant::now();
        let (time, traces) = self.traces.entry(path).or_insert((now, Vec::new()));
        *time = now;
        if !traces.contains(&trace) {
            traces.push(trace);
        }
    }

    pub fn at(&self, path: &Path) -> &[Trace] {
        self.traces.get(path).map_or(&[], |(_, traces)| traces)
    }

    /// Removes what is at and beneath `path`.
    pub fn take(&mut self, path: &Path) -> Luggage {
        let from_here = (Bound::Included(path), Bound::Unbounded);
        let later = self.traces.range::<Path, _>(from_here);
        let within = later.map_while(|(known, _)| Some(known.strip_prefix(path).ok()?.to_owned()));
        let mut luggage = Luggage::new();
        for rest in within.collect::<Vec<_>>() {
            let traces = self.traces.remove(&beneath(path, &rest));
            let traces = traces.into_iter().flat_map(|(_, traces)| traces);
            luggage.extend(traces.map(|trace| (rest.clone(), trace)));
        }
        luggage
    }

    pub fn send(&mut self, cookie: u32, luggage: Luggage) {
        if !luggage.is_empty() {
            self.under_way.insert(cookie, (Instant::now(), luggage));
        }
    }

    pub fn receive(&mut self, cookie: u32) -> Luggage {
        (self.under_way.remove(&cookie)).map_or_else(Vec::new, |(_, luggage)| luggage)
    }

    /// Every event from before `heard_until` has been handled, so older traces are not moving.
    pub fn sweep(&mut self, heard_until: Instant) {
        let is_recent = |time: Instant| heard_until.saturating_duration_since(time) < MEMORY;
        if !self.last_swept.is_some_and(is_recent) {
            self.traces.retain(|_, (time, _)| is_recent(*time));
            self.under_way.retain(|_, (time, _)| is_recent(*time));
            self.last_swept = Some(heard_until);
        }
    }
}
