//! What the host's thread and the driver share: which kernel is wanted, who waits for it, and the queue.
//!
//! A *life* runs from the wish for a kernel to that kernel's end. The desk ends a life at once, on the caller's thread;
//! the driver catches up, and whatever it reports about a life that is over is ignored.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, MutexGuard};
use serde::Serialize;
use tokio::sync::{Notify, mpsc};
use tokio_util::sync::CancellationToken;

use super::calls::Inbox;
use super::outbox::{Event, Outbox, Reply};
use super::request::{Request, RequestId};
use super::restore::RestoreReport;
use crate::error::Error;
use crate::runtime::clock::Moment;
use crate::types::Variables;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize)]
pub enum Stage {
    #[serde(rename = "Starting Python kernel...")]
    Starting,
    #[serde(rename = "Restoring Python state...")]
    Restoring,
    #[serde(rename = "Preparing Python runtime...")]
    Preparing,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    #[default]
    Unobserved,
    Provisioning,
    Running,
    Shutdown,
    Disposed,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Status {
    pub state: State,
    /// Counts the starts that succeeded.
    pub generation: u32,
    /// Counts the changes of state.
    pub revision: u32,
    pub pid: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
pub struct Shutdown {
    pub snapshot: bool,
    pub drain_host_requests: bool,
}

pub struct Life {
    pub host_environment: Arc<Variables>,
    /// Fires when this life must end at once.
    pub killed: CancellationToken,
    /// Fires when it must end in any way, after `killed` if that does.
    pub ending: CancellationToken,
    /// How it is to end gently, and when that was asked for.
    pub shutdown: OnceLock<(Shutdown, Moment)>,
}

/// The driver carries these out in turn.
pub enum Order {
    Live(Arc<Life>),
    /// Resolve this request, now that every earlier life is over.
    Confirm(RequestId),
    /// Clean up, resolve this request, and stop.
    Close(Option<RequestId>),
}

struct Current {
    life: Arc<Life>,
    stage: Option<Stage>,
    waiters: Vec<RequestId>,
    prewarmed: bool,
}

#[derive(Default)]
struct Books {
    status: Status,
    current: Option<Current>,
    queue: VecDeque<Request>,
    /// The request that the driver has taken, and whether it has been aborted since.
    taken: Option<(RequestId, bool)>,
    execution_count: u64,
    host_environment: Arc<Variables>,
    /// The parent of every life's `killed`, so that a kill also cuts an earlier shutdown short.
    kill: CancellationToken,
}

pub struct Desk {
    books: Mutex<Books>,
    orders: mpsc::UnboundedSender<Order>,
    changed: Notify,
    /// Fires when starts may begin.
    pub gate: CancellationToken,
    pub outbox: Outbox,
    pub inbox: Inbox,
}

/// The host's side.
impl Desk {
    pub fn new(outbox: Outbox) -> (Arc<Self>, mpsc::UnboundedReceiver<Order>) {
        let (orders, receiver) = mpsc::unbounded_channel();
        let (books, changed, gate, inbox) = Default::default();
        (Arc::new(Self { books, orders, changed, gate, outbox, inbox }), receiver)
    }

    pub fn status(&self) -> Status {
        self.books.lock().status
    }

    pub fn set_host_environment(&self, variables: Variables) {
        self.books.lock().host_environment = Arc::new(variables);
    }

    /// Joins the start, beginning one if need be. Without an `id` the start goes on whoever else leaves it.
    pub fn join(&self, id: Option<RequestId>) -> Option<Stage> {
        let mut books = self.books.lock();
        let answer = match books.status.state {
            State::Disposed => Err(Error::Disposed),
            State::Running => Ok(Reply::Nothing),
            _ => {
                let current = self.current_or_new(&mut books);
                current.waiters.extend(id);
                current.prewarmed |= id.is_none();
                return current.stage;
            }
        };
        self.outbox.settle(id?, answer);
        None
    }

    pub fn enqueue(&self, request: Request, aborted: bool) {
        let mut books = self.books.lock();
        if books.status.state == State::Disposed {
            self.outbox.settle(request.id, Err(Error::Disposed));
        } else if books.current.is_none() && !request.work.starts_kernel() {
            self.outbox.settle(request.id, Ok(Reply::Nothing));
        } else if aborted {
            self.outbox.settle(request.id, request.work.when_aborted(books.execution_count));
        } else {
            self.current_or_new(&mut books);
            books.queue.push_back(request);
            drop(books);
            self.changed.notify_one();
        }
    }

    pub fn abort(&self, id: RequestId) {
        let books = &mut *self.books.lock();
        if let Some((_, aborted)) = books.taken.as_mut().filter(|(taken, _)| *taken == id) {
            *aborted = true;
        }
        let place = books.queue.iter().position(|request| request.id == id);
        if let Some(request) = place.and_then(|place| books.queue.remove(place)) {
            self.outbox.settle(id, request.work.when_aborted(books.execution_count));
        }
        if let Some(current) = books.current.as_mut().filter(|_| books.status.state == State::Provisioning) {
            if current.waiters.contains(&id) {
                current.waiters.retain(|&waiter| waiter != id);
                self.outbox.settle(id, Err(Error::Aborted));
            }
            let queued = books.queue.iter().any(|request| request.work.starts_kernel());
            if current.waiters.is_empty() && !current.prewarmed && !queued {
                current.life.killed.cancel();
                self.end_life(books, Some(Error::Aborted));
            }
        }
        self.changed.notify_one();
    }

    /// Ends the present life, gently if `shutdown` is given, and resolves `id` once its processes are gone.
    pub fn end(&self, id: Option<RequestId>, shutdown: Option<Shutdown>, dispose: bool) {
        let books = &mut *self.books.lock();
        match (shutdown, &books.current) {
            (Some(shutdown), Some(current)) => _ = current.life.shutdown.set((shutdown, Moment::now())),
            (Some(_), None) => {}
            (None, _) => std::mem::take(&mut books.kill).cancel(),
        }
        // Before the life ends, since that may order the next.
        let closes = dispose && books.status.state != State::Disposed;
        if let Some(order) = if closes { Some(Order::Close(id)) } else { id.map(Order::Confirm) } {
            self.order(order);
        }
        let cancelled = Error::start("The Python kernel was stopped while it was starting", "call again to start anew");
        let refusal = (books.status.state == State::Provisioning).then_some(cancelled);
        self.end_life(books, if dispose { Some(Error::Disposed) } else { refusal });
        if closes {
            books.set_state(State::Disposed);
        }
    }

    fn order(&self, order: Order) {
        if let Err(mpsc::error::SendError(Order::Confirm(id))) = self.orders.send(order) {
            self.outbox.settle(id, Ok(Reply::Nothing));
        }
    }

    fn current_or_new<'a>(&self, books: &'a mut Books) -> &'a mut Current {
        if books.current.is_none() {
            books.set_state(State::Provisioning);
        }
        books.current.get_or_insert_with(|| {
            let killed = books.kill.child_token();
            let (host_environment, ending) = (books.host_environment.clone(), CancellationToken::new());
            let life = Arc::new(Life { host_environment, killed, ending, shutdown: OnceLock::new() });
            self.order(Order::Live(life.clone()));
            let stage = self.gate.is_cancelled().then_some(Stage::Starting);
            Current { life, stage, waiters: Vec::new(), prewarmed: false }
        })
    }

