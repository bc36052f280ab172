//! The end of a session: its last output, and its processes.

use std::future::poll_fn;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::protocol::{Task, ToKernel};
use super::{ActiveRequest, FinishedCell, Session};
use crate::frame::Frame;
use crate::output::Capture;
use crate::process::{Exit, Peer, SWEEP_WAIT};
use crate::runtime::clock::timeout;
use crate::types::{CellStatus, ToSupervisor};

/// How long a kernel that is on its way out may take, before it is killed.
const EXIT_WAIT: Duration = Duration::from_secs(1);
/// A dead kernel's last frames are in its socket already; this only bounds a child that still holds the other end.
const LAST_FRAMES_WAIT: Duration = Duration::from_millis(100);
/// More than a socket holds.
const MAX_WAITING_FRAMES: usize = 100_000;

/// Why a kernel has ended.
#[derive(Debug, PartialEq)]
pub enum End {
    /// The process ended by itself.
    Died,
    /// It closed its control channel, as `exec` does, and ran on.
    HungUp,
    /// It sent this in place of a frame.
    Corrupt(String),
    /// The launcher ended, or fell silent.
    Disconnected,
    /// Its memory stayed past this limit.
    OutOfMemory(u64),
    /// Our own code panicked, with this message.
    Bug(String),
    /// A cell would not stop, or the pickling of a value.
    Escalated,
    Killed,
    ShutDown,
}

/// What is left of a session.
pub struct SessionEnd {
    pub end: End,
    pub exit: Exit,
    /// What Python's fault handler wrote.
    pub crash_report: String,
    /// The variables that the last answer named, without underscore names.
    pub names: Vec<String>,
    pub active: Option<ActiveRequest>,
    pub background: Capture,
    /// A cell whose answer came while the session was ending. It has finished, but its state is lost.
    pub finished_cell: Option<FinishedCell>,
    /// The cell that had been sent to the kernel, and was never answered.
    pub dead_cell: Option<FinishedCell>,
    /// Whether the kernel is known to have died before it began the last request.
    pub never_begun: bool,
}

impl Session {
    /// Asks an idle kernel to exit by itself, which runs `atexit` and flushes its files.
    pub fn ask_to_exit(&mut self) {
        let exit = ToKernel { id: self.sequence, freeze: false, task: &Task::Exit };
        self.process.send(Peer::Kernel, Frame::new(&exit, ""));
    }

    /// Waits a moment for the kernel's process to end, and says whether it did.
    pub async fn wait_for_exit(&mut self) -> bool {
        self.drain_while(EXIT_WAIT, |session| session.exited.is_none() && session.has_supervisor()).await
    }

    /// Says whether `more` turned false in time.
    pub(super) async fn drain_while(&mut self, limit: Duration, more: impl Fn(&Self) -> bool) -> bool {
        let drain = async {
            while more(self) {
                // Even if the host is behind with its events: a cell that is this close to its end cannot add many.
                let incoming = poll_fn(|context| self.process.poll_next(context, false)).await;
                // The only errors are reasons to end, and the session is ending.
                let _ = self.receive(incoming);
            }
        };
        timeout(limit, drain).await.is_some()
    }

    /// Reads what has arrived already.
    pub(super) fn drain_waiting(&mut self) {
        let mut context = Context::from_waker(Waker::noop());
        // Bounded, in case some process that holds the socket is still writing.
        for _ in 0..MAX_WAITING_FRAMES {
            let Poll::Ready(incoming) = self.process.poll_channel(Peer::Kernel, &mut context) else { return };
            let _ = self.receive(incoming);
        }
    }

    /// For a kernel that has ended. Its channel may never close, since its exact copies hold that open.
    pub(super) async fn read_last_frames(&mut self) {
        // Through a launcher, the supervisor's report can overtake them.
        let limit = if self.is_remote() { LAST_FRAMES_WAIT } else { Duration::ZERO };
        self.drain_while(limit, |session| session.process.is_open(Peer::Kernel)).await;
    }

    /// Ends every process of the session, and collects the last of their output.
    pub async fn close(mut self, end: End) -> SessionEnd {
        self.process.send(Peer::Supervisor, Frame::new(&ToSupervisor::End, ""));
        // Without a handshake there may be no supervisor to listen.
        if self.pid.is_some() {
            self.drain_while(SWEEP_WAIT, Self::has_supervisor).await;
            self.drain_while(LAST_FRAMES_WAIT, |session| session.process.is_open(Peer::Kernel)).await;
        }
        let mut left = self.leftovers(end);
        let supervisor_status = self.process.reap(self.is_swept).await;
        if left.exit == Exit::default() {
            left.exit = Exit::from_status(supervisor_status);
        }
        left
    }

    /// Takes all that belonged to a kernel that has ended.
    pub fn leftovers(&mut self, end: End) -> SessionEnd {
        self.fence(true);
        self.calls.cancel_all();
        let is_cut_off = self.is_remote() && self.pid.is_some() && self.exited.is_none() && !self.is_swept;
        let end = match (end, self.killed_for) {
            (End::Died | End::HungUp, Some(limit)) => End::OutOfMemory(limit),
            (End::Died | End::HungUp, _) if is_cut_off => End::Disconnected,
            (end, _) => end,
        };
        let exited = self.exited.as_ref();
        let crash_report = exited.map(|exited| exited.crash_report.clone()).unwrap_or_default();
        self.stderr_log.iter_mut().for_each(|log| log.append(&crash_report));
        let was_aborted = self.was_interrupted && self.killed_for.is_none();
        let status = if was_aborted { CellStatus::Aborted } else { CellStatus::Error };
        SessionEnd {
            end,
            exit: Exit::from_status(exited.map(|exited| exited.status)),
            crash_report: String::from_utf8_lossy(&crash_report).into(),
            names: self.public_names().cloned().collect(),
            active: self.active.take(),
            background: std::mem::replace(&mut self.background, Capture::new(&self.host.output_folder, 0)),
            finished_cell: self.finished_cell.take().map(|cell| FinishedCell { copy: None, ..cell }),
            dead_cell: self.running_cell.take().map(|cell| FinishedCell::new(cell.number, cell.code, status)),
            never_begun: exited.is_some_and(|exited| exited.last_begun < self.sequence),
        }
    }
}
