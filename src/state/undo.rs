//! Puts an earlier state back.
//!
//! The exact way starts a clone of that state's frozen copy in the kernel's place. Where there is no exact copy, the
//! variables way loads the pickles that differ into the running kernel.

use std::collections::HashSet;
use std::sync::Arc;

use tracing::debug;

use super::State;
use super::entry::{Contents, Versions};
use super::history::Target;
use super::plan::{Difference, loading_order};
use super::restore::to_carry;
use super::save::Job;
use crate::error::Error;
use crate::events::Undone;
use crate::session::{End, Fault, FrozenCopy, Session, StateStep, Task};
use crate::store::{Manifest, Progress, Serial, Store, Undo, Unit};
use crate::types::{Loss, Tie};

impl State {
    pub fn find(&self, target: Target) -> Result<Serial, Error> {
        self.history.find(target)
    }

    pub async fn undo(&mut self, session: &mut Session, serial: Serial) -> Result<Undone, Fault> {
        debug!(serial, "undoing");
        let head = self.history.get(serial).and_then(|entry| entry.label.head);
        let (undone, contents) = self.return_to(session, serial).await?;
        self.history.push_checkout(head, contents);
        let last_undo = Some(Undo { serial: self.history.present().serial, target: serial });
        self.record_progress(Progress { last_undo, ..self.progress });
        self.note_change();
        Ok(undone)
    }

    /// Keeps the present state for [`Self::roll_back`], until [`Self::unpin`].
    pub async fn pin(&mut self, session: &mut Session) -> Result<Serial, Fault> {
        let copy = if self.saves.copies_fall_short() { None } else { self.present_copy(session).await? };
        match copy {
            Some(copy) => _ = self.history.push(Some(copy)),
            None => _ = self.capture(session, None).await?,
        }
        let serial = self.history.present().serial;
        self.history.pin(Some(serial));
        Ok(serial)
    }

    pub fn unpin(&mut self) {
        self.history.pin(None);
        self.end_unkept_copies();
    }

    /// Takes back what a failed cell did. The cell stays in the history, as one that changed nothing.
    pub async fn roll_back(&mut self, session: &mut Session, serial: Serial) -> Result<Undone, Fault> {
        debug!(serial, "rolling back");
        session.await_interrupts().await?;
        if self.options.history.is_some() && self.due_in_kernel().is_some() {
            self.make_way(Some(session)).await?;
            self.unreported_failure =
                self.pickle_in_kernel(session, Job::Save(self.history.present().serial)).await?.err();
        }
        let returned = Fault::split(self.return_to(session, serial).await)?;
        match &returned {
            Ok((_, contents)) => self.history.push_checkout(self.history.present().head, contents.clone()),
            Err(_) => self.history.push_not_rolled_back(),
        }
        self.note_change();
        Ok(returned?.0)
    }

    /// Also gives what holds the state that the kernel is now in.
    async fn return_to(&mut self, session: &mut Session, serial: Serial) -> Result<(Undone, Contents), Fault> {
        let target = self.history.get(serial).ok_or(Error::StateLost(None))?.contents.clone();
        let tie = match target.exact_copy() {
            Ok(copy) => {
                let names = session.names.clone();
                match self.replace_kernel(session, &copy).await? {
                    Ok(()) => return self.after_replacement(session, names, &copy, target).await,
                    Err(tie) => tie,
                }
            }
            Err(tie) => tie,
        };
        debug!(serial, "going the variables way");
        let (snapshot, store) = (self.snapshot_of(Some(session), serial).await?, self.store().await?);
        let undone = self.load_variables(session, &store, &snapshot, &target.versions, &tie).await?;
        self.make_way(Some(session)).await?;
        self.saves.carry(to_carry(&snapshot.units, |unit| unit.carried));
        let copy = if self.is_kept() { session.freeze().await? } else { None };
        Ok((undone, Contents::new(copy.map(Arc::new), target.versions)))
    }

    /// The present kernel ends only once its replacement is ready. If that never happens, nothing has changed.
    async fn replace_kernel(&mut self, session: &mut Session, copy: &FrozenCopy) -> Result<Result<(), Tie>, Fault> {
        self.flush_files(session).await?;
        let Some(index) = self.parked.iter().position(|parked| parked.owns(copy)) else {
            return match session.prepare_replacement(copy).await {
                Ok(replacement) => Ok(Ok(session.replace_kernel(replacement, self.may_be_tied()).await?)),
                Err(tie) => Ok(Err(session.check_alive().map(|()| tie)?)),
            };
        };
        let replacement = match self.parked[index].prepare_replacement(copy).await {
            Ok(replacement) => replacement,
            Err(tie) => return Ok(Err(tie)),
        };
        session.retire_kernel(None).await;
        self.parked[index].replace_kernel(replacement, true).await?;
        session.hand_over_to(&mut self.parked[index]);
        std::mem::swap(session, &mut self.parked[index]);
        Ok(Ok(()))
    }

