//! Clears up after flowlock processes that were killed.

use std::fs;
use std::io;

use serde_json::json;

use crate::store::{Event, Record, Store};
use crate::view::{Staging, undo_interrupted};

pub(crate) fn recover(store: &Store) -> io::Result<()> {
    let abandoned = Staging::abandoned(&store.staging())?;
    if abandoned.is_empty() {
        return Ok(());
    }
    let _alone = store.lock_landing()?;
    for staging in abandoned {
        let id = staging
            .path
            .file_name()
            .unwrap_or_default()
            .display()
            .to_string();
        match undo_interrupted(&staging, store.is_recorded(&id)?) {
            Ok(false) => {}
            Ok(true) => {
                // Someone may have gone on working in a directory that has now been taken back.
                let kept = store.directory().join("interrupted").join(&id);
                fs::create_dir_all(&kept).and_then(|()| fs::rename(&staging.path, &kept))?;
                tracing::warn!(kept = %kept.display(), "an interrupted landing was undone");
                let event = Event::now("landing-undone", json!({"execution": id}))?;
                store.write(|store| store.append(&Record::Event(event)))?;
            }
            Err(error) => {
                tracing::error!(id, %error, "an interrupted landing cannot be undone yet")
            }
        }
    }
    Ok(())
}
