//! Takes the state from a kernel that has ended to the next one.
//!
//! A session whose kernel has ended is **parked** for as long as it has frozen copies: its supervisor lives on, and can
//! revive one of them or have it pickled.

use std::sync::Arc;

use tracing::debug;

use super::restore::Restored;
use super::undo::catch_up_with_installs;
use super::{Fate, State};
use crate::events::RestoreReport;
use crate::output::Capture;
use crate::session::{End, Fault, FinishedCell, FrozenCopy, Session, SessionEnd};
use crate::types::Tie;

/// What made kernels crash may be in their memory. After this many with no cell finished, the next is a new process.
const MAX_CRASHES_IN_A_ROW: u32 = 3;

impl State {
    /// Ends the kernel's processes. The session is parked if its frozen copies are of any use, and closed otherwise.
    pub async fn end_session(&mut self, mut session: Session, end: End) -> SessionEnd {
        self.record_cell(&mut session);
        self.has_kernel = false;
        self.history.pin(None);
        let is_requested = matches!(end, End::Killed | End::ShutDown);
        self.crashes_in_a_row += u32::from(!is_requested && end != End::Escalated);
        let keeps_copies = match end {
            End::ShutDown => false,
            End::Killed => self.options.history.is_some(),
            _ => self.is_kept(),
        };
        // A save in the kernel is read on until the kernel is gone, since its last frames name the value that ended it.
        let in_kernel = self.saves.in_kernel().cloned();
        if in_kernel.is_none() && (self.saves.needs_kernel() || !keeps_copies) {
            self.cancel_save().await;
        }
        // Only a session that is closed is sure to have delivered those frames.
        let is_cut_off = in_kernel.as_ref().is_some_and(|save| !save.release.initialized());
        let parks = keeps_copies && (!is_cut_off || self.history.copies().any(|copy| session.owns(copy)));
        let present = self.history.present_entry().and_then(|it| it.contents.exact_copy().ok());
        let since = present.filter(|copy| session.owns(copy) && !is_requested);
        if parks && session.has_supervisor() && session.retire_kernel(since.as_deref()).await {
            // Its last frames may have finished a cell.
            self.record_cell(&mut session);
            let left = session.leftovers(end);
            self.parked.push(session);
            if let Some(save) = in_kernel {
                save.note_end(&left);
                self.cancel_save().await;
            }
            return left;
        }
        self.history.end_copies(Tie::NoCopy, |copy| !keeps_copies || session.owns(copy));
        let mut left = session.close(end).await;
        in_kernel.into_iter().for_each(|save| save.note_end(&left));
        self.cancel_save().await;
        left.finished_cell.take().into_iter().for_each(|cell| self.record_finished(cell));
        self.close_unused_sessions();
        left
    }

    /// Records a kernel's end, in the middle of `dead_cell` if that is given. Gives what the next one will start from.
    pub async fn record_end(&mut self, dead_cell: Option<FinishedCell>, is_crash: bool) -> Option<Fate> {
        (self.has_kernel, self.is_used) = (false, false);
        if !self.is_kept() {
            self.cancel_save().await;
            self.history.clear();
            self.unlock_store();
            return None;
        }
        self.history.retry_present();
        self.history.push_death(dead_cell.as_ref());
        self.note_change();
        // So that the dead cell's result can say what will not come back.
        if is_crash && self.revivable().is_err() {
            self.save_for_new_process().await;
        }
        if self.history.copies().next().is_none() {
            // All that this can do is store an old snapshot under a new label.
            self.flush_without_kernel().await;
            if self.options.snapshot_dir.is_some() {
                self.unlock_store();
            }
        }
        let present = self.history.present_entry().filter(|entry| !entry.contents.is_empty())?;
        let snapshot = present.contents.snapshot.as_ref().filter(|_| self.revivable().is_err());
        Some(Fate { cell: present.label.cell, skipped: snapshot.map(|it| it.skipped.clone()).unwrap_or_default() })
    }

    /// The parked session and the copy from which the present state can be revived.
    fn revivable(&self) -> Result<(usize, Arc<FrozenCopy>), Tie> {
        let present = self.history.present_entry().ok_or(Tie::NoCopy)?;
        let copy = present.contents.exact_copy()?;
        if self.crashes_in_a_row >= MAX_CRASHES_IN_A_ROW {
            return Err(Tie::Crashes);
        }
        Ok((self.parked.iter().position(|session| session.owns(&copy)).ok_or(Tie::NoCopy)?, copy))
    }

