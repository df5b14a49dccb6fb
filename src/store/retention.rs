//! Ends the life of handles, and removes the data that nothing needs any more.
//!
//! A handle is marked expired before its data goes. Records are never removed.

use std::fs;
use std::io;
use std::path::Path;
use std::time::Duration;

use serde::Serialize;

use super::{Result, Store, Transaction, now_ms};
use crate::sys::dir::{changed, remove_tree};

/// A call saves its data just before it commits the handle. This is far longer than that takes.
const IN_FLIGHT: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Expired {
    pub handles: u64,
    pub bytes: u64,
}

impl Transaction<'_> {
    /// Says whether the handle was still live.
    pub fn expire_handle(&self, handle: &str) -> Result<bool> {
        let expire = "UPDATE handles SET expired = 1 WHERE handle = ? AND NOT expired";
        Ok(self.0.execute(expire, [handle])? > 0)
    }

    pub fn expire_handles(&self, handles: &[(String, u64)]) -> Result<Expired> {
        let mut expired = Expired::default();
        for (handle, bytes) in handles {
            if self.expire_handle(handle)? {
                expired.handles += 1;
                expired.bytes += bytes;
            }
        }
        Ok(expired)
    }
}

impl Store {
    /// The live handles, with their sizes, that are older than `age` or than the newest ones that
    /// fit in `room`.
    pub fn handles_due(&self, age: Duration, room: Option<u64>) -> Result<Vec<(String, u64)>> {
        let connection = self.read();
        let mut query = connection.prepare(
            "SELECT handle, bytes, created_ms FROM handles WHERE NOT expired ORDER BY rowid DESC",
        )?;
        let (mut due, mut total) = (Vec::new(), 0);
        for row in query.query_map([], |row| row.try_into())? {
            let (handle, bytes, created_ms): (String, i64, i64) = row?;
            total += bytes as u64;
            if is_older(created_ms, age) || room.is_some_and(|room| total > room) {
                due.push((handle, bytes as u64));
            }
        }
        Ok(due)
    }

    /// The names of a call's handles, expired or not.
    pub fn handles_of(&self, execution: &str) -> Result<Vec<String>> {
        let connection = self.read();
        let mut query = connection
            .prepare_cached("SELECT handle FROM handles WHERE execution = ? ORDER BY rowid")?;
        let names = query.query_map([execution], |row| row.get(0))?;
        Ok(names.collect::<rusqlite::Result<_>>()?)
    }

    /// The name of every handle that has data, with whether that is a tree of files.
    pub fn stored_data(&self) -> io::Result<Vec<(String, bool)>> {
        let describe = |entry: io::Result<fs::DirEntry>| {
            let entry = entry?;
            let name = entry.file_name().display().to_string();
            Ok((name, entry.file_type()?.is_dir()))
        };
        fs::read_dir(self.data(""))?.map(describe).collect()
    }

    pub fn remove_data(&self, handle: &str) -> io::Result<()> {
        remove(&self.data(handle))
    }

    /// Removes the data of expired handles, and data that has no handle. Returns how many it was.
    pub fn sweep_data(&self) -> Result<u64> {
        let stored = self.stored_data()?;
        // After the listing: then whichever call saved that data has ended.
        let is_idle = fs::read_dir(self.staging())?.next().is_none();
        let mut removed = 0;
        for (name, _) in stored {
            let is_useless = match self.handle(&name)? {
                Some(handle) => handle.is_expired,
                None => is_idle || was_changed_before(&self.data(&name), IN_FLIGHT),
            };
            if is_useless {
                self.remove_data(&name)?;
                removed += 1;
            }
        }
        Ok(removed)
    }

    /// Removes what was kept of landings that were undone longer ago than `age`.
    pub fn sweep_interrupted(&self, age: Duration) -> io::Result<u64> {
        let entries = fs::read_dir(self.directory.join("interrupted"));
        let paths = entries.into_iter().flatten().flatten();
        let mut removed = 0;
        for path in (paths.map(|entry| entry.path())).filter(|path| was_changed_before(path, age)) {
            remove(&path)?;
            removed += 1;
        }
        Ok(removed)
    }
}

fn is_older(time_ms: i64, age: Duration) -> bool {
    u128::try_from(now_ms() - time_ms).is_ok_and(|elapsed| elapsed >= age.as_millis())
}

fn was_changed_before(path: &Path, age: Duration) -> bool {
    let time = path.symlink_metadata().map(|entry| changed(&entry));
    time.is_ok_and(|(seconds, nanos)| is_older(seconds * 1000 + nanos / 1_000_000, age))
}

fn remove(path: &Path) -> io::Result<()> {
    let removed = match path.is_dir() {
        true => remove_tree(path),
        false => fs::remove_file(path),
    };
    removed.or_else(|error| match error.kind() {
        io::ErrorKind::NotFound => Ok(()),
        _ => Err(error),
    })
}
