//! A policy in force over a set of mounts, with the index and the containers that go with it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::layout::Layout;
use super::ledger::StoreLedger;
use super::spares::{Builder, Spares};
use super::{Config, state_unusable};
use crate::diagnostic::Diagnostic;
use crate::policy::Policy;
use crate::sandbox::Sandbox;
use crate::store::Store;
use crate::view::{Index, Quota};

pub(super) struct Site {
    pub policy: Arc<Policy>,
    pub layout: Arc<Layout>,
    pub index: Arc<Index>,
    pub spares: Spares,
    /// The policy's file, and every link on the way to it.
    pub protected_on_host: Vec<PathBuf>,
    policy_file: Option<PathBuf>,
    state: PathBuf,
    is_daemon: bool,
}

impl Site {
    pub fn open(
        config: Config,
        store: &Arc<Store>,
        sandbox: &Arc<Sandbox>,
    ) -> Result<Self, Diagnostic> {
        let (policy, state) = (Arc::new(config.policy), store.directory().to_owned());
        let layout = Arc::new(Layout::new(&policy, config.mounts, &state)?);
        let builder = Builder {
            store: store.clone(),
            sandbox: sandbox.clone(),
            layout: layout.clone(),
            limits: policy.limits,
        };
        let ledger = Arc::new(StoreLedger(store.clone()));
        let open = || {
            // First, so that a container is built while the index scans.
            let spares = Spares::start(builder, config.is_daemon)?;
            store.keep_policy(&policy.digest, &policy.text)?;
            let index = Index::open(policy.clone(), layout.views.clone(), state.clone(), ledger)?;
            std::io::Result::Ok((spares, index))
        };
        let (spares, index) = open().map_err(|error| state_unusable(&state, &error))?;
        Ok(Self {
            policy,
            layout,
            index,
            spares,
            protected_on_host: config.policy_file.as_deref().map_or_else(Vec::new, way_to),
            policy_file: config.policy_file,
            state,
            is_daemon: config.is_daemon,
        })
    }

    pub fn config_with(&self, policy: Policy) -> Config {
        Config {
            policy,
            policy_file: self.policy_file.clone(),
            mounts: self.layout.mounts.clone(),
            state: self.state.clone(),
            is_daemon: self.is_daemon,
        }
    }

    pub fn quota(&self) -> Quota {
        Quota {
            bytes: self.policy.limits.staged_mib << 20,
            files: self.policy.limits.staged_files,
        }
    }
}

fn way_to(file: &Path) -> Vec<PathBuf> {
    const MOST_HOPS: usize = 40;
    let mut way = Vec::from_iter(file.canonicalize());
    let mut pending = Vec::from_iter(std::path::absolute(file));
    while let Some(path) = pending.pop().filter(|_| way.len() < MOST_HOPS) {
        let locate = |link: &Path| {
            let directory = link.parent()?.canonicalize().ok()?;
            Some((
                directory.join(link.file_name()?),
                directory.join(link.read_link().ok()?),
            ))
        };
        for (link, destination) in path.ancestors().filter_map(locate) {
            way.push(link);
            pending.push(destination);
        }
    }
    way
}
