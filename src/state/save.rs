//! Saves that somebody waits for, and the turns of those in the background.

use std::time::{Duration, Instant};

use super::State;
use super::assembly::Received;
use super::history::Contents;
use super::saver::Source;
use super::scheduler::SaveOutcome;
use crate::error::Error;
use crate::events::Saved;
use crate::runtime::clock::{Moment, timeout};
use crate::runtime::sleep_until;
use crate::session::{End, Fault, Session, StateStep, StopReason, Task};
use crate::store::{Serial, Unit};

/// The bound on the save of a shutdown, however steadily it is getting on.
const FINAL_SAVE_WAIT: Duration = Duration::from_secs(300);

impl State {
    /// Returns when a save in the background has started or ended. Cancel safe.
    pub async fn advance(&mut self) {
        if let Some(outcome) = self.saves.finish(&mut self.history).await {
            self.unreported_failure = outcome.err();
            return;
        }
        sleep_until(self.saves.next_due(&self.history)).await;
        self.start_next_save();
    }

    fn start_next_save(&mut self) -> bool {
        self.store.as_ref().is_some_and(|store| self.saves.start_next(&self.history, store))
    }

    /// Whether the next cell may begin, or the saves must catch up first.
    pub fn has_room(&self) -> bool {
        self.saves.has_room(&self.history)
    }

    /// When to call [`Self::save_in_kernel`]. Where no frozen copy can be had, the kernel saves between cells.
    pub fn due_in_kernel(&self) -> Option<Instant> {
        self.saves.due_in_kernel(&self.history)
    }

    pub async fn save_in_kernel(&mut self, session: &mut Session) -> Result<(), End> {
        self.finish_running_save(session).await?;
        self.unreported_failure = self.pickle_in_kernel(session, Job::Save(self.history.present().serial)).await?.err();
        Ok(())
    }

    /// Waits for the running job, and reads the session's channels meanwhile.
    async fn outcome(&mut self, session: &mut Session) -> Result<Option<SaveOutcome>, End> {
        loop {
            tokio::select! {
                biased;
                outcome = self.saves.finish(&mut self.history) => return Ok(outcome),
                advanced = session.advance() => advanced?,
            }
        }
    }

    pub(super) async fn finish_running_save(&mut self, session: &mut Session) -> Result<(), End> {
        if let Some(outcome) = self.outcome(session).await? {
            self.unreported_failure = outcome.err();
        }
        Ok(())
    }

    /// Saves all that is waiting, without delay.
    pub async fn flush(&mut self, session: &mut Session) -> Result<(), End> {
        while self.saves.is_saving() || self.start_next_save() {
            self.finish_running_save(session).await?;
        }
        Ok(())
    }

    /// Saves the frozen copies of a kernel that has ended, while its supervisor can still reach them.
    pub async fn rescue(&mut self, session: &mut Session) {
        self.record_cell(session);
        self.history.retry_present();
        while !self.saves.needs_kernel() && session.has_supervisor() && self.flush(session).await.is_err() {}
    }

    /// Saves that state now, unless it has been saved.
    pub(super) async fn save_entry(&mut self, session: &mut Session, serial: Serial) -> Result<(), Fault> {
        let store = self.store().await?;
        self.finish_running_save(session).await?;
        if let Some(entry) =
            self.history.get(serial).filter(|it| it.contents.snapshot.is_none() && it.contents.copy.is_some())
        {
            self.saves.start(entry, None, &self.history, &store, true);
            self.outcome(session).await?;
        }
        Ok(())
    }

