//! Moves a directory that its file system will not rename. Overlayfs will not rename one from a
//! lower layer, such as a workspace that is part of a container's image.

use std::ffi::OsStr;
use std::fs;
use std::io;

use nix::fcntl::RenameFlags;

use crate::sys::dir::{Dir, permissions};
use crate::view::copy::copy_attributes;

/// Merges with a directory that is already at `to`, so a move that was cut short can be reversed.
pub(super) fn move_tree(from: (&Dir, &OsStr), to: (&Dir, &OsStr)) -> io::Result<()> {
    let original = from.0.entry(from.1)?.ok_or(io::ErrorKind::NotFound)?;
    let existing = to.0.entry(to.1)?;
    if existing.is_none() {
        match from.0.rename(from.1, to, RenameFlags::empty()) {
            Err(_) if original.is_dir() => fs::create_dir(to.0.path(to.1))?,
            moved => return moved,
        }
    } else if !original.is_dir() {
        return Err(io::ErrorKind::AlreadyExists.into());
    }
    let style = existing.as_ref().unwrap_or(&original);
    for (parent, name) in [from, to] {
        let _ = parent.set_mode(name, permissions(style) | 0o700);
    }
    let (source, target) = (from.0.dir(from.1)?, to.0.dir(to.1)?);
    for name in source.names()? {
        move_tree((&source, &name), (&target, &name))?;
    }
    copy_attributes((&from.0.path(from.1), style), to.0, to.1)?;
    fs::remove_dir(from.0.path(from.1))
}
