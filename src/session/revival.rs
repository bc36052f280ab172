//! Has a frozen copy start a kernel: in the place of this session's own, or as the first process of a fork.

use std::time::Duration;

use tracing::debug;

use super::protocol::Sequence;
use super::{End, FrozenCopy, Session};
use crate::frame::Frame;
use crate::process::{Peer, SWEEP_WAIT};
use crate::runtime::clock::timeout;
use crate::sys::{Rendezvous, Waiting};
use crate::types::{Action, Tie, ToSupervisor};

/// A little longer than the supervisor waits for the copy.
const REVIVAL_WAIT: Duration = Duration::from_secs(25);
const HANDSHAKE_WAIT: Duration = Duration::from_secs(10);

/// A revived kernel that waits for the present one to end.
pub struct Replacement {
    /// Both sides skip what their channels hold, up to this. The old kernel may have ended in the middle of a frame.
    marker: Vec<u8>,
    copy: u32,
}

/// The first process of a fork, which waits for a session of its own.
pub struct ForkedProcess {
    pub waiting: Waiting,
    /// Its threads remember the requests that they work for, so the new session must number its own from here on.
    pub sequence: Sequence,
}

impl Session {
    async fn revive(&mut self, action: Action, copy: &FrozenCopy, details: &[u8]) -> Result<u32, Tie> {
        self.revival = None;
        self.process.resume_supervisor();
        self.snapshots.send(action, copy.pid, details.into());
        self.drain_while(REVIVAL_WAIT, |session| session.revival.is_none() && session.has_supervisor()).await;
        let outcome = self.revival.take().unwrap_or_else(|| Err(Tie::Failure("its supervisor did not answer".into())));
        debug!(copy = copy.pid, pid = outcome.as_ref().ok(), "asked a frozen copy to run");
        outcome
    }

    /// Changes nothing yet, so a failure costs nothing. `copy` must be this session's.
    pub async fn prepare_replacement(&mut self, copy: &FrozenCopy) -> Result<Replacement, Tie> {
        if !self.process.is_open(Peer::Kernel) {
            return Err(Tie::Failure("its channel to the host is broken".into()));
        }
        let marker = uuid::Uuid::new_v4().as_bytes().to_vec();
        self.revive(Action::Replace, copy, &marker).await.map(|_| Replacement { marker, copy: copy.pid })
    }

    /// Ends the kernel, if there is one, and all that it has started since the copy was taken.
    pub async fn replace_kernel(
        &mut self,
        Replacement { marker, copy }: Replacement,
        may_be_tied: bool,
    ) -> Result<(), End> {
        if !self.retire(Some(copy), true, may_be_tied).await {
            return Err(End::HungUp);
        }
        self.process.resynchronize(&marker);
        (self.pid, self.exited, self.killed_for, self.is_working) = (None, None, None, true);
        let handshake = async {
            while self.is_working {
                self.advance().await?;
            }
            Ok(())
        };
        timeout(HANDSHAKE_WAIT, handshake).await.unwrap_or(Err(End::HungUp))
    }

    /// Ends the kernel and its processes, but not the supervisor or the frozen copies. Says whether that worked.
    ///
    /// Orphans that are older than the copy `since` live on.
    pub async fn retire_kernel(&mut self, since: Option<&FrozenCopy>) -> bool {
        let is_retired = self.retire(since.map(|copy| copy.pid), false, true).await;
        self.read_last_frames().await;
        is_retired
    }

    async fn retire(&mut self, since: Option<u32>, replace: bool, may_be_tied: bool) -> bool {
        self.retirements_under_way += 1;
        self.process.send(Peer::Supervisor, Frame::new(&ToSupervisor::Retire { since, replace, may_be_tied }, ""));
        self.drain_while(SWEEP_WAIT, |session| session.retirements_under_way > 0 && session.has_supervisor()).await;
        self.drain_waiting();
        self.fence(true);
        self.calls.cancel_all();
        self.retirements_under_way == 0 && !self.has_survivors
    }

    /// `copy` must be this session's.
    pub async fn fork_from(&mut self, copy: &FrozenCopy) -> Result<ForkedProcess, Tie> {
        let failed = |error: std::io::Error| Tie::Failure(error.to_string());
        let rendezvous = Rendezvous::new().map_err(failed)?;
        let pid = self.revive(Action::Fork, copy, rendezvous.name().as_bytes()).await?;
        Ok(ForkedProcess { waiting: rendezvous.accept(pid).map_err(failed)?, sequence: self.sequence })
    }

    /// Hands `next` what belongs to the provisioner rather than to a kernel.
    pub fn hand_over_to(&mut self, next: &mut Self) {
        std::mem::swap(&mut self.background, &mut next.background);
        next.stderr_log = self.stderr_log.take().or(next.stderr_log.take());
    }
}
