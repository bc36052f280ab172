//! The host's handles on frozen copies of a kernel, and the socket on which they are reached.
//!
//! Commands go to the supervisor, which turns them into signals. Pickles come back from whichever process is saving.
//! None of it waits for the session's other channels to be read.

use std::sync::Arc;

use futures_util::SinkExt;
use serde::Serialize;
use tokio::io::ReadHalf;
use tokio::sync::{Mutex, MutexGuard, mpsc};
use tokio_util::codec::FramedWrite;

use crate::frame::{Frame, FrameCodec};
use crate::sys::Socket;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// Has a frozen copy start a worker that pickles. The body is a [`super::SaveOrder`].
    Save,
    /// Kills that worker.
    Stop,
    /// Interrupts a kernel that is pickling by itself.
    Interrupt,
    /// Kills a child of the supervisor, and its process group.
    Discard,
}

#[derive(Serialize)]
struct Command {
    action: Action,
    pid: u32,
}

pub struct SnapshotChannel {
    commands: mpsc::UnboundedSender<Frame>,
    pickles: Mutex<ReadHalf<Socket>>,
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
        Arc::new(Self { commands, pickles: Mutex::new(reader) })
    }

    pub fn send(&self, action: Action, pid: u32, body: Vec<u8>) {
        let _ = self.commands.send(Frame::new(&Command { action, pid }, body));
    }

    pub async fn pickles(&self) -> MutexGuard<'_, ReadHalf<Socket>> {
        self.pickles.lock().await
    }
}

/// A paused clone of the kernel's process. Dropping the handle kills it.
pub struct FrozenCopy {
    pub pid: u32,
    pub channel: Arc<SnapshotChannel>,
}

impl Drop for FrozenCopy {
    fn drop(&mut self) {
        self.channel.send(Action::Discard, self.pid, Vec::new());
    }
}
