//! Locks between the calls of every flowlock process that shares this state directory.

use std::fs::File;
use std::io;
use std::time::{Duration, Instant};

use super::Store;

/// Released when dropped, or when its process dies.
pub struct Lock {
    _file: File,
}

impl Store {
    /// One landing at a time, from its check for conflicts to its audit record.
    pub fn lock_landing(&self) -> io::Result<Lock> {
        let file = self.lock_file("landing.lock")?;
        file.lock()?;
        Ok(Lock { _file: file })
    }

    /// Held by each call while its command runs.
    pub fn lock_running(&self) -> io::Result<Lock> {
        let file = self.lock_file("running.lock")?;
        file.lock_shared()?;
        Ok(Lock { _file: file })
    }

    /// Waits a little for a moment in which no command runs, and then keeps new ones from starting.
    pub fn wait_for_lull(&self, patience: Duration) -> Option<Lock> {
        let (file, started) = (self.lock_file("running.lock").ok()?, Instant::now());
        while file.try_lock().is_err() {
            if started.elapsed() > patience {
                return None;
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        Some(Lock { _file: file })
    }

    fn lock_file(&self, name: &str) -> io::Result<File> {
        let path = self.directory.join(name);
        File::options().append(true).create(true).open(path)
    }
}
