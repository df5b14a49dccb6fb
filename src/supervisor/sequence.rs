//! The sequence that every call goes through, whichever tool it is for.

use super::audit::Draft;
use super::builder::Prepared;
use super::call::Call;
use super::caller::Caller;
use super::execute::Execution;
use super::settle::Settlement;
use super::site::Site;
use super::tracker::Tracked;
use super::{Supervisor, admit, internal, recovery, runtimes};
use crate::diagnostic::Diagnostic;
use crate::gate::{Ending, FilesOutcome, Handles, Verdict};
use crate::label::Label;
use crate::store::{Handle, HandleKind, random_id};

/// What a tool has to go on when it words its answer.
pub(super) struct Conclusion<'a> {
    pub id: &'a str,
    pub tracked: &'a mut Tracked,
    pub ending: Ending,
    pub files: &'a FilesOutcome,
    pub names: &'a Handles,
    /// To be stored with the record if the answer gives it out.
    pub files_handle: Handle,
}

/// A tool's answer, and what must be committed before it is given.
pub(super) struct Answer<R> {
    pub reply: R,
    pub handles: Vec<Handle>,
    pub verdicts: Vec<Verdict>,
    /// The label of all that the reply discloses.
    pub disclosed: Label,
    /// The released text of stdout and of stderr.
    pub released: [String; 2],
    pub pattern_failed: bool,
}

pub(super) trait Reply {
    fn diagnostics(&mut self) -> &mut Vec<Diagnostic>;
}

impl Supervisor {
    /// A refusal is a list, because a repeated one comes with a note that says so.
    pub(super) fn transact<R: Reply>(
        &self,
        call: &Call,
        mut caller: Caller,
        answer: impl FnOnce(Conclusion) -> Answer<R>,
    ) -> Result<R, Vec<Diagnostic>> {
        let site = self.site();
        let turn = (!caller.party.is_job()).then(|| self.queue.wait_for_turn(&site.policy.limits));
        let _turn = turn.transpose().map_err(|busy| vec![busy])?;
        let mut draft = Draft::begin(call, &site, &self.store);
        let ran = admit::admit(call, &site, &self.store).and_then(|admitted| {
            recovery::recover_landings(&self.store).map_err(internal)?;
            let sharing = caller.party.sharing();
            let choice = runtimes::choose(call, (&admitted, &sharing), &site, &self.store)?;
            draft.notes = caller.notes.drain(..).chain(choice.gap.clone()).collect();
            let runtime = &choice.runtime;
            let prepared = site
                .spares
                .take(runtime.manifest.kind, &admitted.with, &sharing);
            let mut prepared = prepared.map_err(|refusal| choice.with_alternatives(refusal))?;
            let execution = Execution {
                call,
                admitted,
                runtime,
                site: &site,
                store: &self.store,
            };
            let reply = (execution.run(&mut prepared, caller).map_err(internal))
                .and_then(|ran| {
                    choice
                        .label_unstaged_writes(&prepared.id, &ran.0.flow)
                        .map(|()| ran)
                })
                .and_then(|ran| self.conclude(&site, &prepared, ran, &draft, answer));
            site.spares.discard(prepared);
            reply
        });
        ran.map_err(|refusal| draft.commit_refusal(refusal))
    }

    fn conclude<R: Reply>(
        &self,
        site: &Site,
        Prepared { id, staging, .. }: &Prepared,
        (mut tracked, ending): (Tracked, Ending),
        draft: &Draft,
        answer: impl FnOnce(Conclusion) -> Answer<R>,
    ) -> Result<R, Diagnostic> {
        let name = || random_id().map_err(internal);
        let names = Handles {
            stdout: name()?,
            stderr: name()?,
            files: name()?,
        };
        let settlement = Settlement {
            id,
            site,
            store: &self.store,
            staging,
            watch: &tracked.watch,
            flow: &tracked.flow,
            was_cancelled: ending.cancelled,
            may_change_files: draft.call.may_change_files,
            trees: self.store.data(&names.files),
        };
        let mut settled = settlement.settle();
        let files_handle = Handle {
            handle: names.files.clone(),
            execution: id.clone(),
            kind: HandleKind::Files,
            history: tracked.flow.history().clone(),
            details: serde_json::to_value(&settled.held).unwrap_or_default(),
            bytes: settled.held.bytes,
            is_expired: false,
        };
        let answer = answer(Conclusion {
            id,
            tracked: &mut tracked,
            ending,
            files: &settled.files.outcome,
            names: &names,
            files_handle,
        });
        let committed = draft.commit_run(id, &tracked, ending, &settled.files, answer);
        if committed.is_err() {
            for name in [&names.stdout, &names.stderr, &names.files] {
                let _ = self.store.remove_data(name);
            }
        }
        if let Some(landing) = settled.landing.take() {
            match committed {
                Ok(_) => landing.commit(),
                Err(_) => landing.undo().map_err(internal)?,
            }
            // Pins a source file that has just landed, before anyone can rename it unseen.
            let _ = site.index.sync();
        }
        committed.map_err(internal)
    }
}
