//! The host's handles on frozen copies of a kernel, and the socket on which they are reached.
//!
//! Commands go to the supervisor, which turns them into signals. Pickles come back from whichever process is saving.
//! None of it waits for the session's other channels to be read.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;

use futures_util::SinkExt;
use tokio::io::ReadHalf;
use tokio::sync::{Mutex, MutexGuard, mpsc};
use tokio_util::codec::FramedWrite;

use crate::frame::{Frame, FrameCodec};
use crate::sys::Socket;
use crate::types::{Action, SnapshotCommand, Tie};

pub struct SnapshotChannel {
    commands: mpsc::UnboundedSender<Frame>,
    pickles: Mutex<ReadHalf<Socket>>,
    /// What the copies took when they were last measured.
    bytes: AtomicU64,
    /// False from an eviction until the next measurement.
    is_measured: AtomicBool,
}

impl SnapshotChannel {
    pub fn new(socket: Socket) -> Arc<Self> {
        let ((reader, writer), (commands, mut unsent)) = (tokio::io::split(socket), mpsc::unbounded_channel());
        tokio::spawn(async move {
            let mut writer = FramedWrite::new(writer, FrameCodec);
            // A supervisor that cannot be written to is gone, which the reader finds out.
            while let Some(frame) = unsent.recv().await
                && writer.send(frame).await.is_ok()
            {}
        });
        Arc::new(Self { commands, pickles: Mutex::new(reader), bytes: 0.into(), is_measured: true.into() })
    }

    pub fn send(&self, action: Action, pid: u32, body: Vec<u8>) {
        let _ = self.commands.send(Frame::new(&SnapshotCommand { action, pid }, body));
    }

    /// The supervisor's answer arrives with its other reports.
    pub fn measure(&self) {
        self.send(Action::Measure, 0, Vec::new());
    }

    pub(super) fn note_measurement(&self, bytes: u64) {
        self.bytes.store(bytes, Relaxed);
        self.is_measured.store(true, Relaxed);
    }

    pub fn forget_measurement(&self) {
        self.is_measured.store(false, Relaxed);
    }

    pub fn is_measured(&self) -> bool {
        self.is_measured.load(Relaxed)
    }

    pub fn measured_bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    pub async fn pickles(&self) -> MutexGuard<'_, ReadHalf<Socket>> {
        self.pickles.lock().await
    }
}

/// A paused clone of the kernel's process. Dropping the handle kills it.
pub struct FrozenCopy {
    pub pid: u32,
    pub channel: Arc<SnapshotChannel>,
    /// Why it can only be pickled, if so. Otherwise it is exact, and can run.
    pub tie: Option<Tie>,
    pub taken: Instant,
    /// The provisioner's count of installs at that time.
    pub installs: u64,
}

impl Drop for FrozenCopy {
    fn drop(&mut self) {
        self.channel.send(Action::Discard, self.pid, Vec::new());
    }
}
