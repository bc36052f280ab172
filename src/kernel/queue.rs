//! What the host's thread and the driver share: whether a kernel is wanted, who waits for it, and the requests for it.
//!
//! The host's calls take effect here at once, under one lock, so requests keep their order and the status is never
//! stale. The driver follows behind. What it reports about a [`KernelRun`] that the host has ended is ignored.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, MutexGuard};
use serde::Serialize;
use tokio::sync::{Notify, mpsc};
use tokio_util::sync::CancellationToken;

use super::request::{Request, Work};
use crate::error::{Code, Error};
use crate::events::{Event, EventQueue, Reply, RequestId, RestoreReport, Stage};
use crate::runtime::clock::Moment;
use crate::types::Variables;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Lifecycle {
    /// No start has been asked for yet.
    #[default]
    Unobserved,
    Provisioning,
    Running,
    Shutdown,
    Disposed,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Status {
    pub state: Lifecycle,
    /// Counts the starts that succeeded.
    pub generation: u32,
    /// Counts the changes of state.
    pub revision: u32,
    pub pid: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
pub struct Shutdown {
    pub snapshot: bool,
    /// Whether open calls from Python to the host get a moment to finish.
    pub drain_host_requests: bool,
    /// Whether the provisioner ends with the kernel.
    pub is_final: bool,
}

/// One kernel, from the request for it to its exit.
pub struct KernelRun {
    pub host_environment: Arc<Variables>,
    /// Fires when this run must end at once.
    pub killed: CancellationToken,
    /// Fires when it must end in any way, after `killed` if that does.
    pub ending: CancellationToken,
    /// How it is to end gently, and when that was asked for.
    pub shutdown: OnceLock<(Shutdown, Moment)>,
}

/// The driver carries these out in turn.
pub enum Command {
    Run(Arc<KernelRun>),
    /// Resolve this request, now that every earlier run is over.
    Confirm(RequestId),
    /// Save what a kernel that has ended left unsaved, and resolve this request.
    Flush(RequestId),
    /// Clean up, resolve the request, and stop.
    Close {
        id: Option<RequestId>,
        snapshot: bool,
    },
}

/// The run that is wanted now.
struct Current {
    run: Arc<KernelRun>,
    stage: Option<Stage>,
    /// The requests that have joined its start.
    waiters: Vec<RequestId>,
    prewarmed: bool,
}

#[derive(Default)]
struct QueueState {
    status: Status,
    current: Option<Current>,
    requests: VecDeque<Request>,
    /// The request that the driver has taken, and whether it has been aborted since.
    taken: Option<(RequestId, bool)>,
    execution_count: u64,
    host_environment: Arc<Variables>,
    /// The parent of every run's `killed`, so that a kill also cuts an earlier shutdown short.
    kill: CancellationToken,
}

pub struct RequestQueue {
    shared: Mutex<QueueState>,
    commands: mpsc::UnboundedSender<Command>,
    changed: Notify,
    /// Fires once the host lets starts begin. It may hold them back until it is ready itself.
    pub gate: CancellationToken,
    pub events: Arc<EventQueue>,
}

/// The host's side.
impl RequestQueue {
    pub fn new(events: Arc<EventQueue>) -> (Arc<Self>, mpsc::UnboundedReceiver<Command>) {
        let (commands, receiver) = mpsc::unbounded_channel();
        let (shared, changed, gate) = Default::default();
        (Arc::new(Self { shared, commands, changed, gate, events }), receiver)
    }

    pub fn status(&self) -> Status {
        self.shared.lock().status
    }

    pub fn set_host_environment(&self, variables: Variables) {
        self.shared.lock().host_environment = Arc::new(variables);
    }

    /// Starts a kernel if there is none, and answers `id` when it is ready. Gives the stage that the start has reached.
    ///
    /// With no `id`, which is a prewarm, the start goes on even if all who wait for it abort.
    pub fn join(&self, id: Option<RequestId>) -> Option<Stage> {
        let mut shared = self.shared.lock();
        let answer = match shared.status.state {
            Lifecycle::Disposed => Err(Error::Disposed),
            Lifecycle::Running => Ok(Reply::Nothing),
            _ => {
                let current = self.current_or_new(&mut shared);
                current.waiters.extend(id);
                current.prewarmed |= id.is_none();
                return current.stage;
            }
        };
        self.events.answer(id?, answer);
        None
    }

    pub fn enqueue(&self, request: Request, aborted: bool) {
        let mut shared = self.shared.lock();
        if shared.status.state == Lifecycle::Disposed {
            self.events.answer(request.id, Err(Error::Disposed));
        } else if shared.current.is_none() && matches!(request.work, Work::Save) {
            self.command(Command::Flush(request.id));
        } else if shared.current.is_none() && !request.work.starts_kernel() {
            self.events.answer(request.id, Ok(Reply::Nothing));
        } else if aborted {
            self.events.answer(request.id, request.work.when_aborted(shared.execution_count));
        } else {
            self.current_or_new(&mut shared);
            shared.requests.push_back(request);
            drop(shared);
            self.changed.notify_one();
        }
    }

    pub fn abort(&self, id: RequestId) {
        let shared = &mut *self.shared.lock();
        if let Some((_, aborted)) = shared.taken.as_mut().filter(|(taken, _)| *taken == id) {
            *aborted = true;
        }
        let place = shared.requests.iter().position(|request| request.id == id);
        if let Some(request) = place.and_then(|place| shared.requests.remove(place)) {
            self.events.answer(id, request.work.when_aborted(shared.execution_count));
        }
        if let Some(current) = shared.current.as_mut().filter(|_| shared.status.state == Lifecycle::Provisioning) {
            if current.waiters.contains(&id) {
                current.waiters.retain(|&waiter| waiter != id);
                self.events.answer(id, Err(Error::Aborted));
            }
            let queued = shared.requests.iter().any(|request| request.work.starts_kernel());
            if current.waiters.is_empty() && !current.prewarmed && !queued {
                current.run.killed.cancel();
                self.end_run(shared, Some(Error::Aborted));
            }
        }
        self.changed.notify_one();
    }

    /// Ends the present run, gently if `shutdown` is given, and resolves `id` once its processes are gone.
    pub fn end(&self, id: Option<RequestId>, shutdown: Option<Shutdown>, dispose: bool) {
        let shared = &mut *self.shared.lock();
        match (shutdown, &shared.current) {
            (Some(shutdown), Some(current)) => _ = current.run.shutdown.set((shutdown, Moment::now())),
            (Some(_), None) => {}
            (None, _) => std::mem::take(&mut shared.kill).cancel(),
        }
        // Sent first: `end_run` may queue a new start, and the answer would then wait for that kernel's end.
        let closes = dispose && shared.status.state != Lifecycle::Disposed;
        if let Some(command) = if closes {
            Some(Command::Close { id, snapshot: shutdown.is_some_and(|it| it.snapshot) })
        } else {
            id.map(Command::Confirm)
        } {
            self.command(command);
        }
        let cancelled = Error::start(
            Code::StartFailed,
            "The Python kernel was stopped while it was starting",
            &["call again to start anew"],
        );
        let refusal = (shared.status.state == Lifecycle::Provisioning).then_some(cancelled);
        self.end_run(shared, if dispose { Some(Error::Disposed) } else { refusal });
        if closes {
            shared.set_state(Lifecycle::Disposed);
            shared.host_environment = Arc::default();
        }
    }

    fn command(&self, command: Command) {
        if let Err(mpsc::error::SendError(Command::Confirm(id) | Command::Flush(id))) = self.commands.send(command) {
            self.events.answer(id, Ok(Reply::Nothing));
        }
    }

    fn current_or_new<'a>(&self, shared: &'a mut QueueState) -> &'a mut Current {
        if shared.current.is_none() {
            shared.set_state(Lifecycle::Provisioning);
        }
        shared.current.get_or_insert_with(|| {
            let killed = shared.kill.child_token();
            let (host_environment, ending) = (shared.host_environment.clone(), CancellationToken::new());
            let run = Arc::new(KernelRun { host_environment, killed, ending, shutdown: OnceLock::new() });
            self.command(Command::Run(run.clone()));
            let stage = self.gate.is_cancelled().then_some(Stage::Starting);
            Current { run, stage, waiters: Vec::new(), prewarmed: false }
        })
    }

    /// With a `refusal`, every waiting request is rejected with it. Without one, queued cells get a new kernel.
    fn end_run(&self, shared: &mut QueueState, refusal: Option<Error>) {
        let Some(current) = shared.current.take() else { return };
        current.run.ending.cancel();
        self.changed.notify_one();
        shared.set_state(Lifecycle::Shutdown);
        let mut refused = current.waiters;
        if refusal.is_none() && shared.requests.iter().any(|request| request.work.starts_kernel()) {
            self.current_or_new(shared);
            return;
        }
        for request in shared.requests.drain(..) {
            if request.work.starts_kernel() {
                refused.push(request.id);
            } else {
                self.events.answer(request.id, Ok(Reply::Nothing));
            }
        }
        if let Some(error) = refusal {
            refused.into_iter().for_each(|id| self.events.answer(id, Err(error.clone())));
        }
    }
}

