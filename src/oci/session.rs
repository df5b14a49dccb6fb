//! What the commands that are `exec`ed in one container share: its files, and so their labels.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use super::records::Record;
use crate::label::{History, Label};

/// One command's stay in a container.
pub(super) struct Visit {
    pub files: PathBuf,
    pub left_behind: History,
    /// Empty until the command has ended.
    own_label: File,
    _lock: File,
}

impl Visit {
    /// An enforcing one waits to be alone, as a command that still runs has no final label.
    pub fn begin(container: &Record, enforces: bool) -> io::Result<Self> {
        let lock = container.visitors()?;
        if enforces {
            lock.lock()
        } else {
            lock.lock_shared()
        }?;
        let [files, labels] = ["files", "labels"].map(|name| container.directory.join(name));
        for directory in [&files, &labels] {
            // Not `create_dir_all`, which would bring back a container that has just been deleted.
            fs::create_dir(directory)
                .or_else(|error| directory.is_dir().then_some(()).ok_or(error))?;
        }
        let mut earlier = fs::read_dir(&labels)?
            .map(|entry| Ok(entry?.path()))
            .collect::<io::Result<Vec<_>>>()?;
        earlier.sort();
        let mut left_behind = History::default();
        for file in &earlier {
            match serde_json::from_slice(&fs::read(file)?) {
                Ok(history) => left_behind.absorb(&history),
                Err(_) => enforces && left_behind.raise(&Label::unreadable()),
            };
        }
        let own = labels.join(format!(
            "{:020}-{}",
            crate::store::now_ms(),
            std::process::id()
        ));
        Ok(Self {
            files,
            left_behind,
            own_label: File::create_new(own)?,
            _lock: lock,
        })
    }

    pub fn end(self, history: &History) -> io::Result<()> {
        Ok(serde_json::to_writer(&self.own_label, history)?)
    }
}
