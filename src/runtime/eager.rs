//! A task that the caller's thread can advance itself.
//!
//! Waking another thread takes about as long as Python does to run a small cell. So the thread that hands the task a
//! request also polls it, up to its next wait, and the request is on the wire before the call returns.

use std::cell::Cell;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;
use parking_lot::Mutex;

type Work = Option<Pin<Box<dyn Future<Output = ()> + Send>>>;

/// How often a task may pass [`pace`] on a caller's thread: enough to send a request or a reply, but not enough for a
/// flood of output to block the host's event loop.
const PACES_ON_CALLERS_THREAD: u32 = 4;

thread_local! {
    /// How many more times the task may pass [`pace`]. It is `None` unless a caller is polling the task.
    static PACES_LEFT: Cell<Option<u32>> = const { Cell::new(None) };
}

/// Await this in every iteration of a loop that may never wait. After a few iterations on a caller's thread, it moves
/// the task back to the runtime's thread.
pub async fn pace() {
    std::future::poll_fn(|context| match PACES_LEFT.get() {
        Some(0) => {
            context.waker().wake_by_ref();
            Poll::Pending
        }
        left => {
            PACES_LEFT.set(left.map(|left| left - 1));
            Poll::Ready(())
        }
    })
    .await;
}

pub struct EagerTask {
    work: Mutex<Work>,
    waker: Arc<TaskWaker>,
}

/// The task's waker. It wakes the runtime's thread, unless a caller is about to poll the task itself.
#[derive(Default)]
struct TaskWaker {
    runtime: AtomicWaker,
    muted: AtomicBool,
    woken: AtomicBool,
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.woken.store(true, SeqCst);
        if !self.muted.load(SeqCst) {
            self.runtime.wake();
        }
    }
}

impl EagerTask {
    pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Arc<Self> {
        let task = Arc::new(Self { work: Mutex::new(Some(Box::pin(work))), waker: Arc::default() });
        let shared = task.clone();
        super::handle().spawn(std::future::poll_fn(move |context| {
            shared.waker.runtime.register(context.waker());
            shared.poll(&mut shared.work.lock())
        }));
        task
    }

    fn poll(&self, work: &mut Work) -> Poll<()> {
        self.waker.woken.store(false, SeqCst);
        if let Some(future) = work {
            std::task::ready!(future.as_mut().poll(&mut Context::from_waker(&Waker::from(self.waker.clone()))));
        }
        *work = None;
        Poll::Ready(())
    }

    /// Calls `give_work`, which wakes the task, and then polls the task on this thread. If the task is running or
    /// already woken, the runtime's thread does the work instead.
    pub fn advance_after(&self, give_work: impl FnOnce()) {
        let Some(mut work) = self.work.try_lock().filter(|_| !self.waker.woken.load(SeqCst)) else {
            return give_work();
        };
        self.waker.muted.store(true, SeqCst);
        give_work();
        PACES_LEFT.set(Some(PACES_ON_CALLERS_THREAD));
        let finished = {
            let _runtime = super::handle().enter();
            self.poll(&mut work).is_ready()
        };
        PACES_LEFT.set(None);
        drop(work);
        self.waker.muted.store(false, SeqCst);
        if finished || self.waker.woken.load(SeqCst) {
            self.waker.runtime.wake();
        }
    }
}
