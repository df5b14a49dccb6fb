//! What a caller can count on, so that it need not find out by failing.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Serialize;

use super::runtimes::{Runtime, Standing, Trial};
use super::site::{Site, default_runtime};
use super::{BUILD, Supervisor};
use crate::diagnostic::Diagnostic;
use crate::policy::{AboveCeiling, Limits, Mode};
use crate::runtime::{Abilities, Kind, is_program};

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Capabilities {
    pub version: u32,
    pub build: String,
    pub mode: Mode,
    /// For calls that do not say.
    pub above_ceiling: AboveCeiling,
    pub mounts: Vec<MountReport>,
    pub default_runtime: String,
    pub runtimes: Vec<RuntimeReport>,
    pub limits: Limits,
    /// The hosts that the proxy may reach.
    pub hosts: Vec<String>,
    /// Every program on a command's `PATH`.
    pub programs: BTreeSet<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MountReport {
    pub path: PathBuf,
    pub read_only: bool,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct RuntimeReport {
    pub name: String,
    pub kind: Kind,
    pub description: String,
    pub standing: Standing,
    /// What it was proved to honour on this host.
    pub honours: Abilities,
    /// Why it honours less than it claims.
    pub diagnostics: Vec<Diagnostic>,
}

impl RuntimeReport {
    /// `trials` are those of flowlock's own runtimes, which have no stored proof.
    pub fn new(runtime: &Runtime, trials: &[Trial]) -> Self {
        let manifest = runtime.manifest.clone();
        let trial = trials.iter().find(|trial| trial.runtime == manifest.name);
        let failed = trial.filter(|trial| !trial.diagnostics.is_empty());
        Self {
            name: manifest.name,
            kind: manifest.kind,
            description: manifest.description,
            standing: runtime.standing,
            honours: failed.map_or_else(
                || runtime.abilities(),
                |trial| trial.proved.iter().copied().collect(),
            ),
            diagnostics: failed.map_or_else(
                || Vec::from_iter(runtime.objection()),
                |trial| trial.diagnostics.clone(),
            ),
        }
    }
}

impl Supervisor {
    pub fn capabilities(&self) -> Result<Capabilities, Vec<Diagnostic>> {
        let (site, runtimes) = (
            self.site(),
            Runtime::all(&self.store).map_err(|error| vec![error])?,
        );
        let trials = self
            .trials
            .get_or_init(|| Runtime::try_built_in(&runtimes, &self.store));
        let mounts = site.layout.mounts.iter().map(|mount| MountReport {
            path: mount.guest.clone(),
            read_only: mount.read_only,
        });
        let hosts = site.policy.network.iter().flat_map(|sink| &sink.hosts);
        Ok(Capabilities {
            version: 1,
            build: BUILD.into(),
            mode: site.policy.mode,
            above_ceiling: site.policy.above_ceiling,
            mounts: mounts.collect(),
            default_runtime: default_runtime(&site.policy).into(),
            runtimes: runtimes
                .iter()
                .map(|runtime| RuntimeReport::new(runtime, trials))
                .collect(),
            limits: site.policy.limits,
            hosts: hosts.map(ToString::to_string).collect(),
            programs: programs(&site),
        })
    }
}

/// The names in a data mount are left out, as they may be labelled.
fn programs(site: &Site) -> BTreeSet<String> {
    let layout = &site.layout;
    let tools = layout
        .views
        .iter()
        .filter(|view| view.read_only && !layout.mounts.contains(view));
    let shown = tools
        .map(|view| &*view.host)
        .chain(layout.shown().map(|(_, host)| host));
    let shown = Vec::from_iter(shown.filter_map(|host| host.canonicalize().ok()));
    let is_shown = |path: &Path| {
        path.canonicalize().is_ok_and(|real| {
            shown.iter().any(|shown| real.starts_with(shown))
                && !layout
                    .mounts
                    .iter()
                    .any(|mount| real.starts_with(&mount.host))
                && site.index.marks_at(&real).is_empty()
        })
    };
    let path = layout.env.get("PATH").map_or("", String::as_str);
    let directories = std::env::split_paths(path)
        .filter(|directory| directory.is_absolute() && is_shown(directory));
    let files = directories
        .flat_map(|directory| directory.read_dir())
        .flatten()
        .flatten();
    let present = files.filter(|file| is_program(&file.path()) && is_shown(&file.path()));
    present
        .filter_map(|file| file.file_name().into_string().ok())
        .collect()
}
