//! Turns inotify's events into the paths to look at again.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags as Flags, InotifyEvent, WatchDescriptor};

use super::catalog::Catalog;
use super::scan::Kind;
use crate::mark::Origin;
use crate::view::mount::beneath;
use crate::view::tree::Node;

const ARRIVED: Flags = Flags::IN_CREATE.union(Flags::IN_MOVED_TO);
const LEFT: Flags = Flags::IN_DELETE.union(Flags::IN_MOVED_FROM);
const SELF_LEFT: Flags = Flags::IN_DELETE_SELF.union(Flags::IN_MOVE_SELF);

/// The first half of a rename.
struct Departure {
    labelled: Option<Arc<Node>>,
    /// The watches on and beneath a directory, by relative path.
    watches: Vec<(WatchDescriptor, PathBuf)>,
}

#[derive(Default)]
struct Batch {
    changed: BTreeSet<PathBuf>,
    departures: HashMap<u32, Departure>,
}

impl Catalog {
    pub(super) fn watch_directory(&mut self, path: &Path) -> io::Result<()> {
        let Some(inotify) = self.inotify.as_ref().filter(|_| !self.is_blind) else {
            return Ok(());
        };
        let events = ARRIVED | LEFT | SELF_LEFT | Flags::IN_ATTRIB;
        match inotify.add_watch(path, events | Flags::IN_ONLYDIR | Flags::IN_DONT_FOLLOW) {
            Ok(watch) => drop(self.watched.insert(watch, path.into())),
            Err(Errno::ENOSPC | Errno::ENOMEM) => {
                tracing::warn!("fs.inotify.max_user_watches is too low: rescanning for each check");
                self.is_blind = true;
            }
            Err(errno) => return Err(errno.into()),
        }
        Ok(())
    }

    pub(super) fn read_events(&mut self) -> io::Result<BTreeSet<PathBuf>> {
        let (Some(inotify), mut batch) = (self.inotify.clone(), Batch::default()) else {
            return Ok(BTreeSet::new());
        };
        // Only what is queued now, or a busy host could keep us here for ever.
        let mut queued = crate::sys::unread_bytes(&*inotify)?;
        while queued > 0 {
            for event in inotify.read_events()? {
                let name = event.name.as_ref().map_or(0, |name| name.len() + 1);
                let header = size_of::<libc::inotify_event>();
                queued = queued.saturating_sub(header + name.next_multiple_of(header));
                self.handle(event, &mut batch);
            }
        }
        for (watch, _) in batch.departures.into_values().flat_map(|gone| gone.watches) {
            let _ = inotify.rm_watch(watch);
        }
        // A mount's root that was replaced has no watched parent to say that it is back.
        self.needs_scan |= !self.lost_roots.is_empty();
        self.lost_roots.retain(|root| !root.is_dir());
        Ok(batch.changed)
    }

    fn handle(&mut self, event: InotifyEvent, batch: &mut Batch) {
        if event.mask.contains(Flags::IN_Q_OVERFLOW) {
            tracing::warn!("the inotify queue overflowed: running calls will be withheld");
            return self.lose_track();
        }
        if event.mask.contains(Flags::IN_IGNORED) {
            return drop(self.watched.remove(&event.wd));
        }
        let Some(directory) = self.watched.get(&event.wd) else {
            return;
        };
        let is_directory = event.mask.contains(Flags::IN_ISDIR);
        let path = beneath(directory, event.name.unwrap_or_default().as_ref());
        if event.mask.intersects(SELF_LEFT) {
            if self.mounts.iter().any(|mount| mount.host == path) {
                self.lost_roots.insert(path);
            }
            return;
        }
        if event.mask.contains(Flags::IN_ATTRIB) {
            if is_directory {
                self.observe(|observer| observer.note_restyled(&path));
                let marks = self.tree.get(&path).map_or(&[][..], |node| &node.marks);
                if marks.iter().any(|mark| mark.origin == Origin::Unknown) {
                    batch.changed.insert(path);
                }
            }
            return;
        }
        self.observe(|observer| observer.note_replaced(&path));
        if event.mask.contains(Flags::IN_MOVED_FROM) {
            let departure = self.depart(&path, is_directory);
            batch.departures.insert(event.cookie, departure);
        }
        if event.mask.intersects(ARRIVED) {
            self.arrive(&path, is_directory, batch.departures.remove(&event.cookie));
        }
        batch.changed.insert(path);
    }

    fn depart(&mut self, path: &Path, is_directory: bool) -> Departure {
        let mut watches = Vec::new();
        if is_directory {
            self.watched.retain(|&watch, watched| {
                let rest = watched.strip_prefix(path);
                watches.extend(rest.iter().map(|&rest| (watch, rest.to_owned())));
                rest.is_err()
            });
        }
        let labelled = self.tree.get(path).cloned();
        Departure { labelled, watches }
    }

    /// The entry may be gone again before we look, so its name and its past must speak for it.
    fn arrive(&mut self, path: &Path, is_directory: bool, from: Option<Departure>) {
        if !is_directory && !self.observers.is_empty() {
            for (mark, _) in self.source_marks(&self.names_of(path), Kind::File) {
                self.announce(path, &mark);
            }
        }
        let Some(Departure { labelled, watches }) = from else {
            return;
        };
        for (watch, rest) in watches {
            self.watched.insert(watch, beneath(path, &rest));
        }
        if let Some(labelled) = labelled {
            let _ = labelled.walk(&mut path.into(), &mut |path, node| {
                node.marks.iter().for_each(|mark| self.announce(path, mark));
                ControlFlow::Continue(())
            });
        }
    }
}