    /// Saves the present state. With `only`, just describes those variables.
    pub(super) async fn capture(
        &mut self,
        session: &mut Session,
        only: Option<Vec<String>>,
    ) -> Result<Received, Fault> {
        let store = self.store().await?;
        let contents = Contents::of_copy(session.freeze().await?);
        self.finish_running_save(session).await?;
        let mut from_copy = None;
        if let Some(copy) = contents.copy.clone() {
            match only.clone() {
                Some(names) => self.saves.start_describing(Source::Copy(copy), names),
                None => {
                    let serial = self.history.push(contents);
                    let entry = self.history.get(serial).expect("the present state is always kept");
                    self.saves.start(entry, None, &self.history, &store, true);
                }
            }
            let received = self.outcome(session).await?.ok_or(Error::Busy)?.map_err(Error::SaveFailed)?;
            if !self.saves.kernel_may_do_better(&received.manifest) {
                return Ok(received);
            }
            from_copy = Some(received);
        }
        let job = match only {
            Some(names) => Job::Describe(names),
            None if self.due_in_kernel().is_some() => Job::Save(self.history.present().serial),
            None => Job::Save(self.history.push(Contents::default())),
        };
        let from_kernel = self.pickle_in_kernel(session, job).await?;
        Ok(from_kernel.or_else(|cause| from_copy.ok_or(Error::SaveFailed(cause)))?)
    }

    async fn pickle_in_kernel(&mut self, session: &mut Session, job: Job) -> Result<SaveOutcome, End> {
        let source = Source::Kernel(session.pid.unwrap_or_default(), session.snapshots.clone());
        let order =
            self.saves.order_for_kernel(if let Job::Describe(names) = &job { Some(names.clone()) } else { None });
        match job {
            Job::Describe(names) => self.saves.start_describing(source, names),
            Job::Save(serial) => {
                let (Some(entry), Some(store)) = (self.history.get(serial), &self.store) else {
                    return Ok(Err("there is no store".into()));
                };
                self.saves.start(entry, Some(source), &self.history, store, true);
            }
        }
        session.begin_step(&Task::state(StateStep::Save { order: &order }), false, "");
        let outcome = self.outcome(session).await?.expect("a job has just been started");
        if let (Err(_), Some(request)) = (&outcome, &mut session.active) {
            request.stop.stop(StopReason::Abort, Moment::now());
        }
        session.follow().await?;
        session.finish_step();
        Ok(outcome)
    }

    /// The save of a shutdown. Gives the cause if it fails.
    pub async fn save_finally(&mut self, session: &mut Session) -> Result<Option<String>, End> {
        let save = async {
            // The cells' threads may have changed something since the last copy was taken.
            let captured = match self.is_used && session.is_free() {
                true => Fault::split(self.capture(session, None).await)?.map(drop),
                false => Err(Error::Busy),
            };
            if !self.is_kept() {
                // There is no copy to fall back on.
                let error = captured.err().filter(|_| self.is_used);
                return Ok(error.and_then(|error| error.to_string().lines().next().map(Into::into)));
            }
            self.history.retry_present();
            self.flush(session).await?;
            Ok(self.unreported_failure.take().filter(|_| captured.is_err()))
        };
        timeout(FINAL_SAVE_WAIT, save).await.unwrap_or(Ok(Some("it took too long".into())))
    }

    /// Gives nothing where no state is kept.
    pub async fn save(&mut self, session: &mut Session) -> Result<Option<Saved>, Fault> {
        if !self.is_kept() {
            return Ok(None);
        }
        self.flush_history(session).await?;
        let Received { manifest, bytes_written, .. } = self.capture(session, None).await?;
        let mut saved: Vec<_> = manifest.live_units().flat_map(Unit::names).cloned().collect();
        saved.sort();
        let bytes = manifest.live_units().map(Unit::bytes).sum::<u64>() + manifest.surroundings.bytes;
        Ok(Some(Saved { saved, skipped: manifest.skipped, bytes, bytes_written, path: self.folder.clone() }))
    }

    pub async fn flush_history(&mut self, session: &mut Session) -> Result<(), End> {
        if self.options.history.is_some() { self.flush(session).await } else { Ok(()) }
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
            session.step(&Task::state(StateStep::Forget { names: &oversized }), false).await?;
            pruned.append(&mut oversized);
        }
    }
}

enum Job {
    Save(Serial),
    Describe(Vec<String>),
}
