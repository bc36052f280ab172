//! The headers of the frames between host, kernel and warden. Nothing that is received is trusted.

use serde::{Deserialize, Serialize};

use crate::output::{Field, PartHeader};

/// Numbers the requests to one process from 1.
pub type Sequence = u64;

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum ToKernel<'a> {
    /// The body is the source.
    Execute {
        id: Sequence,
        filename: &'a str,
    },
    Names {
        id: Sequence,
    },
    Exit,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum FromKernel {
    Ready {
        pid: u32,
    },
    /// The body is the next part of that field.
    Text {
        field: Field,
    },
    /// The body was printed by an earlier cell's thread or task.
    Background,
    /// The body is the parts, one after another. `cell` is the request whose code sent it.
    Display {
        cell: Sequence,
        is_result: bool,
        parts: Vec<PartHeader>,
    },
    /// The body is JSON, for `onEvent`.
    Event,
    /// The body is the payload, as JSON.
    Call {
        call: u64,
        kind: String,
        cell: Sequence,
    },
    /// The caller no longer waits. It is answered all the same.
    Cancel {
        call: u64,
    },
    /// The body is the result's text, if that is short.
    Done(Done),
}

#[derive(Default, Deserialize)]
pub struct Done {
    /// The name of the exception, if there was one.
    pub ename: Option<String>,
    /// The user's variables, if they may have changed.
    pub names: Option<Vec<String>>,
}

/// The body is the value as JSON, or the error's message.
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

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum ToWarden {
    Interrupt {
        request: Sequence,
    },
    /// Kill every descendant, and exit.
    End,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum FromWarden {
    /// The signals have been sent.
    Interrupted,
    /// A negative status is a signal. The body is Python's report of a native crash.
    Exited { status: i32, last_begun: Sequence },
    /// No descendant is left, and none can have escaped.
    Swept,
}
