//! The renames of one landing, written down first so that they can be undone.
//!
//! Nothing is destroyed while landing: what an entry displaces is kept until the call's audit
//! record is committed. A journal without that record is undone, after a failure or a crash alike.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::io::ErrorKind::{CrossesDevices, InvalidInput};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::fcntl::RenameFlags;
use serde::{Deserialize, Serialize};

use super::piecemeal::move_tree;
use crate::sys::dir::{Dir, Time, modified, remove_tree};
use crate::view::Staging;
use crate::view::staged::restore_modes;

#[cfg(test)]
mod tests;

const JOURNAL: &str = "journal";
/// The journal's name once its landing has failed. It is then undone even if the call is recorded.
const ABANDONED: &str = "journal.abandoned";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Journal {
    format: u32,
    pub mounts: Vec<MountJournal>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct MountJournal {
    pub host: PathBuf,
    /// The tree that entries come from, on the host's file system.
    pub source: PathBuf,
    /// Where removed entries wait, each under the number of its step.
    pub displaced: PathBuf,
    /// A directory on the host that holds the two above, when staging is on another file system.
    pub transit: Option<PathBuf>,
    pub steps: Vec<Step>,
    /// Parents first.
    pub restyles: Vec<Restyle>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Step {
    pub path: OsString,
    /// The inode of the entry that arrives, or `None` for a removal.
    pub arriving: Option<u64>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Style {
    pub mode: u32,
    /// `None` leaves the time as the renames set it.
    pub modified: Option<Time>,
}

/// A host directory that the landing writes in or moves.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Restyle {
    path: OsString,
    before: Style,
    /// `None` if it is displaced.
    after: Option<Style>,
}

impl Restyle {
    pub fn new(path: &Path, before: Style, after: Option<Style>) -> Self {
        Self {
            path: path.into(),
            before,
            after,
        }
    }

    /// Whether a landing that leaves no trace has any business with this directory.
    pub fn is_needed(&self, parents: &HashSet<&Path>) -> bool {
        let is_shut = self.before.mode & 0o100 == 0;
        self.after.is_none()
            || is_shut
            || self.path.is_empty()
            || parents.contains(Path::new(&self.path))
    }

    /// Whether this may fail shows when the rename that needed it does.
    fn unlock(&self, host: &Dir) {
        let mut modes = [Some(self.before), self.after].into_iter().flatten();
        if modes.any(|style| style.mode & 0o700 != 0o700) {
            let _ = host.set_mode(&self.path, self.before.mode | 0o700);
        }
    }

    fn apply(&self, host: &Dir, style: Style) -> io::Result<()> {
        let directory = host.dir(&self.path)?;
        let now = directory.metadata()?;
        if let Some(time) = style.modified.filter(|&time| time != modified(&now)) {
            // Only a directory's owner may set its time, and others may still write in it.
            let _ = directory.set_modified(".", time);
        }
        match crate::sys::dir::permissions(&now) == style.mode {
            true => Ok(()),
            false => host.set_mode(&self.path, style.mode),
        }
    }
}

impl Journal {
    pub fn new() -> Self {
        Self {
            format: FORMAT,
            mounts: Vec::new(),
        }
    }

    fn parse(bytes: &[u8]) -> io::Result<Self> {
        match serde_json::from_slice::<Self>(bytes)? {
            journal if journal.format == FORMAT => Ok(journal),
            _ => Err(io::Error::other("the journal is from a newer flowlock")),
        }
    }

    pub fn write(&self, staging: &Path) -> io::Result<()> {
        let draft = staging.join("journal.draft");
        fs::write(&draft, serde_json::to_vec(self)?)?;
        fs::rename(draft, staging.join(JOURNAL))
    }

    /// Says whether every entry came back. One that the host has moved or saved over does not.
    pub fn undo(&self, staging: &Path) -> io::Result<bool> {
        let _ = fs::rename(staging.join(JOURNAL), staging.join(ABANDONED));
        self.mounts.iter().try_for_each(MountJournal::undo)?;
        Ok(self.mounts.iter().all(MountJournal::is_all_at_its_source))
    }

    /// Removes what the landing left on the host, and then the journal.
    pub fn close(&self, staging: &Path) -> io::Result<()> {
        for mount in &self.mounts {
            let Some(transit) = &mount.transit else {
                continue;
            };
            remove_tree(transit)?;
            let Ok(host) = Dir::open(&mount.host) else {
                continue;
            };
            let time = modified(&host.metadata()?);
            if transit
                .parent()
                .is_some_and(|shared| fs::remove_dir(shared).is_ok())
            {
                let _ = host.set_modified(".", time);
            }
        }
        open_journal(staging).map_or(Ok(()), fs::remove_file)
    }
}

impl MountJournal {
    pub fn apply(&self, true_modes: &[(PathBuf, u32)]) -> io::Result<()> {
        let (host, source) = (Dir::open(&self.host)?, Dir::open(&self.source)?);
        self.restyles.iter().for_each(|style| style.unlock(&host));
        for (number, step) in self.steps.iter().enumerate() {
            let (target, name) = host.parent(step.path.as_ref())?;
            let displace = || self.displace((&target, name), number);
            if step.arriving.is_none() {
                displace()?;
                continue;
            }
            let (origin, _) = source.parent(step.path.as_ref())?;
            if target.entry(name)?.is_some() {
                // An exchange never leaves the name empty, but not every file system has it.
                match origin.rename(name, (&target, name), RenameFlags::RENAME_EXCHANGE) {
                    Err(error) if matches!(error.kind(), InvalidInput | CrossesDevices) => {
                        displace()?
                    }
                    exchanged => {
                        exchanged?;
                        continue;
                    }
                }
            }
            origin.rename(name, (&target, name), RenameFlags::empty())?;
        }
        restore_modes(&host, true_modes)?;
        (self.restyles.iter().rev()).try_for_each(|style| {
            style
                .after
                .map_or(Ok(()), |after| style.apply(&host, after))
        })
    }

    fn displace(&self, (parent, name): (&Dir, &OsStr), number: usize) -> io::Result<()> {
        fs::create_dir_all(&self.displaced)?;
        let displaced = Dir::open(&self.displaced)?;
        let (whole, part) = (slot(number), partial_slot(number));
        match parent.rename(name, (&displaced, &whole), RenameFlags::empty()) {
            Err(error) if error.kind() == CrossesDevices => {
                move_tree((parent, name), (&displaced, &part))?;
                displaced.rename(&part, (&displaced, &whole), RenameFlags::empty())
            }
            moved => moved,
        }
    }

    /// Works from any point of `apply`, or of an earlier `undo`.
    fn undo(&self) -> io::Result<()> {
        let host = match Dir::open(&self.host) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            opened => opened?,
        };
        self.restyles.iter().for_each(|style| style.unlock(&host));
        for (number, step) in self.steps.iter().enumerate().rev() {
            let Ok((target, name)) = host.parent(step.path.as_ref()) else {
                continue;
            };
            let present = target.entry(name)?;
            if let Some(ours) = present.filter(|entry| Some(entry.ino()) == step.arriving) {
                self.take_back(step, (&target, name), ours.is_dir())?;
            }
            if self.displaced.join(partial_slot(number)).exists() {
                let displaced = Dir::open(&self.displaced)?;
                move_tree((&displaced, &partial_slot(number)), (&target, name))?;
            }
            let waiting = self.displaced.join(slot(number)).symlink_metadata().is_ok();
            if waiting && target.entry(name)?.is_none() {
                let displaced = Dir::open(&self.displaced)?;
                displaced.rename(&slot(number), (&target, name), RenameFlags::empty())?;
            }
        }
        for style in self.restyles.iter().rev() {
            let _ = style.apply(&host, style.before);
        }
        Ok(())
    }

    fn is_all_at_its_source(&self) -> bool {
        let source = Dir::open(&self.source).ok();
        let inode = |step: &Step| Some(source.as_ref()?.entry(&step.path).ok()??.ino());
        (self.steps.iter()).all(|step| step.arriving.is_none() || inode(step) == step.arriving)
    }

    fn take_back(&self, step: &Step, from: (&Dir, &OsStr), is_directory: bool) -> io::Result<()> {
        let (origin, name) = Dir::open(&self.source)?.parent(step.path.as_ref())?;
        if is_directory {
            from.0.set_mode(name, 0o700)?;
        }
        let flags = match origin.entry(name)? {
            Some(_) => RenameFlags::RENAME_EXCHANGE,
            None => RenameFlags::empty(),
        };
        from.0.rename(name, (&origin, name), flags)
    }
}

fn slot(number: usize) -> OsString {
    number.to_string().into()
}

fn partial_slot(number: usize) -> OsString {
    format!("{number}.part").into()
}

fn open_journal(staging: &Path) -> Option<PathBuf> {
    let mut paths = [JOURNAL, ABANDONED]
        .into_iter()
        .map(|name| staging.join(name));
    paths.find(|path| path.exists())
}

pub(in crate::view) fn has_open_journal(staging: &Path) -> bool {
    open_journal(staging).is_some()
}

pub enum Recovered {
    /// Nothing had begun to land, or all of it had and was recorded.
    Kept,
    Undone,
}

/// Finishes with a landing that its process left open.
pub fn undo_interrupted(
    staging: &Staging,
    was_recorded: bool,
    withdraw_labels: impl FnOnce(),
) -> io::Result<Recovered> {
    let Some(file) = open_journal(&staging.path) else {
        return Ok(Recovered::Kept);
    };
    let journal = Journal::parse(&fs::read(&file)?)?;
    let recovered = match was_recorded && file.ends_with(JOURNAL) {
        true => Recovered::Kept,
        false => {
            // While the journal is open, so that a kill here leaves this to the next start. If
            // not all was taken back, the host still has something that the labels must cover.
            if journal.undo(&staging.path)? {
                withdraw_labels();
            }
            Recovered::Undone
        }
    };
    journal.close(&staging.path)?;
    Ok(recovered)
}
