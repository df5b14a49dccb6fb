//! Works out what a call needs of its runtime, and refuses it if the runtime lacks any of that.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::{Runtime, Standing};
use crate::diagnostic::{Code, Diagnostic, Level};
use crate::gate::Flow;
use crate::mark::{Mark, Origin, Reach, StoredLabel};
use crate::policy::{AboveCeiling, Mode, PathSet};
use crate::runtime::{Ability, Kind, Manifest};
use crate::sandbox::{Program, Sharing};
use crate::store::Store;
use crate::supervisor::admit::{Admitted, above_ceiling, quoted};
use crate::supervisor::call::Call;
use crate::supervisor::internal;
use crate::supervisor::site::Site;
use crate::view::Mount;

/// Each ability that a call needs, with a way to do without it, if there is one.
type Needs = BTreeMap<Ability, &'static str>;

pub(in crate::supervisor) struct Choice<'a> {
    pub runtime: Runtime,
    /// What the runtime cannot honour, where the call runs all the same.
    pub gap: Option<Diagnostic>,
    demand: Demand<'a>,
}

struct Demand<'a> {
    call: &'a Call,
    site: &'a Site,
    store: &'a Store,
    starts_labelled: bool,
    shares_a_loopback: bool,
}

pub(in crate::supervisor) fn choose<'a>(
    call: &'a Call,
    (admitted, sharing): (&Admitted, &Sharing),
    site: &'a Site,
    store: &'a Store,
) -> Result<Choice<'a>, Diagnostic> {
    let demand = Demand {
        call,
        site,
        store,
        starts_labelled: (admitted.starting_labels.iter())
            .any(|(_, history)| !history.full().is_public()),
        shares_a_loopback: !matches!(sharing, Sharing::None),
    };
    let name = site.runtime_name(call);
    let on_trust = site.setting.on_trust.clone();
    let Some(runtime) =
        on_trust.map_or_else(|| Runtime::named(name, store), |known| Ok(Some(known)))?
    else {
        let message = format!("there is no runtime `{}`", quoted(name));
        let fix = "add it with `flowlock runtime register`, or set `runtime` to another";
        let refusal = Diagnostic::refusal(Code::UnknownRuntime, message, fix);
        return Err(demand.with_alternatives(refusal, name));
    };
    // A canary has to run in order to find out what the runtime can do.
    let missing = match site.setting.on_trust {
        Some(_) => Needs::new(),
        None => demand.unmet_by(&runtime)?,
    };
    if missing.is_empty() {
        let gap = demand.unguarded(&runtime);
        return Ok(Choice {
            runtime,
            gap,
            demand,
        });
    }
    let mut refusal = demand.with_alternatives(shortfall(&runtime, &missing), name);
    let is_impossible = runtime.standing == Standing::NotInstalled
        || runtime.manifest.claims.is_empty()
        || missing.contains_key(&Ability::BuiltInEngine)
        || runtime.manifest.kind == Kind::Direct && !call.with.is_empty();
    if site.policy.mode.enforces() || is_impossible {
        return Err(refusal);
    }
    // Even `disabled` isolates, which an unproved runtime may not.
    if site.policy.mode == Mode::Disabled && missing.contains_key(&Ability::ClosedNetwork) {
        return Err(refusal);
    }
    refusal.level = Level::Warning;
    let gap = Some(refusal);
    Ok(Choice {
        runtime,
        gap,
        demand,
    })
}

impl Choice<'_> {
    /// For a runtime that turned out not to start on this host.
    pub fn with_alternatives(&self, refusal: Diagnostic) -> Diagnostic {
        self.demand
            .with_alternatives(refusal, &self.runtime.manifest.name)
    }

    /// Admission foresees every label but that of a file which appears in mid-call. Nobody can
    /// then say which writes carry it, so all that was writable does.
    pub fn label_unstaged_writes(&self, id: &str, flow: &Flow) -> Result<(), Diagnostic> {
        let Demand { site, store, .. } = &self.demand;
        let is_unforeseen = site.policy.mode.enforces() && !flow.history().full().is_public();
        if self.runtime.claims(Ability::StagedWrites) || !is_unforeseen {
            return Ok(());
        }
        let mark = Arc::new(Mark {
            reach: Reach::Inside,
            history: flow.history().clone(),
            origin: Origin::Landing(id.into()),
            stand_in: None,
        });
        let labels = self.demand.writable().map(|mount| StoredLabel {
            path: mount.host.clone(),
            mark: mark.clone(),
            is_tombstone: false,
        });
        let labels = Vec::from_iter(labels);
        store
            .write(|store| store.add_labels(&labels, &[]))
            .map_err(internal)
    }
}

fn shortfall(runtime: &Runtime, missing: &Needs) -> Diagnostic {
    let name = &runtime.manifest.name;
    let lost: Vec<_> = missing.keys().map(|ability| ability.loss()).collect();
    let lacks: Vec<_> = missing
        .keys()
        .map(|ability| format!("`{ability}`"))
        .collect();
    let refusal = runtime.objection().unwrap_or_else(|| {
        let (lacks, lost) = (lacks.join(" and "), lost.join("; "));
        let ways: Vec<_> = missing
            .values()
            .copied()
            .filter(|way| !way.is_empty())
            .collect();
        let or_else = (ways.len() == missing.len()).then(|| format!(", or {}", ways.join(" and ")));
        Diagnostic::refusal(
            Code::RuntimeCannotHonour,
            format!("the runtime `{name}` lacks {lacks}: {lost}"),
            format!(
                "set `runtime` to `{}`{}",
                Manifest::DEFAULT,
                or_else.unwrap_or_default()
            ),
        )
    });
    let missing: Vec<_> = missing.keys().collect();
    refusal
        .with("runtime", name)
        .with("missing", missing)
        .with("lost", lost)
}

