//! Saves that somebody waits for, or that keep the kernel itself busy.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::State;
use super::assembly::Received;
use super::entry::Entry;
use super::in_kernel::{KernelSave, Release};
use super::saver::Source;
use super::scheduler::{Priority, SaveOutcome};
use crate::error::Error;
use crate::events::Saved;
use crate::runtime::clock::{Moment, timeout};
use crate::session::{End, Fault, FrozenCopy, Session, StateStep, StopReason, Task};
use crate::store::{Manifest, Serial, Unit};

/// The bound on the saves of a shutdown, however steadily they are getting on.
const FINAL_SAVE_WAIT: Duration = Duration::from_secs(300);

pub(super) enum Job {
    Save(Serial),
    Describe(Vec<String>),
}

impl State {
    pub(super) fn start_save(&mut self, serial: Serial, priority: Priority) {
        self.repair_store();
        if let (Some(entry), Some(store)) = (self.history.get(serial), &self.store) {
            self.saves.start(entry, None, &self.history, store, priority);
        }
    }

    /// Keeps the failure of a save that nobody waited for, for the next result.
    pub(super) fn note_unawaited(&mut self, outcome: SaveOutcome) {
        if !self.saves.was_cancelled() {
            self.unreported_failure = outcome.err();
        }
    }

    /// When to call [`Self::begin_save_in_kernel`]. The kernel saves between cells where a frozen copy cannot be had, or
    /// cannot save everything.
    pub fn due_in_kernel(&self) -> Option<Instant> {
        let present = self.history.present_entry().filter(|_| self.is_kept())?;
        if self.saves.copies_fall_short() && self.saved_in_kernel != present.label.serial {
            return Some(self.saves.last_change());
        }
        let due = match self.options.history {
            _ if self.saves.saving() == Some(present.label.serial) => return None,
            // It cannot wait, since the next cell would overwrite a state that must be kept.
            Some(_) => self.saves.last_change(),
            // Beginning now would keep cells waiting until the last snapshot is on the disk.
            None if self.saves.is_saving() && self.saves.may_give_way() => return None,
            None => self.saves.due(),
        };
        (present.contents.is_empty() && present.failure.is_none()).then_some(due)
    }

    /// Has the kernel save the present state. Also gives whether it may be asked to give way to a request.
    ///
    /// Once it is released, call [`Self::release_kernel`]. The snapshot then goes to the disk in the background.
    pub async fn begin_save_in_kernel(
        &mut self,
        session: &mut Session,
    ) -> Result<Option<(Arc<KernelSave>, bool)>, End> {
        self.make_way(Some(session)).await?;
        let (serial, may_give_way) = (self.history.present().serial, self.saves.may_give_way());
        let begun = match self.saves.culprits().are_too_many() {
            true => Err("saving them has ended the kernel again and again".into()),
            false => self.begin_pickling(session, Job::Save(serial), false),
        };
        if let (Err(cause), Some(entry)) = (&begun, self.history.present_entry().cloned()) {
            self.history.note_save(&entry, Err(cause.clone()));
            (self.saved_in_kernel, self.unreported_failure) = (serial, Some(cause.clone()));
        }
        Ok(begun.ok().map(|save| (save, may_give_way)))
    }

    /// Waits for the end of the kernel's part in `save`.
    pub async fn release_kernel(session: &mut Session, save: &KernelSave) -> Result<(), End> {
        let release = loop {
            tokio::select! {
                biased;
                release = save.release.wait() => break release,
                advanced = session.advance() => advanced?,
            }
        };
        match (release, &mut session.active) {
            (Release::Stuck, _) => return Err(End::Escalated),
            (Release::Failed, Some(request)) => request.stop.stop(StopReason::Abort, Moment::now()),
            _ => {}
        }
        session.follow().await?;
        session.finish_step();
        Ok(())
    }

    /// Waits until what the kernel itself has saved is in the history.
    pub async fn settle(&mut self, session: &mut Session) -> Result<(), End> {
        if self.saves.in_kernel().is_some() { self.make_way(Some(session)).await } else { Ok(()) }
    }

    /// Waits for the running job. Meanwhile it reads the channels of the live session, if there is one.
    async fn outcome(&mut self, session: Option<&mut Session>) -> Result<Option<SaveOutcome>, End> {
        let Some(session) = session else { return Ok(self.saves.finish(&mut self.history).await) };
        loop {
            tokio::select! {
                biased;
                outcome = self.saves.finish(&mut self.history) => return Ok(outcome),
                advanced = session.advance() => advanced?,
            }
        }
    }

