//! Takes each call through its sequence:
//!
//! request -> admit -> view -> sandbox -> gate -> land or hold -> audit -> response

mod admit;
mod audit;
mod bash;
mod builder;
mod caches;
mod call;
mod caller;
mod capabilities;
mod circle;
mod execute;
mod harness;
mod inspect;
mod jobs;
mod layout;
mod ledger;
mod network;
mod party;
mod pattern;
mod queue;
mod recovery;
mod runtimes;
mod sequence;
mod settle;
mod site;
mod spares;
mod spool;
mod tracker;
mod upkeep;

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use serde_json::json;

use crate::diagnostic::{Code, Diagnostic};
use crate::locked;
use crate::policy::Policy;
use crate::sandbox::Sandbox;
use crate::store::{Event, PolicyRef, Record, StateDirectory, Store};
use crate::view::Mount;
pub use bash::{BashRequest, Input};
pub use caller::{Caller, Remote};
pub use capabilities::{Capabilities, RuntimeReport};
pub use harness::{Context, HarnessCall, Network, Taint, run_for_harness};
pub use jobs::JobStarted;
pub use layout::Image;
pub(crate) use ledger::PinlessLedger;
pub use pattern::PatternRequest;
use queue::Queue;
pub(crate) use recovery::{lock_landing, recover};
pub use runtimes::{Runtime, Standing, Trial, check, register};
pub(crate) use settle::{PATIENCE, store_labels};
use site::{Setting, Site};
pub(crate) use tracker::passage;

/// The version and commit of this build.
pub const BUILD: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("FLOWLOCK_COMMIT"));

pub struct Config {
    pub policy: Policy,
    /// Always protected, so that no command can rewrite its own rules.
    pub policy_file: Option<PathBuf>,
    pub mounts: Vec<Mount>,
    pub state: PathBuf,
    /// Whether to keep containers ready, for a process that will take many calls.
    pub is_daemon: bool,
}

/// A one-shot command's container, begun before anything is known about its call.
pub struct HeadStart(Result<Sandbox, Diagnostic>);

impl HeadStart {
    /// Take it before reading any file or starting any thread: this process is forked.
    pub fn take() -> Self {
        Self(Sandbox::fork(crate::pattern::engine::main).map_err(Into::into))
    }
}

pub struct Supervisor {
    store: Arc<Store>,
    sandbox: Arc<Sandbox>,
    /// A call keeps the site that it began with, whatever is reloaded meanwhile.
    site: Mutex<Arc<Site>>,
    queue: Queue,
    jobs: Mutex<jobs::Jobs>,
    /// Of flowlock's own runtimes, which are tried when someone first asks.
    trials: OnceLock<Vec<Trial>>,
}

impl Supervisor {
    pub fn start(config: Config) -> Result<Self, Diagnostic> {
        Self::start_in(config, Setting::default(), Sandbox::start()?)
    }

    pub fn start_ahead(config: Config, HeadStart(sandbox): HeadStart) -> Result<Self, Diagnostic> {
        Self::start_in(config, Setting::default(), sandbox?)
    }

    fn start_in(config: Config, setting: Setting, sandbox: Sandbox) -> Result<Self, Diagnostic> {
        let (sandbox, is_daemon) = (Arc::new(sandbox), config.is_daemon);
        let state = StateDirectory::prepare(&config.state);
        let state = state.map_err(|error| state_unusable(&config.state, &error))?;
        let (site, store) = Site::open(config, setting, (&state, &sandbox), || {
            let store = Arc::new(Store::connect(state.clone())?);
            recovery::recover(&store)?;
            upkeep::start(&store, is_daemon);
            Ok(store)
        })?;
        Ok(Self {
            store,
            sandbox,
            site: Mutex::new(Arc::new(site)),
            queue: Queue::default(),
            jobs: Mutex::default(),
            trials: OnceLock::new(),
        })
    }

    /// Puts a new policy in force for later calls. On failure the old one stays.
    pub fn reload(&self, policy: Result<Policy, Diagnostic>) -> Result<(), Diagnostic> {
        let old = self.site();
        let new = policy.and_then(|policy| {
            let (config, setting) = (old.config_with(policy), old.setting.clone());
            let host = (self.store.places(), &self.sandbox);
            Ok(Site::open(config, setting, host, || Ok(self.store.clone()))?.0)
        });
        let from = PolicyRef::from(&*old.policy);
        let event = match &new {
            Ok(new) => {
                let to = PolicyRef::from(&*new.policy);
                Event::now("policy-reloaded", json!({"from": from, "to": to}))
            }
            Err(error) => Event::now("policy-rejected", json!({"kept": from, "error": error})),
        };
        let record = Record::Event(event.map_err(internal)?);
        (self.store.write(|store| store.append(&record))).map_err(internal)?;
        *locked(&self.site) = Arc::new(new?);
        Ok(())
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.site().policy.clone()
    }

    /// Whether any call is running or waiting.
    pub fn is_busy(&self) -> bool {
        !self.queue.is_empty()
    }

    fn site(&self) -> Arc<Site> {
        locked(&self.site).clone()
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        if let Some(inotify) = self.site().index.inotify() {
            self.sandbox.launcher.outlive(inotify);
        }
    }
}

pub fn state_unusable(directory: &std::path::Path, error: &dyn Display) -> Diagnostic {
    let message = format!(
        "cannot use the state directory `{}`: {error}",
        directory.display()
    );
    let fix = "give `--state` or `FLOWLOCK_STATE` a directory of your own, on a disk with room";
    Diagnostic::refusal(Code::StateUnusable, message, fix)
}

/// The cause goes to the log only: it may hold host paths, or names that the caller may not see.
pub fn internal(error: impl Display) -> Diagnostic {
    tracing::error!(%error, "a call failed inside flowlock");
    let message = "flowlock failed, so nothing was released and nothing landed";
    let fix = "see flowlock's log, and check that its state directory is writable and has room";
    Diagnostic::refusal(Code::InternalError, message, fix)
}
