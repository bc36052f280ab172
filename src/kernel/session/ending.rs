//! The end of a session: its last words, its last state, and its processes.

use std::future::poll_fn;
use std::time::Duration;

use super::Session;
use crate::frame::Frame;
use crate::kernel::active::Active;
use crate::kernel::death::{Death, End};
use crate::kernel::protocol::{Task, ToKernel};
use crate::output::Capture;
use crate::process::{Exit, Peer, SWEEP_WAIT, ToSupervisor};
use crate::runtime::clock::timeout;

/// A dead kernel's last frames are in its socket already; this only bounds a child that still holds the other end.
const LAST_FRAMES_WAIT: Duration = Duration::from_millis(100);

/// What is left of a session.
pub struct Remains {
    pub death: Death,
    pub active: Option<Active>,
    pub background: Capture,
    /// Whether the kernel is known to have died before it began the last request.
    pub never_begun: bool,
}

impl Session {
    /// Asks an idle kernel to exit by itself, which runs `atexit` and flushes its files.
    pub fn ask_to_exit(&mut self) {
        let exit = ToKernel { id: self.sequence, freeze: false, task: &Task::Exit };
        self.process.send(Peer::Kernel, Frame::new(&exit, ""));
    }

    /// Waits up to `patience` for the kernel's process to end, and says whether it did.
    pub async fn wait_for_exit(&mut self, patience: Duration) -> bool {
        self.drain_while(patience, |session| session.exited.is_none() && session.process.is_open(Peer::Supervisor))
            .await
    }

    /// Says whether `more` turned false in time.
    async fn drain_while(&mut self, patience: Duration, more: impl Fn(&Self) -> bool) -> bool {
        let drain = async {
            while more(self) {
                // The outbox is ignored: a cell that is this close to its end cannot add much to it.
                let incoming = poll_fn(|context| self.process.poll_next(context, false)).await;
                let _ = self.receive(incoming);
            }
        };
        timeout(patience, drain).await.is_some()
    }

    /// Kills the kernel if it lives, and saves its frozen copies, which only the supervisor can reach.
    pub async fn rescue_state(&mut self) {
        self.keeper.discarded.extend(self.pid.filter(|_| self.exited.is_none()));
        // The last of its frames may announce one more copy.
        let _ = timeout(LAST_FRAMES_WAIT, async {
            while self.process.is_open(Peer::Kernel) {
                let _ = self.advance().await;
            }
        })
        .await;
        self.keeper.hasten();
        while self.keeper.is_busy() && !self.keeper.depends_on_kernel() && self.process.is_open(Peer::Supervisor) {
            let _ = self.advance().await;
        }
    }

    fn heard_from_supervisor(&self) -> bool {
        self.exited.is_some() || self.swept
    }

    /// Ends every process of the session, and collects the last of their output.
    pub async fn close(mut self, end: End) -> Remains {
        self.process.send(Peer::Supervisor, Frame::new(&ToSupervisor::End, ""));
        // Without a handshake there may be no supervisor to listen.
        if self.pid.is_some() {
            self.drain_while(SWEEP_WAIT, |session| session.process.is_open(Peer::Supervisor)).await;
            self.drain_while(LAST_FRAMES_WAIT, |session| session.process.is_open(Peer::Kernel)).await;
        }
        self.fence(true);
        self.calls.cancel_all();
        let names = self.public_names().cloned().collect();
        let end = match (end, self.killed_for) {
            (End::Died | End::HungUp, Some(limit)) => End::OutOfMemory(limit),
            (End::Died | End::HungUp, _)
                if self.is_elsewhere() && self.pid.is_some() && !self.heard_from_supervisor() =>
            {
                End::Disconnected
            }
            (end, _) => end,
        };
        let supervisor_status = self.process.reap(self.swept).await;
        let exited = self.exited.as_ref();
        let crash_report = exited.map(|exited| exited.crash_report.clone()).unwrap_or_default();
        self.stderr_log.iter_mut().for_each(|log| log.append(&crash_report));
        let death = Death {
            end,
            exit: Exit::from_status(exited.map(|exited| exited.status).or(supervisor_status)),
            crash_report: String::from_utf8_lossy(&crash_report).into(),
            last_cell: self.keeper.label.cell,
            names,
            saved: self.keeper.store.as_ref().and_then(|store| store.latest()),
        };
        let never_begun = exited.is_some_and(|exited| exited.last_begun < self.sequence);
        Remains { death, active: self.active, background: self.background, never_begun }
    }
}