    /// Returns once no save is running. One of idle priority could take any time, so that is cancelled.
    pub(super) async fn make_way(&mut self, session: Option<&mut Session>) -> Result<(), End> {
        if self.saves.would_give_way_to(Priority::Awaited) {
            self.saves.cancel();
        }
        if let Some(outcome) = self.outcome(session).await? {
            self.note_unawaited(outcome);
        }
        Ok(())
    }

    /// Saves all that belongs in `snapshotDir`, without delay. With `everything`, also what no folder asks for.
    pub(super) async fn flush(&mut self, mut session: Option<&mut Session>, everything: bool) -> Result<(), End> {
        loop {
            self.make_way(session.as_deref_mut()).await?;
            let any = || self.history.entries().rfind(|entry| everything && entry.can_be_stored());
            let Some(entry) = self.to_store().next().or_else(any).filter(|_| self.store.is_some()) else {
                return Ok(());
            };
            self.start_save(entry.label.serial, Priority::Normal);
        }
    }

    /// The snapshot of that state, which is saved now if it has none.
    pub(super) async fn snapshot_of(
        &mut self,
        mut session: Option<&mut Session>,
        serial: Serial,
    ) -> Result<Arc<Manifest>, Fault> {
        self.store().await?;
        let needs_saving = |entry: &Entry| entry.contents.snapshot.is_none() && entry.contents.copy.is_some();
        if self.history.get(serial).is_some_and(needs_saving) {
            self.make_way(session.as_deref_mut()).await?;
        }
        if self.history.get(serial).is_some_and(needs_saving) {
            self.start_save(serial, Priority::Awaited);
            self.outcome(session).await?;
        }
        let entry = self.history.get(serial).ok_or(Error::StateLost(None))?;
        Ok(entry.contents.snapshot.clone().ok_or_else(|| Error::StateLost(entry.failure.clone()))?)
    }

    /// A frozen copy of the kernel as it is now. The last one will do if it is exact, since nothing can have run since.
    pub(super) async fn present_copy(&mut self, session: &mut Session) -> Result<Option<Arc<FrozenCopy>>, Fault> {
        let present = self.history.present_entry().filter(|_| self.is_kept());
        match present.and_then(|entry| entry.contents.exact_copy().ok()).filter(|copy| session.owns(copy)) {
            Some(copy) => Ok(Some(copy)),
            None => Ok(session.freeze().await?.map(Arc::new)),
        }
    }

    /// Saves the present state. With `only`, just describes those variables.
    pub(super) async fn capture(
        &mut self,
        session: &mut Session,
        only: Option<Vec<String>>,
    ) -> Result<Received, Fault> {
        self.store().await?;
        let copy = self.present_copy(session).await?;
        self.make_way(Some(session)).await?;
        let mut from_copy = None;
        if let Some(copy) = copy {
            match only.clone() {
                Some(names) => self.saves.start_describing(Source::Copy(copy), names),
                None => {
                    let serial = self.history.push(Some(copy));
                    self.start_save(serial, Priority::Awaited);
                }
            }
            let outcome = self.outcome(Some(session)).await?.ok_or(Error::Busy)?;
            self.end_unkept_copies();
            if !self.saves.copies_fall_short() {
                return Ok(outcome.map_err(Error::SaveFailed)?);
            }
            from_copy = outcome.ok();
        }
        let job = match only {
            Some(names) => Job::Describe(names),
            None if self.due_in_kernel().is_some() => Job::Save(self.history.present().serial),
            None => Job::Save(self.history.push_same_state()),
        };
        let from_kernel = self.pickle_in_kernel(session, job).await?;
        Ok(from_kernel.or_else(|cause| from_copy.ok_or(Error::SaveFailed(cause)))?)
    }

    pub(super) async fn pickle_in_kernel(&mut self, session: &mut Session, job: Job) -> Result<SaveOutcome, End> {
        match self.begin_pickling(session, job, true) {
            Ok(save) => Self::release_kernel(session, &save).await?,
            Err(cause) => return Ok(Err(cause)),
        }
        Ok(self.outcome(Some(session)).await?.expect("a job has just been started"))
    }

    fn begin_pickling(&mut self, session: &mut Session, job: Job, is_awaited: bool) -> Result<Arc<KernelSave>, String> {
        self.repair_store();
        let save = KernelSave::new(session.snapshots.clone(), is_awaited);
        let source = Source::Kernel(save.clone());
        let mut order =
            self.saves.order_for_kernel(if let Job::Describe(names) = &job { Some(names.clone()) } else { None });
        match job {
            Job::Describe(names) => self.saves.start_describing(source, names),
            Job::Save(serial) => {
                self.saved_in_kernel = serial;
                let (entry, store) = self.history.get(serial).zip(self.store.as_ref()).ok_or("there is no store")?;
                // A partial snapshot is of use only to a later kernel, and only if no frozen copy has more.
                let is_resumed = self.is_kept() || self.options.snapshot_dir.is_some();
                order.is_careful = is_resumed && self.history.copies().next().is_none();
                self.saves.start(entry, Some(source), &self.history, store, Priority::Awaited);
            }
        }
        session.begin_step(&Task::state(StateStep::Save { order: &order }), false, "");
        Ok(save)
    }

