//! Runs the queue against a live kernel.

use std::time::{Duration, Instant};

use super::active::Active;
use super::death::End;
use super::desk::Life;
use super::driver::{Driver, Unanswered};
use super::options::Limits;
use super::outbox::Reply;
use super::protocol::{Done, Task};
use super::request::{Request, RequestId, Work};
use super::session::Session;
use super::stop::{Ladder, Step, StopReason};
use crate::error::Error;
use crate::packages::INSTALL_FUNCTION;
use crate::runtime::clock::{Moment, sleep_until};

/// How long a shutdown gives open host calls.
const DRAIN_WAIT: Duration = Duration::from_secs(2);

/// Why work with a kernel came to nothing.
pub(super) enum Fault {
    Ended(End),
    /// The kernel lives on.
    Failed(Error),
}

impl From<End> for Fault {
    fn from(end: End) -> Self {
        Self::Ended(end)
    }
}

impl Fault {
    pub fn failed(message: impl Into<String>) -> Self {
        Self::Failed(Error::Failed(message.into()))
    }

    /// Sets the kernel's end apart, for `?`.
    pub fn split<T>(result: Result<T, Self>) -> Result<Result<T, Error>, End> {
        match result {
            Ok(value) => Ok(Ok(value)),
            Err(Self::Failed(error)) => Ok(Err(error)),
            Err(Self::Ended(end)) => Err(end),
        }
    }
}

impl Driver {
    pub(super) async fn serve(&mut self, session: &mut Session, life: &Life) -> End {
        let served = async {
            while let Some(request) = self.next_request(session, life).await? {
                self.handle(session, life, request).await?;
            }
            self.shut_down(session, life).await
        };
        served.await.unwrap_or_else(|end| end)
    }

    async fn shut_down(&mut self, session: &mut Session, life: &Life) -> Result<End, End> {
        let Some((how, _)) = life.shutdown.get().filter(|_| !life.killed.is_cancelled()) else {
            return Ok(End::Killed);
        };
        while let Some(until) = draining_until(session, life) {
            self.wait(session, Some(until)).await?;
        }
        session.settle().await?;
        if how.snapshot && self.options.state.is_saved_at_shutdown() {
            self.save_finally(session, life).await?;
        }
        if session.is_free() {
            session.ask_to_exit();
            session.wait_for_exit(Self::EXIT_WAIT).await;
        }
        Ok(End::ShutDown)
    }

    /// Waits until there is a request and the kernel is free for it. Gives nothing once the life is ending.
    async fn next_request(&mut self, session: &mut Session, life: &Life) -> Result<Option<Request>, End> {
        let mut blocked: Option<(RequestId, Ladder)> = None;
        while !life.ending.is_cancelled() {
            let mut due;
            if session.is_free() {
                let owed_in = session.keeper.owed_by_kernel().map(|due| due.saturating_duration_since(Instant::now()));
                (blocked, due) = (None, owed_in.map(|wait| Moment::now() + wait));
                if owed_in.is_some_and(|wait| wait.is_zero()) {
                    self.save_what_is_owed(session, life).await?;
                    continue;
                }
                if let Some(request) = session.keeper.has_room().then(|| self.desk.take(life)).flatten() {
                    return Ok(Some(request));
                }
            } else {
                let (first, now) = (self.desk.first_in_queue(life), Moment::now());
                blocked = first.map(|id| match blocked.take() {
                    Some(same) if same.0 == id => same,
                    _ => (id, Ladder::behind_stuck_cell(now)),
                });
                due = None;
                if let Some((id, ladder)) = &mut blocked {
                    match ladder.step(now) {
                        // The cell may be cleaning up, which a request that only reads has no right to cut short.
                        Some(Step::Interrupt) if self.desk.has_queued_change() => session.interrupt(),
                        Some(Step::GiveUp | Step::Kill) => self.desk.turn_away(*id, Error::Busy),
                        Some(Step::Interrupt) | None => {}
                    }
                    due = ladder.due();
                }
            }
            self.wait(session, due).await?;
        }
        Ok(None)
    }

    async fn handle(&mut self, session: &mut Session, life: &Life, request: Request) -> Result<(), End> {
        let id = request.id;
        let if_it_dies = match request.work {
            Work::Cell { .. } => return self.run_cell(session, life, request).await,
            Work::ListNames | Work::Invoke { changes: false, .. } => Ok(Reply::Nothing),
            _ => Err(Error::Failed("The Python kernel ended before it had finished this request".into())),
        };
        self.unanswered = Some(Unanswered::Other(id, if_it_dies));
        let answer = match request.work {
            Work::Cell { .. } | Work::ListNames => self.list_names(session, life, id).await,
            Work::Invoke { function, argument, changes } => {
                self.invoke(session, life, id, &function, argument, changes).await
            }
            Work::Save => self.save_on_request(session, life).await,
            Work::Prune => self.prune(session, life).await,
            Work::Export(folder) => self.export(session, life, folder).await,
            Work::Checkpoints => self.checkpoints(session).await,
            Work::Undo(target) => self.undo(session, life, target).await,
        };
        self.answer(id, Fault::split(answer)?);
        Ok(())
    }

