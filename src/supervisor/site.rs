//! A policy in force over a set of mounts, with the index and the containers that go with it.

use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{io, thread};

use super::builder::Builder;
use super::call::Call;
use super::layout::{Image, Layout};
use super::ledger::StoreLedger;
use super::runtimes::Runtime;
use super::spares::Spares;
use super::{Config, state_unusable};
use crate::diagnostic::Diagnostic;
use crate::policy::Policy;
use crate::runtime::Manifest;
use crate::sandbox::Sandbox;
use crate::store::{StateDirectory, Store};
use crate::view::{Index, Quota};

/// How a site departs from the usual, which is the host's programs and no network.
#[derive(Clone, Default)]
pub(super) struct Setting {
    pub image: Option<Image>,
    pub inherits_network: bool,
    /// A runtime that is used without proof, in order to get one.
    pub on_trust: Option<Runtime>,
}

pub(super) struct Site {
    pub policy: Arc<Policy>,
    pub layout: Arc<Layout>,
    pub index: Arc<Index>,
    pub spares: Spares,
    /// The policy's file, and every link on the way to it.
    pub protected_on_host: Vec<PathBuf>,
    pub setting: Setting,
    pub state: PathBuf,
    policy_file: Option<PathBuf>,
    is_daemon: bool,
}

impl Site {
    /// The store is opened, and the mounts are scanned, while the first container is built.
    pub fn open(
        config: Config,
        setting: Setting,
        (state, sandbox): (&StateDirectory, &Arc<Sandbox>),
        open_store: impl FnOnce() -> io::Result<Arc<Store>> + Send,
    ) -> Result<(Self, Arc<Store>), Diagnostic> {
        let policy = Arc::new(config.policy);
        let layout = Arc::new(match &setting.image {
            Some(image) => Layout::over(image, &policy, config.mounts, state)?,
            None => Layout::new(&policy, config.mounts, state)?,
        });
        let builder = Builder {
            state: state.clone(),
            sandbox: sandbox.clone(),
            layout: layout.clone(),
            limits: policy.limits,
            inherits_network: setting.inherits_network,
        };
        let open_index = || {
            let store = open_store()?;
            store.keep_policy(&policy.digest, &policy.text)?;
            let (views, ledger) = (layout.views.clone(), Arc::new(StoreLedger(store.clone())));
            let index = Index::open(policy.clone(), views, state.to_path_buf(), ledger)?;
            io::Result::Ok((index, store))
        };
        let opened = thread::scope(|scope| {
            let opening = thread::Builder::new().spawn_scoped(scope, open_index)?;
            let usual = Manifest::kind_of(default_runtime(&policy));
            let spares = Spares::start(builder, usual, config.is_daemon);
            let opened = opening.join().unwrap_or_else(|panic| resume_unwind(panic));
            io::Result::Ok((opened?, spares?))
        });
        let ((index, store), spares) = opened.map_err(|error| state_unusable(state, &error))?;
        let site = Self {
            policy,
            layout,
            index,
            spares,
            protected_on_host: config.policy_file.as_deref().map_or_else(Vec::new, way_to),
            policy_file: config.policy_file,
            setting,
            state: state.to_path_buf(),
            is_daemon: config.is_daemon,
        };
        Ok((site, store))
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

    pub fn runtime_name<'a>(&'a self, call: &'a Call) -> &'a str {
        (call.runtime.as_deref()).unwrap_or(default_runtime(&self.policy))
    }

    pub fn quota(&self) -> Quota {
        Quota {
            bytes: self.policy.limits.staged_mib << 20,
            files: self.policy.limits.staged_files,
        }
    }
}

pub(super) fn default_runtime(policy: &Policy) -> &str {
    (policy.default_runtime.as_deref()).unwrap_or(Manifest::DEFAULT)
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
