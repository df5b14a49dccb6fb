//! Builds containers before their calls arrive, and clears them away after the answers have gone.

use std::io;
use std::os::fd::AsFd;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::builder::{Builder, Prepared};
use crate::diagnostic::Diagnostic;
use crate::locked;
use crate::runtime::Kind;
use crate::sandbox::Sharing;
use crate::store::Handle;

const SPARES_FOR_A_DAEMON: usize = 2;
/// A spare still shows a file of `/etc`, or a tool, that the host has since replaced.
const SHELF_LIFE: Duration = Duration::from_secs(30);
/// While there is a spare in hand, building the next one does not compete with the last answer.
const TIME_TO_ANSWER: Duration = Duration::from_millis(1);
/// Past this, calls clear up after themselves.
const LONGEST_BACKLOG: usize = 8;

#[derive(Default)]
struct Shelf {
    ready: Vec<Prepared>,
    used: Vec<Prepared>,
    /// How many more to build.
    wanted: usize,
    is_building: bool,
    is_closed: bool,
}

struct Shared {
    builder: Builder,
    /// The kind of runtime that spares are built for.
    usual: Kind,
    shelf: Mutex<Shelf>,
    changed: Condvar,
}

pub(super) struct Spares {
    shared: Arc<Shared>,
    /// Only a daemon has one.
    keeper: Option<JoinHandle<()>>,
}

impl Spares {
    /// Builds one container at once. A daemon's are replaced as they are used.
    pub fn start(builder: Builder, usual: Kind, is_daemon: bool) -> io::Result<Self> {
        let shelf = Mutex::new(Shelf {
            // The call that finds no spare builds its own, and reports why that fails.
            ready: Vec::from_iter(builder.build(usual, &[], &Sharing::None)),
            wanted: SPARES_FOR_A_DAEMON - 1,
            ..Shelf::default()
        });
        let changed = Condvar::new();
        let shared = Arc::new(Shared {
            builder,
            usual,
            shelf,
            changed,
        });
        let (keeper, kept) = (thread::Builder::new().name("spares".into()), shared.clone());
        let keeper = is_daemon.then(|| keeper.spawn(move || kept.keep()));
        Ok(Self {
            shared,
            keeper: keeper.transpose()?,
        })
    }

    pub fn take(
        &self,
        kind: Kind,
        with: &[Handle],
        sharing: &Sharing,
    ) -> Result<Prepared, Diagnostic> {
        let is_good = |spare: &Prepared| {
            spare.built.elapsed() < SHELF_LIFE
                && spare.container.is_waiting()
                && spare.staging.is_current()
        };
        let is_plain =
            kind == self.shared.usual && with.is_empty() && matches!(sharing, Sharing::None);
        while let Some(spare) = is_plain.then(|| self.next()).flatten() {
            if is_good(&spare) {
                return Ok(spare);
            }
            self.discard(spare);
        }
        self.shared.builder.build(kind, with, sharing)
    }

    fn next(&self) -> Option<Prepared> {
        let mut shelf = locked(&self.shared.shelf);
        let spare = (!shelf.ready.is_empty()).then(|| shelf.ready.remove(0));
        // Otherwise the building waits until this call is over, and does not compete with it.
        if shelf.ready.is_empty() {
            self.restock(&mut shelf);
        }
        spare
    }

    pub fn discard(&self, used: Prepared) {
        if self.keeper.is_none() {
            let launcher = &self.shared.builder.sandbox.launcher;
            return (used.staging.anchors()).for_each(|anchor| launcher.outlive(anchor.as_fd()));
        }
        let mut shelf = locked(&self.shared.shelf);
        if shelf.used.len() >= LONGEST_BACKLOG {
            drop(shelf);
            return drop(used);
        }
        shelf.used.push(used);
        self.restock(&mut shelf);
    }

    fn restock(&self, shelf: &mut Shelf) {
        let in_hand = shelf.ready.len() + usize::from(shelf.is_building);
        shelf.wanted = SPARES_FOR_A_DAEMON.saturating_sub(in_hand);
        self.shared.changed.notify_all();
    }
}

impl Shared {
    fn keep(&self) {
        loop {
            let is_idle =
                |shelf: &mut Shelf| shelf.wanted == 0 && shelf.used.is_empty() && !shelf.is_closed;
            let shelf = self.changed.wait_while(locked(&self.shelf), is_idle);
            let shelf = shelf.unwrap_or_else(PoisonError::into_inner);
            let can_wait = |shelf: &mut Shelf| !shelf.ready.is_empty() && !shelf.is_closed;
            let waited = self
                .changed
                .wait_timeout_while(shelf, TIME_TO_ANSWER, can_wait);
            let (mut shelf, _) = waited.unwrap_or_else(PoisonError::into_inner);
            if shelf.is_closed {
                return;
            }
            let (used, builds) = (std::mem::take(&mut shelf.used), shelf.wanted > 0);
            (shelf.is_building, shelf.wanted) = (builds, shelf.wanted.saturating_sub(1));
            drop(shelf);
            if builds {
                let spare = self.builder.build(self.usual, &[], &Sharing::None);
                let mut shelf = locked(&self.shelf);
                shelf.is_building = false;
                shelf.ready.extend(spare);
            }
            drop(used);
        }
    }
}

impl Drop for Spares {
    fn drop(&mut self) {
        locked(&self.shared.shelf).is_closed = true;
        self.shared.changed.notify_all();
        let _ = self.keeper.take().map(JoinHandle::join);
    }
}
