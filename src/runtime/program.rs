//! An external runtime's binary.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::Manifest;
use crate::sys::dir::changed;

#[derive(Clone, Debug)]
pub struct Program(pub PathBuf);

pub fn is_program(file: &Path) -> bool {
    (file.metadata()).is_ok_and(|found| found.is_file() && found.mode() & 0o111 != 0)
}

impl Program {
    pub fn find(manifest: &Manifest) -> Option<Self> {
        let program = &manifest.program;
        let beside = manifest.file.as_deref().and_then(Path::parent);
        let path = std::env::var_os("PATH").unwrap_or_default();
        // Debian keeps runc in sbin, which is not on an ordinary user's PATH.
        let on_path = std::env::split_paths(&path).chain(["/usr/sbin".into(), "/usr/bin".into()]);
        let places: Vec<PathBuf> = match program.components().count() {
            1 => on_path
                .filter(|directory| directory.is_absolute())
                .collect(),
            _ => vec![beside.unwrap_or(Path::new("/")).into()],
        };
        places
            .iter()
            .map(|place| place.join(program))
            .find(|file| is_program(file))
            .map(Self)
    }

    /// Changes whenever the binary or the manifest does. A ctime cannot be set back, and reading it
    /// is cheap enough to do for every call.
    pub fn fingerprint(&self, manifest: &Manifest) -> Option<String> {
        let binary = self.0.metadata().ok()?;
        let identity = format!("{:?}", (binary.ino(), binary.len(), changed(&binary)));
        let digest = Sha256::new()
            .chain_update(identity)
            .chain_update(&manifest.text);
        Some(hex::encode(digest.finalize()))
    }
}
