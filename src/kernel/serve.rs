//! Runs the queue's requests on a live kernel, until that ends or is asked to.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::files::{Handover, finish_watch};
use super::options::Options;
use super::queue::{KernelRun, RequestQueue};
use super::request::{Effect, Request, SeedSlot, Work};
use super::results::{Results, SentCell};
use super::start::connect_to_fork;
use crate::error::{Code, Error};
use crate::events::{Event, Reply, RequestId, Undone};
use crate::files::Workspace;
use crate::packages::INSTALL_FUNCTION;
use crate::runtime::clock::{Moment, sleep_until};
use crate::session::{ActiveRequest, End, Fault, Limits, Progress, Session, Step, StopPolicy, StopReason, Task};
use crate::state::{Seed, SeedForm, SeedRequest, State, Target};

/// How long a shutdown gives open host calls.
const DRAIN_WAIT: Duration = Duration::from_secs(2);

/// The request that has left the queue. If the kernel ends, the driver answers it from this.
pub enum Unanswered {
    /// Its answer is made from what the session has captured.
    Cell(Request, SentCell),
    /// With the answer that it gets unless a better one comes.
    Other(RequestId, Result<Reply, Error>),
}

/// Its work can be cancelled at any `await`, by a kill. So all that must outlive it is borrowed from the driver.
pub struct Server<'a> {
    pub session: &'a mut Session,
    pub run: &'a KernelRun,
    pub options: &'a Options,
    pub queue: &'a RequestQueue,
    pub state: &'a mut State,
    pub files: &'a Arc<Workspace>,
    pub results: &'a mut Results,
    pub unanswered: &'a mut Option<Unanswered>,
    pub scratch: &'a Path,
    /// The kernel's pid as the host has last been told of it.
    pub pid: Option<u32>,
}