    pub(super) fn may_be_tied(&self) -> bool {
        let present = self.history.present_entry().filter(|_| self.is_kept());
        present.is_none_or(|entry| entry.contents.exact_copy().is_err())
    }

    /// The kernel is about to be killed, and what its cells have written to files must not be cut short.
    pub(super) async fn flush_files(&self, session: &mut Session) -> Result<(), End> {
        if self.may_be_tied() {
            let flush = Task::Invoke { function: "checkpoint.arrival.flush_files" };
            if let Err(error) = Fault::split(session.step(&flush, false, "null").await)? {
                tracing::warn!(code = ?error.code(), "could not flush the files of a kernel that is being replaced");
            }
        }
        Ok(())
    }

    async fn after_replacement(
        &mut self,
        session: &mut Session,
        names_before: Vec<String>,
        copy: &FrozenCopy,
        mut contents: Contents,
    ) -> Result<(Undone, Contents), Fault> {
        let mut undone = self.history.compare(&names_before, &session.names, &contents.versions);
        self.is_used = true;
        if copy.installs != session.installs() {
            undone.failed.extend(catch_up_with_installs(session).await?);
            contents = Contents::new(session.freeze().await?.map(Arc::new), contents.versions);
        }
        Ok((undone, contents))
    }

    /// Loads those of `target` that differ from the live ones.
    pub(super) async fn load_variables(
        &mut self,
        session: &mut Session,
        store: &Arc<Store>,
        target: &Manifest,
        versions: &Versions,
        tie: &Tie,
    ) -> Result<Undone, Fault> {
        let names = target.live_units().flat_map(Unit::names).cloned().collect();
        let live = self.capture(session, Some(names)).await?.manifest;
        let answer = session.step(&Task::Invoke { function: "snapshot.in_use.names" }, false, "null").await?;
        let mut in_use: HashSet<String> =
            answer.done.value.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
        in_use.retain(|name| !self.history.was_assigned(name, versions));
        let Difference { staying, to_load, rebound, removed, unsaved, in_use } =
            Difference::new(target, &live, &session.names, &in_use);

        let units = staying.into_iter().map(Into::into).collect();
        session.step(&Task::state(StateStep::Keep { units, names: &removed }), false, "").await?;
        let mut failed = self.loader.revert(session, store, target).await?;
        let mut to_retry = loading_order(to_load.iter().collect());
        let mut misses = self.loader.load_units(session, store, to_retry.clone()).await?;
        to_retry.retain(|unit| misses.get(&unit.id).is_some_and(|miss| miss.wants_memory));
        if !to_retry.is_empty() {
            // There is no room for both forms of these, so the one that is being undone goes first.
            let names: Vec<_> = to_retry.iter().flat_map(|unit| unit.names()).cloned().collect();
            session.step(&Task::state(StateStep::Forget { names: &names }), false, "").await?;
            misses.retain(|_, miss| !miss.wants_memory);
            misses.extend(self.loader.load_units(session, store, to_retry).await?);
        }
        failed.extend(self.loader.finish(session).await?);

        let mut restored = rebound;
        for unit in &to_load {
            match misses.get(&unit.id) {
                Some(miss) => failed.extend(unit.losses(&miss.to_string())),
                None => restored.extend(unit.names().cloned()),
            }
        }
        // The value of such a name is gone, and not kept.
        let unsaved: Vec<_> = unsaved.into_iter().filter(|name| !self.history.was_assigned(name, versions)).collect();
        let is_live: HashSet<_> = unsaved.iter().collect();
        failed.extend(target.skipped.iter().filter(|loss| !is_live.contains(&loss.name)).cloned());
        restored.sort();
        let (kept, inexact_reason) = ([unsaved, in_use.clone()].concat(), Some(tie.to_string()));
        Ok(Undone { restored, removed, kept, in_use, failed, exact: false, inexact_reason, files: None })
    }
}

/// Installs are not undone, and a copy from elsewhere may have some that this provisioner has not heard of.
pub(super) async fn catch_up_with_installs(session: &mut Session) -> Result<Option<Loss>, End> {
    let function = "checkpoint.arrival.catch_up_with_installs";
    session.begin_step(&Task::Invoke { function }, false, session.has_packages().to_string());
    session.follow().await?;
    let failure = session.finish_step().and_then(|answer| answer.done.failure);
    Ok(failure.map(|reason| Loss { name: "<packages>".into(), reason }))
}
