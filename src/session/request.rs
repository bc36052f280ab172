//! Puts a request to the kernel, and follows it until it is answered, given up on or killed.

use std::time::Duration;

use bytes::Bytes;
use tracing::debug;

use super::active::{ActiveRequest, Limits};
use super::protocol::{Done, StateStep, Task, ToKernel};
use super::stop::{Step, StopPolicy};
use super::{End, FrozenCopy, Session};
use crate::error::{Code, Error};
use crate::events::Event;
use crate::frame::Frame;
use crate::output::Capture;
use crate::process::Peer;
use crate::runtime::clock::{Moment, sleep_until};

const WARM_WAIT: Duration = Duration::from_secs(30);

/// Why work with a kernel came to nothing.
pub enum Fault {
    Ended(End),
    /// The kernel lives on.
    Failed(Error),
}

impl From<End> for Fault {
    fn from(end: End) -> Self {
        Self::Ended(end)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Fault {
    /// Sets the kernel's end apart, for `?`.
    pub fn split<T>(result: Result<T, Self>) -> Result<Result<T, Error>, End> {
        match result {
            Ok(value) => Ok(Ok(value)),
            Err(Self::Failed(error)) => Ok(Err(error)),
            Err(Self::Ended(end)) => Err(end),
        }
    }
}

/// The kernel's answer to a request.
#[derive(Default)]
pub struct Answer {
    pub done: Done,
    /// Present if one was asked for and could be had. That of a cell is in [`Session::finished_cell`] instead.
    pub copy: Option<FrozenCopy>,
}

pub enum Progress {
    /// The kernel has answered, or the request's stop policy has given up on it.
    Over,
    /// Look again after the next event, and at this moment at the latest.
    Running(Option<Moment>),
}

impl Session {
    pub fn new_request(&self, limits: &Limits) -> ActiveRequest {
        ActiveRequest::new(Capture::new(&self.host.output_folder, limits.output_chars()), limits)
    }

    /// With `freeze`, the kernel takes a frozen copy before it answers.
    pub fn begin(&mut self, request: ActiveRequest, task: &Task<'_>, freeze: bool, body: impl Into<Bytes>) {
        self.fence(true);
        self.sequence += 1;
        (self.is_working, self.was_interrupted, self.waits_until) = (true, false, None);
        if let Some(id) = request.id.filter(|_| request.listeners.late_data) {
            self.host.events.push(Event::CellSent { id, sequence: self.sequence }, 0);
        }
        self.active = Some(request);
        self.process.send(Peer::Kernel, Frame::new(&ToKernel { id: self.sequence, freeze, task }, body));
    }

    /// Begins a request that is no cell, with no time limit.
    pub fn begin_step(&mut self, task: &Task<'_>, freeze: bool, body: impl Into<Bytes>) {
        self.begin(self.new_request(&Limits::default()), task, freeze, body);
    }

    /// Asks a kernel that is saving to stop, between two pieces of its work.
    pub fn ask_to_give_way(&mut self) {
        let request = ToKernel { id: self.sequence, freeze: false, task: &Task::GiveWay };
        self.process.send(Peer::Kernel, Frame::new(&request, ""));
    }

    /// Does what the active request's stop policy has come to by now.
    pub fn enforce(&mut self, now: Moment) -> Result<Progress, End> {
        let (pause, pause_changes) = self.pause(now);
        let Some(request) = self.active.as_mut().filter(|request| request.answer.is_none()) else {
            return Ok(Progress::Over);
        };
        request.stop.set_paused(pause, now);
        let (step, due) = (request.stop.step(now), request.stop.due());
        if let Some(step) = step {
            debug!(request = self.sequence, reason = ?request.stop.reason(), ?step, "stopping a request");
        }
        match step {
            Some(Step::Interrupt) => self.interrupt(),
            Some(Step::GiveUp) => return Ok(Progress::Over),
            Some(Step::Kill) => return Err(End::Escalated),
            None => {}
        }
        Ok(Progress::Running(due.into_iter().chain(pause_changes).min()))
    }

    /// Follows a request that only its own stop policy can stop.
    pub async fn follow(&mut self) -> Result<(), End> {
        while let Progress::Running(until) = self.enforce(Moment::now())? {
            tokio::select! {
                biased;
                advanced = self.advance() => advanced?,
                () = sleep_until(until) => {}
            }
        }
        Ok(())
    }

    /// Stops waiting for the request. If it is still running, what it writes from now on is background output.
    pub fn take_active(&mut self) -> Option<ActiveRequest> {
        if self.is_working {
            self.fence(true);
        }
        self.active.take()
    }

    /// Ends a request that is no cell, and gives its answer if it has one. What it wrote is background output.
    pub fn finish_step(&mut self) -> Option<Answer> {
        let ActiveRequest { capture, answer, .. } = self.take_active()?;
        capture.pass_to(&mut self.background);
        answer
    }

    /// A request that should take no time. It gives up if a cell's task is hogging the kernel.
    pub async fn step(&mut self, task: &Task<'_>, freeze: bool, body: impl Into<Bytes>) -> Result<Answer, Fault> {
        self.step_under(StopPolicy::without_interrupts, task, freeze, body).await
    }

    /// Loads the pickler, and takes a frozen copy. With a cold disk or a virus scanner, those imports can take a while.
    pub async fn warm(&mut self) -> Result<Answer, Fault> {
        self.step_under(|now| StopPolicy::giving_up_at(now + WARM_WAIT), &Task::state(StateStep::Warm), true, "").await
    }

    async fn step_under(
        &mut self,
        policy: fn(Moment) -> StopPolicy,
        task: &Task<'_>,
        freeze: bool,
        body: impl Into<Bytes>,
    ) -> Result<Answer, Fault> {
        self.await_interrupts().await?;
        if !self.is_free() {
            return Err(Error::Busy.into());
        }
        let stop = policy(Moment::now());
        self.begin(ActiveRequest { stop, ..self.new_request(&Limits::default()) }, task, freeze, body);
        self.follow().await?;
        let mut answer = self.finish_step().ok_or(Error::Busy)?;
        answer.done.failure.take().map_or(Ok(answer), |cause| Err(Error::failed(Code::RequestFailed, cause).into()))
    }

    /// Takes a frozen copy of the kernel, if one can be had.
    pub async fn freeze(&mut self) -> Result<Option<FrozenCopy>, Fault> {
        Ok(self.step(&Task::Look, true, "").await?.copy)
    }
}
