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

/// Enough to send a request or a reply, and too few to be held by a flood of output.
const PACES_ON_CALLERS_THREAD: u32 = 4;

thread_local! {
    /// How many paces the task has left, while a caller is polling it.
    static PACES_LEFT: Cell<Option<u32>> = const { Cell::new(None) };
}

/// Await this in every turn of a loop that could go on without waiting. It hands the task back to the runtime.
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
    alarm: Arc<Alarm>,
}

/// Wakes the runtime's side of the task, unless a caller is about to do the polling.
#[derive(Default)]
struct Alarm {
    runtime: AtomicWaker,
    muted: AtomicBool,
    rang: AtomicBool,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.rang.store(true, SeqCst);
        if !self.muted.load(SeqCst) {
            self.runtime.wake();
        }
    }
}

impl EagerTask {
    pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Arc<Self> {
        let task = Arc::new(Self { work: Mutex::new(Some(Box::pin(work))), alarm: Arc::default() });
        let shared = task.clone();
        super::handle().spawn(std::future::poll_fn(move |context| {
            shared.alarm.runtime.register(context.waker());
            shared.poll(&mut shared.work.lock())
        }));
        task
    }

    fn poll(&self, work: &mut Work) -> Poll<()> {
        self.alarm.rang.store(false, SeqCst);
        if let Some(future) = work {
            std::task::ready!(future.as_mut().poll(&mut Context::from_waker(&Waker::from(self.alarm.clone()))));
        }
        *work = None;
        Poll::Ready(())
    }

    /// Calls `prod`, which gives the task something to do, and lets the task do it here unless it is busy elsewhere.
    pub fn advance_after(&self, prod: impl FnOnce()) {
        let Some(mut work) = self.work.try_lock().filter(|_| !self.alarm.rang.load(SeqCst)) else { return prod() };
        self.alarm.muted.store(true, SeqCst);
        prod();
        PACES_LEFT.set(Some(PACES_ON_CALLERS_THREAD));
        let finished = {
            let _runtime = super::handle().enter();
            self.poll(&mut work).is_ready()
        };
        PACES_LEFT.set(None);
        drop(work);
        self.alarm.muted.store(false, SeqCst);
        if finished || self.alarm.rang.load(SeqCst) {
            self.alarm.runtime.wake();
        }
    }
}
