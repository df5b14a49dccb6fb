//! Turns inotify's events into the paths to look at again.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags as Flags, InotifyEvent, WatchDescriptor};

use super::catalog::Catalog;
use super::scan::Kind;
use super::trail::{Luggage, Trace};
use crate::mark::{Origin, Reach};
use crate::view::mount::beneath;

const ARRIVED: Flags = Flags::IN_CREATE.union(Flags::IN_MOVED_TO);
const LEFT: Flags = Flags::IN_DELETE.union(Flags::IN_MOVED_FROM);
const SELF_LEFT: Flags = Flags::IN_DELETE_SELF.union(Flags::IN_MOVE_SELF);

/// The watches on and beneath a directory, by relative path.
type Watches = Vec<(WatchDescriptor, PathBuf)>;

#[derive(Default)]
struct Batch {
    changed: BTreeSet<PathBuf>,
    arrived: BTreeSet<PathBuf>,
    /// Of the directories whose renames are half heard, by cookie.
    departed: HashMap<u32, Watches>,
}

impl Catalog {
    pub(super) fn watch_directory(&mut self, path: &Path) -> io::Result<()> {
        let Some(inotify) = self.inotify.as_ref().filter(|_| !self.is_blind) else {
            return Ok(());
        };
        let events = ARRIVED | LEFT | SELF_LEFT | Flags::IN_ATTRIB | Flags::IN_CLOSE_WRITE;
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

    /// Returns the paths that changed, and those to which something came.
    pub(super) fn read_events(&mut self) -> io::Result<(BTreeSet<PathBuf>, BTreeSet<PathBuf>)> {
        let (Some(inotify), mut batch) = (self.inotify.clone(), Batch::default()) else {
            return Ok(Default::default());
        };
        let began = Instant::now();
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
        for (watch, _) in batch.departed.into_values().flatten() {
            let _ = inotify.rm_watch(watch);
        }
        // A mount's root that was replaced has no watched parent to say that it is back.
        self.needs_scan |= !self.lost_roots.is_empty();
        self.lost_roots.retain(|root| !root.is_dir());
        self.trail.sweep(began);
        Ok((batch.changed, batch.arrived))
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
        if event.mask.contains(Flags::IN_CLOSE_WRITE) {
            return self.observe(|observer| observer.note_touched(&path));
        }
        if event.mask.contains(Flags::IN_ATTRIB) {
            self.observe(|observer| observer.note_touched(&path));
            if is_directory {
                let marks = self.tree.get(&path).map_or(&[][..], |node| &node.marks);
                if marks.iter().any(|mark| mark.origin == Origin::Unknown) {
                    batch.changed.insert(path);
                }
            }
            return;
        }
        self.observe(|observer| observer.note_replaced(&path));
        let kind = match is_directory {
            true => Kind::Directory,
            false => Kind::File,
        };
        let former = self.trail.take(&path);
        if event.mask.contains(Flags::IN_MOVED_FROM) {
            self.depart(&path, kind, event.cookie, former);
            if is_directory {
                batch.departed.insert(event.cookie, self.unwatch(&path));
            }
        }
        if event.mask.intersects(ARRIVED) {
            for (watch, rest) in batch.departed.remove(&event.cookie).into_iter().flatten() {
                self.watched.insert(watch, beneath(&path, &rest));
            }
            self.arrive(&path, kind, event.cookie, batch);
        } else {
            self.tree.remove(&path);
        }
        batch.changed.insert(path);
    }

    fn unwatch(&mut self, directory: &Path) -> Watches {
        let mut watches = Vec::new();
        self.watched.retain(|&watch, watched| {
            let rest = watched.strip_prefix(directory);
            watches.extend(rest.iter().map(|&rest| (watch, rest.to_owned())));
            rest.is_err()
        });
        watches
    }

    fn depart(&mut self, path: &Path, kind: Kind, cookie: u32, mut luggage: Luggage) {
        luggage.extend(self.by_name(path, kind));
        let own = self.tree.get(path).into_iter();
        let own = own.flat_map(|node| node.all_marks());
        // What a labelled directory holds has no marks of its own, until it is taken out.
        let above = self.tree.marks_on_the_way(path).into_iter();
        let above = above.map(|mark| (PathBuf::new(), Arc::new(mark.with_reach(Reach::Name))));
        luggage.extend((own.chain(above)).map(|(rest, mark)| (rest, Trace { mark, named: None })));
        self.trail.send(cookie, luggage);
    }

    /// The entry may be gone again before we look, so its name and its past must speak for it.
    fn arrive(&mut self, path: &Path, kind: Kind, cookie: u32, batch: &mut Batch) {
        let mut luggage = self.trail.receive(cookie);
        luggage.extend(self.by_name(path, kind));
        for (rest, trace) in luggage {
            let path = beneath(path, &rest);
            self.announce(&path, &trace.mark);
            self.trail.put(path.clone(), trace);
            batch.arrived.insert(path);
        }
        batch.arrived.insert(path.into());
    }

    fn by_name(&self, path: &Path, kind: Kind) -> Luggage {
        let trace = |(mark, route)| {
            let named = Some((path.into(), route));
            (PathBuf::new(), Trace { mark, named })
        };
        let marks = self.source_marks(&self.names_of(path), kind);
        marks.into_iter().map(trace).collect()
    }
}