    pub(super) fn answer(&mut self, id: RequestId, answer: Result<Reply, Error>) {
        self.unanswered = None;
        self.desk.outbox.settle(id, answer);
    }

    async fn list_names(&self, session: &mut Session, life: &Life, id: RequestId) -> Result<Reply, Fault> {
        session.begin(self.new_active(&Limits::default()), &Task::Look, false, "");
        self.drive(session, life, Some(id)).await?;
        session.finish_step().ok_or(Fault::Failed(Error::Aborted))?;
        Ok(Reply::Names(session.public_names().cloned().collect()))
    }

    async fn invoke(
        &self,
        session: &mut Session,
        life: &Life,
        id: RequestId,
        function: &str,
        argument: String,
        changes: bool,
    ) -> Result<Reply, Fault> {
        if function == INSTALL_FUNCTION {
            self.installer.vouch_for(&argument);
        }
        let freeze = changes && self.options.state.is_kept();
        session.begin(self.new_active(&Limits::default()), &Task::Invoke { function }, freeze, argument);
        self.drive(session, life, Some(id)).await?;
        let was_stopped = session.active.as_ref().is_some_and(|active| active.ladder.reason().is_some());
        let done = session.finish_step().ok_or(Fault::Failed(Error::Aborted))?;
        if freeze {
            session.keeper.changed(done.copy);
        }
        match done.value {
            Some(json) => Ok(Reply::Json(json)),
            None if was_stopped => Err(Fault::Failed(Error::Aborted)),
            None => Err(Fault::failed(done.failure.unwrap_or_default())),
        }
    }

    /// A short request of our own.
    pub(super) async fn step(
        &self,
        session: &mut Session,
        life: &Life,
        task: &Task<'_>,
        freeze: bool,
    ) -> Result<Done, Fault> {
        session.settle().await?;
        if !session.is_free() {
            return Err(Fault::Failed(Error::Busy));
        }
        let ladder = Ladder::without_interrupts(Moment::now());
        session.begin(Active { ladder, ..self.new_active(&Limits::default()) }, task, freeze, "");
        self.drive(session, life, None).await?;
        match session.finish_step().ok_or(Fault::Failed(Error::Busy))? {
            Done { failure: Some(cause), .. } => Err(Fault::failed(cause)),
            done => Ok(done),
        }
    }

    /// Follows the active request until the kernel has answered it, or its ladder has given up on it.
    ///
    /// A `caller`'s request is stopped by an abort or a shutdown. One of our own is only stopped by its timeout.
    pub(super) async fn drive(&self, session: &mut Session, life: &Life, caller: Option<RequestId>) -> Result<(), End> {
        loop {
            let (now, draining) = (Moment::now(), draining_until(session, life));
            let (pause, pause_changes) = session.pause(now);
            let Some(active) = session.active.as_mut().filter(|active| active.done.is_none()) else { return Ok(()) };
            active.ladder.set_paused(pause, now);
            if life.killed.is_cancelled() {
                return Err(End::Killed);
            } else if caller.is_some() && life.shutdown.get().is_some() && draining.is_none() {
                active.ladder.hurry(now);
            } else if caller.is_some_and(|id| self.desk.is_aborted(id)) {
                active.ladder.stop(StopReason::Abort, now);
            }
            let step = active.ladder.step(now);
            let due = [active.ladder.due(), draining, pause_changes].into_iter().flatten().min();
            match step {
                Some(Step::Interrupt) => session.interrupt(),
                Some(Step::GiveUp) => return Ok(()),
                Some(Step::Kill) => return Err(End::Escalated),
                None => {}
            }
            self.wait(session, due).await?;
        }
    }

    /// Waits for anything to happen.
    pub(super) async fn wait(&self, session: &mut Session, until: Option<Moment>) -> Result<(), End> {
        tokio::select! {
            biased;
            advanced = session.advance() => advanced,
            () = self.desk.changed() => Ok(()),
            () = sleep_until(until) => Ok(()),
        }
    }
}

/// While a shutdown is giving open host calls time to finish, when that time is up.
fn draining_until(session: &Session, life: &Life) -> Option<Moment> {
    let (how, asked) = life.shutdown.get()?;
    let drains = how.drain_host_requests && !session.calls.is_empty();
    Some(*asked + DRAIN_WAIT).filter(|&until| drains && Moment::now() < until)
}
