//! The headers of the frames between the engine and a guest (the process that executes a script), in either language.

use serde::{Deserialize, Serialize};

use super::record::{CallId, Failure, Kind, Millis, Values};

/// From the engine to a guest.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum ToGuest<'a> {
    /// The body is a [`Script`].
    Start,
    /// The body is the value, unless it is undefined. With an error, the call rejects.
    Result {
        id: CallId,
        at: Millis,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<&'a str>,
    },
    /// The body answers the last [`FromGuest::Ask`].
    Answer,
    /// Run the function that the script passed to `step` in call `id`.
    Perform { id: CallId },
}

/// From a guest to the engine. A script can forge these, so the engine trusts none of them.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum FromGuest {
    Ready {
        fingerprint: String,
    },
    /// The body is the arguments, unless they are undefined.
    Call {
        kind: Kind,
        name: String,
    },
    /// The script is waiting. Sent once after `Start`, and once after each `Result`. `is_stuck` means that it has no
    /// call open.
    Idle {
        is_stuck: bool,
    },
    /// The body is a question about the catalogue.
    Ask,
    Text,
    Console,
    /// The body is base64.
    Image {
        mime_type: String,
    },
    /// The body is the result of the step.
    Performed {
        id: CallId,
    },
    /// Without a failure, the body is what the script stored.
    End {
        failure: Option<Failure>,
    },
}

/// All that a guest is given to begin with.
#[derive(Serialize)]
pub struct Script<'a> {
    pub source: &'a str,
    pub at: Millis,
    pub seed: u64,
    pub tools: Vec<ScriptTool<'a>>,
    pub globals: &'a [String],
    pub store: &'a Values,
    pub limits: Limits,
}

/// A tool, and the `identifier` that a script calls it by.
#[derive(Serialize)]
pub struct ScriptTool<'a> {
    pub name: &'a str,
    pub identifier: String,
    pub description: &'a str,
}

/// The limits that a guest enforces itself, and its messages for them.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    memory_bytes: usize,
    out_of_memory: String,
    output_chars: usize,
    output_items: usize,
    too_much_output: &'static str,
    value_chars: usize,
    store_chars: usize,
}

impl Limits {
    /// Only the memory limit is an option; the others are fixed.
    pub fn new(memory_bytes: usize) -> Self {
        Self {
            memory_bytes,
            out_of_memory: format!("out of memory: the script's heap is limited to {} MiB", memory_bytes >> 20),
            output_chars: super::output::MAX_CHARS,
            output_items: super::output::MAX_ITEMS,
            too_much_output: super::output::OUTPUT_LIMIT_MESSAGE,
            value_chars: 256 << 10,
            store_chars: 1 << 20,
        }
    }
}
