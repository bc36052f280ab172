//! Our end of a child's stdout or stderr.
//!
//! tokio's pipe reads ahead, into a buffer that cannot be asked what it holds. Text that the kernel wrote before a
//! frame could then arrive after it. So this one waits on the system's thread pool, and reads only when it is asked to.

use std::ffi::c_void;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll};
use std::{io, ptr};

use futures_util::task::AtomicWaker;
use windows_sys::Win32::System::Threading::{
    CloseThreadpoolWait, CreateThreadpoolWait, PTP_CALLBACK_INSTANCE, PTP_WAIT, SetThreadpoolWait,
    WaitForThreadpoolWaitCallbacks,
};

use super::named_pipe::{self, End};

/// The reading end of a pipe.
pub struct Pipe {
    /// Dropped first, since it watches an event of `end`.
    watch: Watch,
    end: End,
    is_closed: bool,
}

impl Pipe {
    /// Also returns the writing end, for the child.
    pub fn new() -> io::Result<(Self, OwnedHandle)> {
        let (ours, theirs) = named_pipe::from_child()?;
        Ok((Self { watch: Watch::new()?, end: End::new(ours)?, is_closed: false }, theirs))
    }

    /// Reads the next bytes. At the end of the file it returns none, once, and then stays pending.
    pub fn poll_read(&mut self, context: &mut Context<'_>) -> Poll<Vec<u8>> {
        self.watch.shared.waker.register(context.waker());
        if self.is_closed || self.watch.shared.is_armed.load(SeqCst) {
            return Poll::Pending;
        }
        match self.end.read_waiting() {
            Ok(bytes) if !bytes.is_empty() => return Poll::Ready(bytes),
            Ok(_) if self.end.readable().map(|event| self.watch.arm(event)).is_ok() => return Poll::Pending,
            _ => self.is_closed = true,
        }
        Poll::Ready(Vec::new())
    }

    /// Reads exactly what the pipe holds now, so that a child which keeps writing cannot keep us reading.
    pub fn read_waiting(&mut self) -> Vec<u8> {
        self.end.read_waiting().unwrap_or_default()
    }
}

/// Wakes a task when an event is set.
struct Watch {
    wait: PTP_WAIT,
    shared: Box<Shared>,
}

#[derive(Default)]
struct Shared {
    waker: AtomicWaker,
    is_armed: AtomicBool,
}

impl Watch {
    fn new() -> io::Result<Self> {
        unsafe extern "system" fn on_set(_: PTP_CALLBACK_INSTANCE, shared: *mut c_void, _: PTP_WAIT, _: u32) {
            // SAFETY: `drop` waits for this function before it frees what it points to.
            let shared = unsafe { &*shared.cast::<Shared>() };
            shared.is_armed.store(false, SeqCst);
            shared.waker.wake();
        }
        let shared = Box::<Shared>::default();
        // SAFETY: see `on_set`.
        match unsafe { CreateThreadpoolWait(Some(on_set), ptr::from_ref(&*shared).cast_mut().cast(), ptr::null()) } {
            0 => Err(io::Error::last_os_error()),
            wait => Ok(Self { wait, shared }),
        }
    }

    /// It fires once. `event` must stay open until then, or until this is dropped.
    fn arm(&self, event: &OwnedHandle) {
        self.shared.is_armed.store(true, SeqCst);
        // SAFETY: both are open.
        unsafe { SetThreadpoolWait(self.wait, event.as_raw_handle(), ptr::null()) };
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        // SAFETY: in this order, no callback is running or queued when the wait is closed.
        unsafe {
            SetThreadpoolWait(self.wait, ptr::null_mut(), ptr::null());
            WaitForThreadpoolWaitCallbacks(self.wait, 1);
            CloseThreadpoolWait(self.wait);
        }
    }
}