impl Server<'_> {
    pub async fn serve(&mut self) -> End {
        let served = async {
            self.resume_files().await;
            while let Some(request) = self.next_request().await? {
                self.handle(request).await?;
            }
            self.shut_down().await
        };
        served.await.unwrap_or_else(|end| end)
    }

    /// Waits for anything to happen, or for `until`.
    async fn wait(&mut self, until: Option<Moment>) -> Result<(), End> {
        tokio::select! {
            biased;
            () = self.state.advance() => {}
            advanced = self.session.advance() => advanced?,
            () = self.queue.changed() => {}
            () = sleep_until(until) => {}
        }
        self.state.record_cell(self.session);
        Ok(())
    }

    /// Waits until there is a request and the kernel is free for it. Gives nothing once the run is ending.
    async fn next_request(&mut self) -> Result<Option<Request>, End> {
        let mut blocked = None;
        while !self.run.ending.is_cancelled() {
            let until = if self.session.is_free() {
                let save_in = self.state.due_in_kernel().map(|due| due.saturating_duration_since(Instant::now()));
                if save_in.is_some_and(|wait| wait.is_zero()) {
                    if self.save_in_kernel().await?
                        && let Some(request) = self.queue.take(self.run)
                    {
                        return Ok(Some(request));
                    }
                    continue;
                }
                if let Some(request) = self.queue.take(self.run) {
                    return Ok(Some(request));
                }
                save_in.map(|wait| Moment::now() + wait)
            } else {
                self.press_stuck_cell(&mut blocked)
            };
            self.wait(until).await?;
        }
        Ok(None)
    }

    /// Has the kernel save between two requests. Says whether it has given way to the next one.
    async fn save_in_kernel(&mut self) -> Result<bool, End> {
        let Some((save, may_give_way)) = self.state.begin_save_in_kernel(self.session).await? else { return Ok(false) };
        let mut gives_way = false;
        while !save.release.initialized() {
            let (has_request, shutdown) = (self.queue.first_in_queue(self.run).is_some(), self.run.shutdown.get());
            save.is_awaited.store(has_request || shutdown.is_some(), Relaxed);
            // A shutdown makes its own save if it wants one. Only a history that goes on needs this state regardless.
            let is_unwanted = shutdown.is_some_and(|(how, _)| how.is_final || self.options.state.history.is_none());
            if !gives_way && (is_unwanted || (has_request && may_give_way)) {
                self.session.ask_to_give_way();
                gives_way = true;
            }
            tokio::select! {
                biased;
                _ = save.release.wait() => {}
                waited = self.wait(None) => waited?,
            }
        }
        State::release_kernel(self.session, &save).await?;
        Ok(gives_way && self.session.is_free())
    }

    /// While a cell that nobody waits for keeps the first request waiting, interrupts that cell, and in the end rejects
    /// that request. Gives when to call it again.
    fn press_stuck_cell(&mut self, blocked: &mut Option<(RequestId, StopPolicy)>) -> Option<Moment> {
        let (first, now) = (self.queue.first_in_queue(self.run)?, Moment::now());
        blocked.take_if(|(id, _)| *id != first);
        let (_, policy) = blocked.get_or_insert_with(|| (first, StopPolicy::behind_stuck_cell(now)));
        match policy.step(now) {
            // The cell may be cleaning up, which a request that only reads has no right to cut short.
            Some(Step::Interrupt) if self.queue.has_queued_change() => self.session.interrupt(),
            Some(Step::GiveUp | Step::Kill) => self.queue.reject_first(first, Error::Busy),
            Some(Step::Interrupt) | None => {}
        }
        policy.due()
    }

    async fn handle(&mut self, request: Request) -> Result<(), End> {
        let id = request.id;
        let if_kernel_ends = match request.work {
            Work::Cell { .. } => {
                Err(Error::failed(Code::KernelDied, "The Python kernel ended before this cell could begin"))
            }
            Work::ListNames | Work::TakeBackground | Work::Invoke { effect: Effect::Looks, .. } => Ok(Reply::Nothing),
            _ => Err(Error::failed(Code::KernelDied, "The Python kernel ended before it had finished this request")),
        };
        *self.unanswered = Some(Unanswered::Other(id, if_kernel_ends));
        // That of a cell which outlasted its result.
        finish_watch(self.files, self.state, false).await;
        let (session, state) = (&mut *self.session, &mut *self.state);
        if matches!(request.work, Work::Seed(..) | Work::Adopt(_) | Work::Checkpoints | Work::Undo(_)) {
            state.settle(session).await?;
        }
        let answer = match request.work {
            Work::Cell { ref code, options } => return self.run_cell(code.clone(), options, request).await,
            Work::ListNames => self.list_names(id).await,
            Work::TakeBackground => {
                Ok(self.results.of_background(&mut session.background).map_or(Reply::Nothing, Reply::Cell))
            }
            Work::Invoke { function, argument, effect } => self.invoke(id, &function, argument, effect).await,
            Work::ListFiles(folder, scope) => self.list_remote_files(id, &folder, scope).await,
            Work::Save => state.save(session).await.map(|it| it.map_or(Reply::Nothing, |it| Reply::Saved(it.into()))),
            Work::Prune => state.prune(session).await.map(|names| names.map_or(Reply::Nothing, Reply::Names)),
            Work::Seed(request, files, slot) => self.seed(request, files, &slot).await,
            Work::Adopt(slot) => {
                let seed = slot.lock().take();
                self.adopt(seed).await
            }
            Work::Checkpoints => Ok(Reply::Checkpoints(state.checkpoints())),
            Work::Undo(target) => self.undo(target).await,
        };
        if matches!(answer, Ok(Reply::Undone(_))) {
            self.results.note_undo(&self.session.names);
        }
        self.answer(id, Fault::split(answer)?);
        Ok(())
    }

    pub(super) fn answer(&mut self, id: RequestId, answer: Result<Reply, Error>) {
        *self.unanswered = None;
        if std::mem::replace(&mut self.pid, self.session.pid) != self.pid {
            self.queue.set_pid(self.run, self.session.local_pid());
        }
        self.queue.events.answer(id, answer);
    }

    async fn undo(&mut self, target: Target) -> Result<Reply, Fault> {
        let serial = self.state.find(target)?;
        self.watch_departure().await;
        let undone = Fault::split(self.state.undo(self.session, serial).await)?;
        let files = self.check_out_files(undone.is_ok().then_some(serial)).await?;
        Ok(Reply::Undone(Undone { files, ..undone? }))
    }

    async fn seed(&mut self, request: SeedRequest, files: Option<Handover>, slot: &SeedSlot) -> Result<Reply, Fault> {
        let at = request.at.map(|cell| self.state.find(Target::Cell(cell))).transpose()?;
        let files = match files {
            Some(how) => self.hand_files_over(how, at).await?,
            None => None,
        };
        let seed = self.state.seed(self.session, request, &self.options.temp_dir).await?;
        *slot.lock() = Some(Seed { files, ..seed });
        Ok(Reply::Nothing)
    }

    /// Makes another provisioner's state ours, as one more cell of the history.
    async fn adopt(&mut self, seed: Option<Seed>) -> Result<Reply, Fault> {
        let Seed { form, lineage, files } = seed.ok_or(Error::StateLost(None))?;
        let mut undone = match form {
            SeedForm::Snapshot(folder, tie) => self.state.adopt_snapshot(self.session, folder, &tie, &lineage).await?,
            SeedForm::Process(process) => {
                let (host, background) = (&self.results.host, self.results.new_background());
                let adopted = connect_to_fork(process, self.run, self.options, self.scratch, host, background).await?;
                self.state.adopt_process(self.session, adopted, &lineage).await?
            }
        };
        // After the fork's cells too, whose numbers are in the tracebacks of what they defined.
        let number = self.queue.execution_count().max(lineage.cell) + 1;
        self.queue.set_execution_count(number);
        self.state.record_adoption(self.session, number, lineage).await?;
        if let Some(offer) = files {
            undone.files = Some(self.accept_files(offer).await?);
        }
        Ok(Reply::Undone(undone))
    }

    async fn list_names(&mut self, id: RequestId) -> Result<Reply, Fault> {
        self.session.begin_step(&Task::Look, false, "");
        self.follow(Some(id)).await?;
        self.session.finish_step().ok_or(Error::Aborted)?;
        Ok(Reply::Names(self.session.public_names().cloned().collect()))
    }

    async fn invoke(
        &mut self,
        id: RequestId,
        function: &str,
        argument: String,
        effect: Effect,
    ) -> Result<Reply, Fault> {
        if function == INSTALL_FUNCTION {
            self.results.host.installer.allow_host_requirements(&argument);
        }
        let freeze = matches!(effect, Effect::Changes(_)) && self.state.is_kept();
        let limits = if matches!(effect, Effect::Evaluates) { self.options.cells } else { Limits::default() };
        let active = ActiveRequest { id: Some(id), ..self.session.new_request(&limits) };
        self.session.begin(active, &Task::Invoke { function }, freeze, argument);
        self.follow(Some(id)).await?;
        let stopped = match self.session.active.as_ref().and_then(|active| active.stop.reason()) {
            Some(StopReason::Deadline) => {
                Some(Error::failed(Code::TimedOut, "it took longer than the time limit of a cell"))
            }
            reason => reason.map(|_| Error::Aborted),
        };
        let answer = self.session.finish_step().ok_or_else(|| stopped.clone().unwrap_or(Error::Aborted))?;
        if let Effect::Changes(assigned) = effect {
            self.state.record_use(answer.copy, &assigned);
        }
        let failure = answer.done.failure.unwrap_or_default();
        let failed = || match function {
            INSTALL_FUNCTION => Error::Failed(self.results.host.installer.explain(failure)),
            _ => Error::failed(Code::RequestFailed, failure),
        };
        Ok(Reply::Json(answer.done.value.ok_or_else(|| stopped.unwrap_or_else(failed))?))
    }

    /// Follows a caller's request, which a shutdown can stop, or an abort of `id`.
    pub(super) async fn follow(&mut self, id: Option<RequestId>) -> Result<(), End> {
        loop {
            if self.run.killed.is_cancelled() {
                return Err(End::Killed);
            }
            let (now, draining) = (Moment::now(), self.draining_until());
            if let Some(active) = self.session.active.as_mut().filter(|active| active.answer.is_none()) {
                if self.run.shutdown.get().is_some() && draining.is_none() {
                    active.stop.hurry(now);
                } else if id.is_some_and(|id| self.queue.is_aborted(id)) {
                    active.stop.stop(StopReason::Abort, now);
                }
            }
            let Progress::Running(until) = self.session.enforce(now)? else { return Ok(()) };
            self.wait(until.into_iter().chain(draining).min()).await?;
        }
    }

    /// While a shutdown is giving open host calls time to finish, when that time is up.
    fn draining_until(&self) -> Option<Moment> {
        let (how, asked) = self.run.shutdown.get()?;
        let drains = how.drain_host_requests && self.session.has_open_calls();
        Some(*asked + DRAIN_WAIT).filter(|&until| drains && Moment::now() < until)
    }

    async fn shut_down(&mut self) -> Result<End, End> {
        let Some((how, _)) = self.run.shutdown.get().filter(|_| !self.run.killed.is_cancelled()) else {
            return Ok(End::Killed);
        };
        while let Some(until) = self.draining_until() {
            self.wait(Some(until)).await?;
        }
        self.session.await_interrupts().await?;
        if let Some(cause) = self.state.save_finally(self.session, how.snapshot, how.is_final).await? {
            // No result is left that could carry it.
            let message = format!("The Python kernel's last state could not be saved: {cause}");
            self.queue.events.push(Event::Warning { message }, 0);
        }
        if self.session.is_free() {
            self.session.ask_to_exit();
            self.session.wait_for_exit().await;
        }
        Ok(End::ShutDown)
    }
}
