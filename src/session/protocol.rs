//! The headers of the frames between host and kernel. Nothing that is received is trusted.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::output::{Change, Field, PartHeader};
use crate::packages::Offer;
use crate::store::Unit;
use crate::types::{Changes, Loss, SystemExit, Tie, Usage};

/// Numbers the requests to one process from 1.
pub type Sequence = u64;

#[derive(Serialize)]
pub struct ToKernel<'a> {
    pub id: Sequence,
    /// Whether to take a frozen copy before answering.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub freeze: bool,
    #[serde(flatten)]
    pub task: &'a Task<'a>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Task<'a> {
    /// The body is the source.
    Execute {
        filename: &'a str,
        /// Whether to answer with what the cell changed.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        report_changes: bool,
        /// Whether to fetch variables from the host first.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        has_inputs: bool,
    },
    /// Calls a function of the prelude. The body is its argument, as JSON.
    Invoke {
        function: &'a str,
    },
    /// Nothing but the answer, which has the names.
    Look,
    /// Blobs of these sizes follow, in frames without a header.
    State {
        #[serde(flatten)]
        step: StateStep<'a>,
        blobs: &'a [u64],
    },
    /// Has the kernel stop saving, if it still is. It gets no answer.
    GiveWay,
    Exit,
}

/// See `prelude/snapshot/requests.py`.
#[derive(Serialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum StateStep<'a> {
    /// Loads the pickler now, so that no copy has to.
    Warm,
    Save {
        order: &'a SaveOrder,
    },
    Enter,
    Revert,
    Load {
        unit: UnitHeader<'a>,
    },
    Keep {
        units: Vec<UnitHeader<'a>>,
        names: &'a [String],
    },
    Forget {
        names: &'a [String],
    },
    ListImports,
    ImportAgain {
        module: &'a str,
    },
    Finish,
    Legacy,
}

/// What a pickler is told.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SaveOrder {
    /// Pickle only these variables, which the host wants to compare.
    pub only: Option<Vec<String>>,
    pub suspects: Vec<SuspectValue>,
    pub max_variable_bytes: u64,
    pub max_bytes: u64,
    /// Whether to run at the lowest priority.
    pub is_idle: bool,
    /// Whether it runs in a copy that lacks some of the kernel's threads.
    pub is_tied: bool,
    /// Whether to send a partial snapshot before any pickling code runs for the first time.
    pub is_careful: bool,
}

/// A variable to skip for this reason, if it holds the object at this address, with something of this kind in it.
#[derive(Clone, Serialize)]
pub struct SuspectValue {
    pub name: String,
    pub address: Option<u64>,
    pub kind: Option<String>,
    pub reason: String,
}

#[derive(Serialize)]
pub struct UnitHeader<'a> {
    id: &'a str,
    members: &'a BTreeMap<String, Vec<String>>,
    needs: &'a BTreeMap<String, String>,
    is_pack: bool,
}

impl<'a> From<&'a Unit> for UnitHeader<'a> {
    fn from(unit: &'a Unit) -> Self {
        Self { id: &unit.id, members: &unit.members, needs: &unit.needs, is_pack: unit.is_pack() }
    }
}

impl<'a> Task<'a> {
    pub fn state(step: StateStep<'a>) -> Self {
        Self::State { step, blobs: &[] }
    }
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum FromKernel {
    Ready {
        pid: u32,
        /// A kernel that was revived from a frozen copy has variables already.
        names: Vec<String>,
    },
    /// The body is the next part of that field.
    Text { field: Field },
    /// The body was printed by an earlier cell's thread or task.
    Background,
    /// The body is the parts, one after another. `cell` is the request whose code sent it. With a `call`, the
    /// sender writes nothing more until that is answered.
    Display { cell: Sequence, is_result: bool, parts: Vec<PartHeader>, change: Option<Change>, call: Option<u64> },
    /// The body is JSON, for `onEvent`.
    Event { call: Option<u64> },
    /// The body is the payload as JSON, and then perhaps a NUL and raw bytes.
    Call {
        call: u64,
        kind: String,
        cell: Sequence,
        /// Whether the kernel's main thread does nothing else until the reply.
        blocks_cell: bool,
    },
    /// Whether the cell does nothing but wait. It comes many times a second while threads or tasks have calls open.
    Waiting { is_waiting: bool },
    /// The caller no longer waits. It is answered all the same.
    Cancel { call: u64 },
    /// The kernel has taken up the answer to an install call.
    Installed(Offer),
    /// The body is the result's text, if that is short.
    Done(Done),
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Done {
    /// The name of the exception, if there was one.
    pub ename: Option<String>,
    pub system_exit: Option<SystemExit>,
    pub usage: Option<Usage>,
    /// The user's variables, if they may have changed.
    pub names: Option<Vec<String>>,
    pub changes: Option<Box<Changes>>,
    /// Present if the cell passed the memory limit: the variables that were deleted to get back under it.
    pub freed: Option<Vec<String>>,
    /// What became of the user's modules whose source has changed.
    pub edits: Vec<Edit>,
    /// The pid of the frozen copy, if one was asked for and could be had.
    pub copy: Option<u32>,
    /// Why that copy is not exact.
    pub tie: Option<Tie>,
    /// What an invoked function returned, as JSON.
    pub value: Option<String>,
    /// Why a step of ours failed.
    pub failure: Option<String>,
    pub failure_kind: Option<FailureKind>,
    /// What a step that loads several things came to.
    pub restored: Vec<String>,
    pub failed: Vec<Loss>,
    /// Those that a restore has yet to import.
    pub modules: Vec<String>,
}

/// Modules are given by name. See `prelude/reload/`.
#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Edit {
    Reloaded {
        modules: Vec<String>,
        /// Classes that changed too much for their existing instances to follow.
        outdated: Vec<String>,
    },
    Failed {
        module: String,
        cause: String,
        /// The line of the module's file at which it failed.
        line: Option<u64>,
    },
    /// `autoreload` is off.
    Ignored { modules: Vec<String> },
    /// They changed while the cell ran, and it failed.
    Pending { modules: Vec<String> },
}

/// The failures of a step that the host acts on.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FailureKind {
    Interrupted,
    NameError,
    MemoryError,
}

/// The body is the value, in the form of a call's payload, or the error's message.
#[derive(Serialize)]
pub struct ToCaller {
    pub call: u64,
    pub outcome: CallOutcome,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub enum CallOutcome {
    Value,
    Error,
    Aborted,
}
