//! A task that the caller's thread can advance itself.
//!
//! Waking another thread takes about as long as Python does to run a small cell. So the thread that hands the task a
//! request also polls it, up to its next wait, and the request is on the wire before the call returns.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;
use parking_lot::Mutex;

type Work = Option<Pin<Box<dyn Future<Output = ()> + Send>>>;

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
        let finished = {
            let _runtime = super::handle().enter();
            self.poll(&mut work).is_ready()
        };
        drop(work);
        self.alarm.muted.store(false, SeqCst);
        if finished || self.alarm.rang.load(SeqCst) {
            self.alarm.runtime.wake();
        }
    }
}
