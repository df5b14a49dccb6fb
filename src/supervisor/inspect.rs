//! What `doctor` asks of a supervisor. None of it runs a command, or is recorded.

use std::path::Path;

use super::Supervisor;
use crate::diagnostic::Diagnostic;
use crate::runtime::Kind;
use crate::sandbox::Sharing;
use crate::view::Mount;

impl Supervisor {
    pub fn try_container(&self, kind: Kind) -> Result<(), Diagnostic> {
        self.site().spares.take(kind, &[], &Sharing::None).map(drop)
    }

    pub fn has_cgroups(&self) -> bool {
        self.sandbox.cgroups.is_some()
    }

    /// The operator's mounts, and the tools that are tracked like them.
    pub fn views(&self) -> Vec<Mount> {
        self.site().layout.views.clone()
    }

    /// Whether a command finds this host directory at the same path, and on its `PATH`.
    pub fn has_on_path(&self, directory: &Path) -> bool {
        let layout = &self.site().layout;
        let real = |path: &Path| path.canonicalize().ok();
        let mut path = std::env::split_paths(layout.env.get("PATH").map_or("", String::as_str));
        let views = layout.views.iter().map(|view| (&*view.guest, &*view.host));
        let is_shown = |(guest, host): (&Path, &Path)| {
            real(guest) == real(host)
                && real(directory)
                    .zip(real(host))
                    .is_some_and(|(directory, host)| directory.starts_with(host))
        };
        path.any(|listed| real(&listed) == real(directory))
            && layout.shown().chain(views).any(is_shown)
    }
}
