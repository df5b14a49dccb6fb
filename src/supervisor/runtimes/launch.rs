//! What starting a command takes, under a runtime other than `tracked`.

use std::path::Path;

use super::Runtime;
use crate::gate::{Cause, Trip};
use crate::label::History;
use crate::runtime::{Ability, Bundle, Directory};
use crate::sandbox::{self, Command, Content, Program};
use crate::store::Store;
use crate::supervisor::site::Site;
use crate::supervisor::tracker::trip;
use crate::view::{Mount, Watch};

impl Runtime {
    /// If reads cannot be seen, the command is taken to have read everything within its reach.
    pub(in crate::supervisor) fn unseen_reads(
        &self,
        watch: &Watch,
        views: &[Mount],
    ) -> Vec<(Trip, History)> {
        if self.claims(Ability::TrackedReads) {
            return Vec::new();
        }
        let mut reads = Vec::new();
        for view in views {
            for (host, mark) in watch.labelled_beneath(&view.host) {
                let guest = view.to_guest(&host);
                reads.push((
                    trip(Cause::Reach, guest.as_deref(), &mark),
                    mark.history.clone(),
                ));
            }
        }
        // By label: the order of their names, which may be withheld, must not pick the one shown.
        reads.sort_by(|(one, ones), (other, others)| {
            (ones.stages(), &one.rule).cmp(&(others.stages(), &other.rule))
        });
        reads
    }

    /// Turns a command into the command line of the external runtime that is to run it.
    pub(in crate::supervisor) fn take_over(
        &self,
        command: &mut Command,
        id: &str,
        site: &Site,
        store: &Store,
    ) {
        let (Some(program), Program::Exec(argv)) = (&self.program, &command.program) else {
            return;
        };
        let is_scratch = |entry: &&sandbox::Entry| {
            matches!(entry.content, Content::Scratch) && !entry.guest.starts_with("/dev")
        };
        let scratch = site
            .layout
            .entries
            .iter()
            .filter(is_scratch)
            .map(|entry| (&entry.guest, false));
        let views = site
            .layout
            .views
            .iter()
            .map(|view| (&view.guest, view.read_only));
        let mounts = scratch.chain(views).map(|(guest, read_only)| Directory {
            guest: guest.clone(),
            read_only,
        });
        let bundle = Bundle {
            directory: &store.places().site(),
            id,
            argv,
            cwd: &command.cwd,
            env: &command.env,
            mounts: mounts.collect(),
            seccomp: sandbox::oci_profile(),
            masked: sandbox::HIDDEN_FROM_ROOT
                .map(|name| Path::new("/proc").join(name))
                .into(),
        };
        command.program = Program::Handover {
            argv: bundle.command_line(&self.manifest, program),
            config: bundle.config(),
        };
    }
}
