//! All that the engine tells the host: output, calls and answers.

mod cell;
mod queue;

use std::path::PathBuf;

pub use cell::{CellResult, notice_line};
pub use queue::EventQueue;
use serde::Serialize;

use crate::error::Rejection;
use crate::output::{Data, Part, Stream};
use crate::process::Exit;
use crate::store::Checkpoint;
use crate::types::{Loss, NoticeKind, UndoneFiles};

/// Chosen by the caller, and given back with every event of that request.
pub type RequestId = u32;
/// Unique within a provisioner, so that a late reply cannot reach the next kernel.
pub type CallId = u32;

/// How far a start has got.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Stage {
    #[serde(rename = "Starting Python kernel...")]
    Starting,
    #[serde(rename = "Restoring Python state...")]
    Restoring,
    #[serde(rename = "Preparing Python runtime...")]
    Preparing,
}

#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Event {
    Stage {
        id: RequestId,
        stage: Stage,
    },
    /// A step within a stage.
    #[serde(rename = "stage")]
    Progress {
        id: RequestId,
        stage: String,
    },
    Stream {
        id: RequestId,
        name: Stream,
        text: String,
    },
    /// A line of ours on stderr.
    Notice {
        id: RequestId,
        kind: NoticeKind,
        text: String,
    },
    Display {
        id: RequestId,
        parts: Vec<Part>,
    },
    /// For `onEvent`.
    CellEvent {
        id: RequestId,
        json: String,
    },
    /// Precedes a cell whose caller wants its `LateData`. Each kernel numbers its requests anew.
    CellSent {
        id: RequestId,
        sequence: u64,
    },
    /// A kernel has ended that nobody asked to. `cause` completes "The Python kernel …".
    Crashed {
        cause: String,
        exit: Exit,
    },
    /// Data that a thread or task of that cell has displayed after the cell ended.
    LateData {
        sequence: u64,
        data: Data,
    },
    /// `id` is the request that calls, unless it has been answered.
    Call {
        call: CallId,
        id: Option<RequestId>,
        kind: String,
        payload: String,
        /// Whether raw bytes came with the payload, which [`crate::session::CallReplies::take_bytes`] gives.
        has_bytes: bool,
    },
    /// A start has succeeded, from this snapshot if there was one.
    Started {
        restore: Option<RestoreReport>,
    },
    /// For `process.emitWarning`.
    Warning {
        message: String,
    },
    CallCancelled {
        call: CallId,
    },
    Resolved {
        id: RequestId,
        value: Reply,
    },
    Rejected {
        id: RequestId,
        error: Rejection,
    },
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Reply {
    Nothing,
    Names(Vec<String>),
    Json(String),
    Cell(Box<CellResult>),
    Saved(Box<Saved>),
    Checkpoints(Vec<ListedCheckpoint>),
    Undone(Undone),
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ListedCheckpoint {
    #[serde(flatten)]
    pub checkpoint: Checkpoint,
    /// Whether the present state lacks this cell.
    pub undone: bool,
}

/// What a start got back from its snapshot.
#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
#[serde(rename_all = "camelCase")]
pub struct RestoreReport {
    pub restored: Vec<String>,
    pub failed: Vec<Loss>,
    pub path: PathBuf,
    pub exact: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inexact_reason: Option<String>,
}

impl RestoreReport {
    pub fn exact(restored: Vec<String>, failed: Option<Loss>, path: PathBuf) -> Self {
        Self { restored, failed: failed.into_iter().collect(), path, exact: true, inexact_reason: None }
    }
}

/// What `snapshotState()` gives.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Saved {
    pub saved: Vec<String>,
    pub skipped: Vec<Loss>,
    pub bytes: u64,
    pub bytes_written: u64,
    pub path: PathBuf,
}

/// What an undo did to the variables, and to the files if they follow.
#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
#[serde(rename_all = "camelCase")]
pub struct Undone {
    pub restored: Vec<String>,
    pub removed: Vec<String>,
    pub kept: Vec<String>,
    /// Those of `kept` that a thread or task is working on. The others have no saved form.
    #[serde(skip)]
    pub in_use: Vec<String>,
    /// What was there, and could not be brought back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed: Vec<Loss>,
    pub exact: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inexact_reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<UndoneFiles>,
}
