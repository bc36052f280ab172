//! What waits in the queue.

use std::sync::Arc;

use parking_lot::Mutex;

use super::options::CellOptions;
use crate::error::Error;
use crate::events::{CellResult, Reply, RequestId};
use crate::state::{Seed, SeedRequest, Target};

/// Where one provisioner leaves a state, and another finds it.
pub type SeedSlot = Arc<Mutex<Option<Seed>>>;

pub struct Request {
    pub id: RequestId,
    pub work: Work,
    /// Whether it was sent to a kernel that died before beginning it. It gets no third try.
    pub is_retry: bool,
}

pub enum Work {
    Cell {
        code: bytes::Bytes,
        options: CellOptions,
    },
    ListNames,
    /// Takes the background output, which would otherwise wait for the next result.
    TakeBackground,
    /// Calls a function of the prelude. One that `changes` the state starts a kernel if need be.
    Invoke {
        function: String,
        argument: String,
        changes: bool,
    },
    Save,
    Prune,
    /// Copies a state for another provisioner.
    Seed(SeedRequest, SeedSlot),
    Adopt(SeedSlot),
    Checkpoints,
    Undo(Target),
}

impl Work {
    /// Other work is answered with nothing when there is no kernel.
    pub fn starts_kernel(&self) -> bool {
        !matches!(
            self,
            Self::ListNames | Self::TakeBackground | Self::Save | Self::Prune | Self::Invoke { changes: false, .. }
        )
    }

    /// Whether it moves the kernel on from the last cell, rather than looks at what that cell left.
    pub(super) fn changes_state(&self) -> bool {
        matches!(self, Self::Cell { .. } | Self::Undo(_) | Self::Adopt(_) | Self::Invoke { changes: true, .. })
    }

    pub(super) fn when_aborted(&self, execution_count: u64) -> Result<Reply, Error> {
        match self {
            Self::Cell { .. } => Ok(Reply::Cell(Box::new(CellResult::never_ran(execution_count)))),
            _ => Err(Error::Aborted),
        }
    }
}
