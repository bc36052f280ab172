//! What waits in the queue.

use std::path::PathBuf;

use super::options::{CellOptions, Limits};
use super::outbox::Reply;
use super::result::CellResult;
use crate::error::Error;

/// Chosen by the caller, and given back with every event of that request.
pub type RequestId = u32;

pub struct Request {
    pub id: RequestId,
    pub work: Work,
    /// Whether it has been handed to a kernel that died before beginning it.
    pub bounced: bool,
}

pub enum Work {
    Cell {
        code: bytes::Bytes,
        options: CellOptions,
    },
    ListNames,
    /// Calls a function of the prelude. One that `changes` the state starts a kernel if need be.
    Invoke {
        function: String,
        argument: String,
        changes: bool,
    },
    Save,
    Prune,
    /// Makes a store of the present state in this folder.
    Export(PathBuf),
    Checkpoints,
    Undo(UndoTarget),
}

#[derive(Clone, Copy)]
pub enum UndoTarget {
    /// Before this many cells.
    Back(u32),
    /// After this cell.
    Cell(u64),
}

impl Work {
    /// Other work is answered with nothing when there is no kernel.
    pub fn starts_kernel(&self) -> bool {
        !matches!(self, Self::ListNames | Self::Save | Self::Prune | Self::Invoke { changes: false, .. })
    }

    /// Whether it moves the kernel on from the last cell, rather than looks at what that cell left.
    pub(super) fn changes_state(&self) -> bool {
        matches!(self, Self::Cell { .. } | Self::Undo(_) | Self::Invoke { changes: true, .. })
    }

    pub(super) fn limits(&self) -> Limits {
        if let Self::Cell { options, .. } = self { options.limits } else { Limits::default() }
    }

    pub(super) fn when_aborted(&self, execution_count: u64) -> Result<Reply, Error> {
        match self {
            Self::Cell { .. } => Ok(Reply::Cell(Box::new(CellResult::never_ran(execution_count)))),
            _ => Err(Error::Aborted),
        }
    }
}
