//! What waits in the queue.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;

use super::files::Handover;
use super::options::CellOptions;
use crate::error::Error;
use crate::events::{CellResult, Reply, RequestId};
use crate::files::Scope;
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
    /// Calls a function of the prelude.
    Invoke {
        function: String,
        argument: String,
        effect: Effect,
    },
    /// Has a kernel on another machine list its folder.
    ListFiles(String, Scope),
    Save,
    Prune,
    /// Copies a state for another provisioner.
    Seed(SeedRequest, Option<Handover>, SeedSlot),
    Adopt(SeedSlot),
    Checkpoints,
    Undo(Target),
}

/// What a function of the prelude does to the state.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Effect {
    /// Nothing, and with no kernel there is nothing to ask.
    Looks,
    /// Nothing, but it needs the state, and may run the user's code. So the time limit of cells applies.
    Evaluates,
    /// It changes the state, and assigns these variables.
    Changes(Vec<String>),
}

impl Work {
    /// Other work is answered with nothing when there is no kernel.
    pub fn starts_kernel(&self) -> bool {
        !matches!(
            self,
            Self::ListNames
                | Self::TakeBackground
                | Self::Save
                | Self::Prune
                | Self::Invoke { effect: Effect::Looks, .. }
        )
    }

    /// Whether it moves the kernel on from the last cell, rather than looks at what that cell left.
    pub(super) fn changes_state(&self) -> bool {
        matches!(
            self,
            Self::Cell { .. } | Self::Undo(_) | Self::Adopt(_) | Self::Invoke { effect: Effect::Changes(_), .. }
        )
    }

    pub(super) fn when_aborted(&self, execution_count: u64) -> Result<Reply, Error> {
        match self {
            Self::Cell { .. } => Ok(Reply::Cell(Box::new(CellResult::never_ran(execution_count)))),
            _ => Err(Error::Aborted),
        }
    }
}