/// The driver's side.
impl RequestQueue {
    fn lock_during(&self, run: &KernelRun) -> Option<MutexGuard<'_, QueueState>> {
        let shared = self.shared.lock();
        shared.current.as_ref().is_some_and(|current| std::ptr::eq(&*current.run, run)).then_some(shared)
    }

    /// Returns at some point after a request was queued or aborted, or a run was ended. None of these is missed by a
    /// caller that looked just before it happened.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    pub fn report_stage(&self, run: &KernelRun, stage: Stage) {
        if let Some(current) = self.lock_during(run).as_mut().and_then(|shared| shared.current.as_mut())
            && current.stage < Some(stage)
        {
            current.stage = Some(stage);
            current.waiters.iter().for_each(|&id| self.events.push(Event::Stage { id, stage }, 0));
        }
    }

    /// Tells whoever waits for a start what it is doing.
    pub fn report_progress(&self, line: &str) {
        for &id in self.shared.lock().current.iter().flat_map(|current| &current.waiters) {
            self.events.push(Event::Progress { id, stage: line.into() }, 0);
        }
    }

    pub fn started(&self, run: &KernelRun, pid: Option<u32>, restore: Option<RestoreReport>) {
        if let Some(mut shared) = self.lock_during(run) {
            shared.set_state(Lifecycle::Running);
            shared.status.generation += 1;
            shared.status.pid = pid;
            self.events.push(Event::Started { restore }, 0);
            let waiters = shared.current.iter_mut().flat_map(|current| current.waiters.drain(..));
            waiters.for_each(|id| self.events.answer(id, Ok(Reply::Nothing)));
        }
    }

    /// Another process has taken the kernel's place.
    pub fn set_pid(&self, run: &KernelRun, pid: Option<u32>) {
        self.lock_during(run).iter_mut().for_each(|shared| shared.status.pid = pid);
    }

    /// The kernel has died, or with `failure`, never came up.
    pub fn ended(&self, run: &KernelRun, failure: Option<Error>) {
        if let Some(mut shared) = self.lock_during(run) {
            self.end_run(&mut shared, failure);
        }
    }

    /// Ends a start that only a prewarm has asked for, and says whether the run is over.
    pub fn end_unless_awaited(&self, run: &KernelRun) -> bool {
        let Some(mut shared) = self.lock_during(run) else { return true };
        let is_awaited = shared.current.iter().any(|current| !current.waiters.is_empty())
            || shared.requests.iter().any(|request| request.work.starts_kernel());
        if !is_awaited {
            self.end_run(&mut shared, None);
        }
        !is_awaited
    }

    pub fn first_in_queue(&self, run: &KernelRun) -> Option<RequestId> {
        self.lock_during(run)?.requests.front().map(|request| request.id)
    }

    pub fn has_queued_change(&self) -> bool {
        self.shared.lock().requests.iter().any(|request| request.work.changes_state())
    }

    pub fn take(&self, run: &KernelRun) -> Option<Request> {
        let mut shared = self.lock_during(run)?;
        let request = shared.requests.pop_front()?;
        shared.taken = Some((request.id, false));
        Some(request)
    }

    /// Rejects a request if it is still the first in the queue.
    pub fn reject_first(&self, id: RequestId, error: Error) {
        let mut shared = self.shared.lock();
        if shared.requests.front().is_some_and(|request| request.id == id) {
            shared.requests.pop_front();
            self.events.answer(id, Err(error));
        }
    }

    /// Puts the taken request back at the head of the queue, unless nobody wants it run any more.
    pub fn put_back(&self, request: Request) {
        let mut shared = self.shared.lock();
        if shared.status.state == Lifecycle::Disposed {
            self.events.answer(request.id, Err(Error::Disposed));
        } else if shared.taken == Some((request.id, true)) {
            self.events.answer(request.id, request.work.when_aborted(shared.execution_count));
        } else {
            self.current_or_new(&mut shared);
            shared.requests.push_front(request);
        }
    }

    pub fn is_aborted(&self, id: RequestId) -> bool {
        self.shared.lock().taken == Some((id, true))
    }

    pub fn execution_count(&self) -> u64 {
        self.shared.lock().execution_count
    }

    pub fn set_execution_count(&self, count: u64) {
        self.shared.lock().execution_count = count;
    }
}

impl QueueState {
    fn set_state(&mut self, state: Lifecycle) {
        self.status = Status { state, revision: self.status.revision.wrapping_add(1), pid: None, ..self.status };
    }
}