    /// With a `refusal`, all who wait get it. Without, queued cells get a new kernel.
    fn end_life(&self, books: &mut Books, refusal: Option<Error>) {
        let Some(current) = books.current.take() else { return };
        current.life.ending.cancel();
        self.changed.notify_one();
        books.set_state(State::Shutdown);
        let mut refused = current.waiters;
        if refusal.is_none() && books.queue.iter().any(|request| request.work.starts_kernel()) {
            self.current_or_new(books);
            return;
        }
        for request in books.queue.drain(..) {
            if request.work.starts_kernel() {
                refused.push(request.id);
            } else {
                self.outbox.settle(request.id, Ok(Reply::Nothing));
            }
        }
        if let Some(error) = refusal {
            refused.into_iter().for_each(|id| self.outbox.settle(id, Err(error.clone())));
        }
    }
}

/// The driver's side.
impl Desk {
    fn books_during(&self, life: &Life) -> Option<MutexGuard<'_, Books>> {
        let books = self.books.lock();
        books.current.as_ref().is_some_and(|current| std::ptr::eq(&*current.life, life)).then_some(books)
    }

    /// Returns at some point after a request was queued or aborted, or a life was ended. None of these is missed by a
    /// caller that looked just before it happened.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    pub fn reach(&self, life: &Life, stage: Stage) {
        if let Some(current) = self.books_during(life).as_mut().and_then(|books| books.current.as_mut())
            && current.stage < Some(stage)
        {
            current.stage = Some(stage);
            current.waiters.iter().for_each(|&id| self.outbox.push(Event::Stage { id, stage }, 0));
        }
    }

    /// Tells whoever waits for a start what it is doing.
    pub fn progress(&self, line: &str) {
        for &id in self.books.lock().current.iter().flat_map(|current| &current.waiters) {
            self.outbox.push(Event::Progress { id, stage: line.into() }, 0);
        }
    }

    pub fn started(&self, life: &Life, pid: Option<u32>, restore: Option<RestoreReport>) {
        if let Some(mut books) = self.books_during(life) {
            books.set_state(State::Running);
            books.status.generation += 1;
            books.status.pid = pid;
            self.outbox.push(Event::Started { restore }, 0);
            let waiters = books.current.iter_mut().flat_map(|current| current.waiters.drain(..));
            waiters.for_each(|id| self.outbox.settle(id, Ok(Reply::Nothing)));
        }
    }

    /// The kernel has died, or with `failure`, never came up.
    pub fn ended(&self, life: &Life, failure: Option<Error>) {
        if let Some(mut books) = self.books_during(life) {
            self.end_life(&mut books, failure);
        }
    }

    pub fn first_in_queue(&self, life: &Life) -> Option<RequestId> {
        self.books_during(life)?.queue.front().map(|request| request.id)
    }

    pub fn has_queued_change(&self) -> bool {
        self.books.lock().queue.iter().any(|request| request.work.changes_state())
    }

    pub fn take(&self, life: &Life) -> Option<Request> {
        let mut books = self.books_during(life)?;
        let request = books.queue.pop_front()?;
        books.taken = Some((request.id, false));
        Some(request)
    }

    /// Rejects a request if it is still the first in the queue.
    pub fn turn_away(&self, id: RequestId, error: Error) {
        let mut books = self.books.lock();
        if books.queue.front().is_some_and(|request| request.id == id) {
            books.queue.pop_front();
            self.outbox.settle(id, Err(error));
        }
    }

    /// Puts the taken request back at the head of the queue, unless nobody wants it run any more.
    pub fn put_back(&self, request: Request) {
        let mut books = self.books.lock();
        if books.status.state == State::Disposed {
            self.outbox.settle(request.id, Err(Error::Disposed));
        } else if books.taken == Some((request.id, true)) {
            self.outbox.settle(request.id, request.work.when_aborted(books.execution_count));
        } else {
            self.current_or_new(&mut books);
            books.queue.push_front(request);
        }
    }

    pub fn is_aborted(&self, id: RequestId) -> bool {
        self.books.lock().taken == Some((id, true))
    }

    pub fn execution_count(&self) -> u64 {
        self.books.lock().execution_count
    }

    pub fn set_execution_count(&self, count: u64) {
        self.books.lock().execution_count = count;
    }
}

impl Books {
    fn set_state(&mut self, state: State) {
        self.status = Status { state, revision: self.status.revision.wrapping_add(1), pid: None, ..self.status };
    }
}