impl Demand<'_> {
    fn writable(&self) -> impl Iterator<Item = &Mount> {
        self.site.layout.views.iter().filter(|view| !view.read_only)
    }

    fn unmet_by(&self, runtime: &Runtime) -> Result<Needs, Diagnostic> {
        // The usual case, which should not pay for a look at everything in reach.
        if runtime.manifest.kind == Kind::Tracked {
            return Ok(Needs::new());
        }
        let abilities = runtime.abilities();
        let mut needs = self.needs(abilities.contains(&Ability::StagedWrites))?;
        needs.retain(|ability, _| !abilities.contains(ability));
        Ok(needs)
    }

    /// Finding out whether writes need staging can take a walk, which `stages` makes pointless.
    fn needs(&self, stages: bool) -> Result<Needs, Diagnostic> {
        let (call, site, policy) = (self.call, self.site, &self.site.policy);
        let watch = site.index.watch().map_err(internal)?;
        let mut in_reach =
            (site.layout.views.iter()).flat_map(|view| watch.labelled_beneath(&view.host));
        let reaches_labels = in_reach.any(|(_, mark)| !mark.history.full().is_public());
        let may_be_labelled = self.starts_labelled
            || reaches_labels
            || self.shares_a_loopback
            || (policy.network.iter()).any(|sink| !sink.confidentiality.is_public());
        let must_hold = |view: &Mount| {
            let mut on_host = site.protected_on_host.iter().chain([&site.state]);
            may_be_labelled && policy.mode != Mode::Disabled
                || !call.may_change_files
                || on_host.any(|path| path.starts_with(&view.host))
                || policy.mode != Mode::Disabled
                    && holds_any(&policy.protect, &view.host, &view.guest)
        };
        let will_not_cross = above_ceiling(call, site) != AboveCeiling::Track;
        let read_only = "mount the workspace read-only with `--mount DIR:/workspace:ro`";
        let needs = [
            (true, Ability::ClosedNetwork, ""),
            (
                self.starts_labelled,
                Ability::InputLabels,
                "send no labelled input",
            ),
            (
                will_not_cross && reaches_labels,
                Ability::TrackedReads,
                "set `aboveCeiling` to `track`",
            ),
            (
                !stages && self.writable().any(must_hold),
                Ability::StagedWrites,
                read_only,
            ),
            (!call.with.is_empty(), Ability::StagedWrites, ""),
            (
                matches!(call.program, Program::Engine),
                Ability::BuiltInEngine,
                "",
            ),
        ];
        let needed = needs.into_iter().filter(|(is_needed, ..)| *is_needed);
        Ok(needed.map(|(_, ability, way)| (ability, way)).collect())
    }

    /// A warning, where nothing that `protect` names exists but the command could make it.
    fn unguarded(&self, runtime: &Runtime) -> Option<Diagnostic> {
        let policy = &self.site.policy;
        let is_exposed = !runtime.claims(Ability::StagedWrites)
            && policy.mode.enforces()
            && (self.writable()).any(|view| policy.protect.may_match_beneath(&view.guest));
        is_exposed.then(|| {
            let name = &runtime.manifest.name;
            let message = format!(
                "no protected path exists, but `{name}` cannot hold one that the command creates"
            );
            Diagnostic::warning(Code::RuntimeCannotHonour, message)
                .with("missing", [Ability::StagedWrites])
                .with("fix", format!("set `runtime` to `{}`", Manifest::DEFAULT))
        })
    }

    fn with_alternatives(&self, refusal: Diagnostic, failed: &str) -> Diagnostic {
        let has_fuse = std::fs::File::options()
            .read(true)
            .write(true)
            .open("/dev/fuse")
            .is_ok();
        let can_start = |runtime: &Runtime| match refusal.code {
            Code::UserNamespacesUnavailable | Code::InternalError => false,
            Code::FuseUnavailable | Code::OverlayUnavailable => {
                runtime.manifest.kind == Kind::Direct
            }
            _ => has_fuse || runtime.manifest.kind == Kind::Direct,
        };
        let serves = |runtime: &Runtime| {
            self.unmet_by(runtime)
                .is_ok_and(|missing| missing.is_empty())
        };
        let others = Runtime::all(self.store).unwrap_or_default().into_iter();
        let able = others
            .filter(|other| other.manifest.name != failed && can_start(other) && serves(other));
        let names: Vec<_> = able.map(|runtime| runtime.manifest.name).collect();
        // An image has only flowlock's own container to run in.
        refusal.with(
            "alternatives",
            if self.site.layout.image.is_some() {
                Vec::new()
            } else {
                names
            },
        )
    }
}

/// Whether a protected path, or a directory that is protected whole, exists at or beneath `host`.
fn holds_any(protect: &PathSet, host: &Path, guest: &Path) -> bool {
    let mut pending = vec![(host.to_owned(), guest.to_owned(), true)];
    while let Some((host, guest, is_directory)) = pending.pop() {
        if protect.matches(&guest) || protect.contains_all_beneath(&guest) {
            return true;
        }
        if is_directory && protect.may_match_beneath(&guest) {
            pending.extend(
                host.read_dir()
                    .into_iter()
                    .flatten()
                    .flatten()
                    .map(|entry| {
                        let is_directory = entry.file_type().is_ok_and(|kind| kind.is_dir());
                        (entry.path(), guest.join(entry.file_name()), is_directory)
                    }),
            );
        }
    }
    false
}