    /// The saves of a shutdown, after which no frozen copy is left. Gives the cause if the last state is lost.
    ///
    /// `is_final` says that no other kernel will follow, so only `snapshotDir` is worth saving to.
    pub async fn save_finally(
        &mut self,
        session: &mut Session,
        snapshot: bool,
        is_final: bool,
    ) -> Result<Option<String>, End> {
        let keeps_history = self.options.history.is_some() && !is_final;
        let saves_present = snapshot && (self.options.snapshot_dir.is_some() || keeps_history);
        if !saves_present && !keeps_history {
            return Ok(None);
        }
        let save = async {
            // Whoever shuts us down may not wait for long, so the latest state goes first.
            if self.saves.saving().is_some_and(|serial| serial != self.history.present().serial) {
                self.saves.cancel();
            }
            self.make_way(Some(session)).await?;
            self.repair_store();
            let is_needed = self.is_used
                || (self.store.as_ref().is_some_and(|it| it.latest().is_none()) && !session.names.is_empty());
            let captured = match saves_present && is_needed && !self.is_saved_whole() {
                true if session.is_free() => Fault::split(self.capture(session, None).await)?.map(drop),
                true => Err(Error::Busy),
                false => Ok(()),
            };
            self.history.retry_present();
            self.flush(Some(session), keeps_history).await?;
            let is_stored = self.history.present_entry().is_some_and(|entry| entry.is_stored());
            Ok(match captured {
                Ok(()) => None,
                Err(_) if self.is_kept() && (is_stored || self.unreported_failure.is_some()) => {
                    self.unreported_failure.take()
                }
                // There is no frozen copy to fall back on.
                Err(Error::SaveFailed(cause)) => Some(cause),
                Err(Error::Busy) => Some("a cell would not stop".into()),
                Err(error) => Some(error.to_string()),
            })
        };
        timeout(FINAL_SAVE_WAIT, save).await.unwrap_or(Ok(Some("it took too long".into())))
    }

    /// Whether another save could add nothing. A tied kernel's threads may have changed something since its last copy.
    fn is_saved_whole(&self) -> bool {
        let present = self.history.present_entry().filter(|entry| entry.is_stored());
        let snapshot = present.filter(|_| !self.may_be_tied()).and_then(|entry| entry.contents.snapshot.as_ref());
        snapshot.is_some_and(|snapshot| snapshot.skipped.is_empty())
    }

    /// Saves what a kernel that has ended left unsaved.
    pub async fn flush_without_kernel(&mut self) {
        timeout(FINAL_SAVE_WAIT, self.flush(None, false)).await;
    }

    /// Saves the present state, and with a `snapshotDir` the whole history. Gives nothing where no state is kept.
    pub async fn save(&mut self, session: &mut Session) -> Result<Option<Saved>, Fault> {
        if !self.is_kept() {
            return Ok(None);
        }
        let Received { manifest, bytes_written, .. } = self.capture(session, None).await?;
        self.flush(Some(session), false).await?;
        let mut saved: Vec<_> = manifest.live_units().flat_map(Unit::names).cloned().collect();
        saved.sort();
        let bytes = manifest.live_units().map(Unit::bytes).sum::<u64>() + manifest.surroundings.bytes;
        Ok(Some(Saved { saved, skipped: manifest.skipped, bytes, bytes_written, path: self.folder.clone() }))
    }

    /// Deletes the variables that are too large to save, and gives their names. Nothing where no state is kept.
    pub async fn prune(&mut self, session: &mut Session) -> Result<Option<Vec<String>>, Fault> {
        if !self.is_kept() {
            return Ok(None);
        }
        let mut pruned = Vec::new();
        // A value counts toward the variables that hold it only once its own name is gone.
        loop {
            let mut oversized = self.capture(session, None).await?.oversized;
            // A thread may bind a name again as often as we delete it.
            oversized.retain(|name| !pruned.contains(name));
            if oversized.is_empty() {
                return Ok(Some(pruned));
            }
            let answer = session.step(&Task::state(StateStep::Forget { names: &oversized }), true, "").await?;
            self.record_change(answer.copy);
            pruned.append(&mut oversized);
        }
    }
}