    /// Makes sure that the present state has a snapshot, even if it has to fall back on an earlier state for that.
    async fn save_for_new_process(&mut self) {
        while let Some(present) = self.history.present_entry().cloned()
            && let Some(copy) = present.contents.copy
            && self.snapshot_of(None, present.label.serial).await.is_err()
        {
            self.history.end_copies(Tie::NoCopy, |each| std::ptr::eq(each, &*copy));
            self.history.push_death(None);
        }
    }

    /// Starts the next kernel from the last one's frozen copy, if it can. Otherwise it prepares for [`Self::restore`].
    pub async fn revive(&mut self, background: &mut Option<Capture>) -> Option<(Session, Restored)> {
        self.reason_to_restore = Tie::NoCopy;
        if self.parked.is_empty() {
            let present = self.history.present_entry();
            self.reason_to_restore = present.and_then(|it| it.contents.exact_copy().err()).unwrap_or(Tie::NoCopy);
            return None;
        }
        match self.revive_present().await {
            Ok((mut session, restored)) => {
                session.background = background.take().expect("no other session has it");
                self.has_kernel = true;
                return Some((session, restored));
            }
            Err(tie) => self.reason_to_restore = tie,
        }
        debug!("recovering the variables way");
        self.save_for_new_process().await;
        // A parked session would keep a remote job, for whose resources the next one may have to wait.
        if self.parked.iter().any(Session::is_remote) {
            let _ = self.flush(None, true).await;
            self.end_all_copies().await;
        }
        None
    }

    async fn revive_present(&mut self) -> Result<(Session, Restored), Tie> {
        let (index, copy) = self.revivable()?;
        let replacement = self.parked[index].prepare_replacement(&copy).await?;
        let session = &mut self.parked[index];
        let revived = async {
            session.replace_kernel(replacement, true).await?;
            if copy.installs == session.installs() { Ok(None) } else { catch_up_with_installs(session).await }
        };
        let Ok(failed) = revived.await else {
            session.retire_kernel(None).await;
            return Err(Tie::Failure("it did not start".into()));
        };
        let session = self.parked.remove(index);
        self.is_used = true;
        let report = RestoreReport::exact(session.names.clone(), failed, self.folder.clone());
        Ok((session, Restored::new(report, self.history.present().cell)))
    }

    /// Loads the present state's snapshot into a new process. If that ends it, see [`Self::values_to_avoid`].
    pub async fn restore(&mut self, session: &mut Session) -> Result<Option<Restored>, End> {
        self.make_way(Some(session)).await?;
        self.saves.reset();
        let Some(store) = self.store.clone().filter(|_| self.resumes) else { return Ok(None) };
        let latest = self.history.entries().rfind(|entry| entry.can_be_resumed() && entry.contents.snapshot.is_some());
        let snapshot = latest.and_then(|entry| entry.contents.snapshot.as_deref());
        let mut restored = self.loader.restore(session, &store, snapshot).await?;
        if let Some(restored) = &mut restored {
            restored.cell = restored.cell.max(latest.map_or(0, |entry| entry.label.cell));
            restored.report.inexact_reason = Some(self.reason_to_restore.to_string());
            self.saves.carry(restored.carried.clone());
            // A snapshot of our own is what keeps another harness's file from being imported again.
            self.is_used = restored.is_imported;
        }
        Ok(restored)
    }

    /// How many saved values have ended a kernel that was loading them. The next kernel passes over those.
    pub fn values_to_avoid(&self) -> usize {
        self.loader.poisoned.len()
    }

    /// Records the state that a new process begins with, which an undo of its first cell returns to.
    pub async fn record_start(&mut self, session: &mut Session) -> Result<(), End> {
        (self.has_kernel, self.resumes, self.crashes_in_a_row) = (true, self.is_kept(), 0);
        let has_copies = self.history.copies().next().is_some();
        if self.options.history.is_some() || (self.is_kept() && (self.is_used || has_copies)) {
            // The pickler is loaded now, so that no copy has to.
            if let Ok(answer) = Fault::split(session.warm().await)? {
                self.record_change(answer.copy);
            }
        }
        Ok(())
    }

    /// Ends every frozen copy and every parked session, and waits for that.
    pub async fn end_all_copies(&mut self) {
        self.cancel_save().await;
        self.history.end_copies(Tie::NoCopy, |_| true);
        self.close_unused_sessions();
        self.closing.close();
        self.closing.wait().await;
    }

    /// It must be waited for, since a save that is being committed changes which snapshots the store has.
    async fn cancel_save(&mut self) {
        self.saves.cancel();
        self.saves.finish(&mut self.history).await;
    }
}
