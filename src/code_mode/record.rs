//! What the journal holds. `docs/journal-format.md` describes each record, and every later release must read them.
//!
//! Values of the script are JSON text, which we pass on and never parse.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::catalogue::Catalogue;

/// The version of the records, and of the way that they are replayed.
pub const VERSION: u32 = 1;

/// Numbers a run's calls from 1, in the order of issue.
pub type CallId = usize;
/// Milliseconds since 1970.
pub type Millis = u64;
/// A conversation's stored values, each as JSON.
pub type Values = BTreeMap<String, String>;
/// What a script stored. `None` deletes a value.
pub type StoreChanges = BTreeMap<String, Option<String>>;

/// One entry of a log.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Record {
    Start(Box<Start>),
    /// A guest is about to be given the script.
    Attempt {
        number: u32,
        at: Millis,
    },
    Call(Call),
    /// After this many results the script could go no further, and had made this many calls.
    Count {
        after: usize,
        calls: usize,
    },
    Result(CallResult),
    /// Where the result's files go.
    Folder {
        path: PathBuf,
    },
    Outcome {
        result: RunResult,
    },
    /// In a conversation's log: what a run stored, or what a fork began with.
    Stored {
        #[serde(skip_serializing_if = "Option::is_none")]
        run_id: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        forked_from: Option<String>,
        values: StoreChanges,
    },
}

/// The language of a script.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Language {
    #[default]
    Javascript,
    Python,
}

/// A run's first record: all that its script can depend on, besides results.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Start {
    pub version: u32,
    pub fingerprint: String,
    pub language: Language,
    pub source: String,
    pub conversation_id: String,
    pub at: Millis,
    pub seed: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Millis>,
    pub max_output_tokens: usize,
    pub catalogue: Catalogue,
    pub store: Values,
}

/// What a call waits for.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Kind {
    Tool,
    Global,
    /// A sleep. Its argument is the time at which it ends.
    Timer,
    /// A function that the guest runs itself.
    Step,
}

/// Anything that a script waits for.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct Call {
    pub id: CallId,
    pub kind: Kind,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args: Option<String>,
}

/// The result of a call. With an `error` the script's promise rejects, unless `resolves` is set: then it gets `value`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct CallResult {
    pub id: CallId,
    pub at: Millis,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(test, ts(as = "Option<_>", optional))]
    pub resolves: bool,
}

/// What a run resolves to.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct RunResult {
    pub content: Vec<Block>,
    pub is_error: bool,
    pub details: Details,
}

/// A part of a result, as MCP has them.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Block {
    Text { text: String },
    Image { data: String, mime_type: String },
}

/// What a result holds for the harness, and not for the model.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct Details {
    pub calls: Vec<ListedCall>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub full_output_path: Option<PathBuf>,
}

/// A call of a tool, as a result lists it.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct ListedCall {
    pub id: CallId,
    pub name: String,
    pub args: String,
    pub status: CallStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// A call that had no result when the run ended is `Cancelled`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum CallStatus {
    Ok,
    Error,
    Cancelled,
}

/// Why a script failed.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Failure {
    pub name: String,
    pub message: String,
    pub stack: String,
}

impl Failure {
    /// A failure without a stack.
    pub fn new(name: &str, message: impl Into<String>) -> Self {
        Self { name: name.into(), message: message.into(), stack: String::new() }
    }
}

/// The time on the wall clock, which may go backwards.
pub fn now() -> Millis {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as Millis)
}
