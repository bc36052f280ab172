//! Options as they arrive from TypeScript, which has checked their types and ranges.

use std::path::PathBuf;

use serde::Deserialize;

use crate::placement::PlacementOptions;
use crate::snapshot::StateOptions;

const DEFAULT_OUTPUT_CHARS: usize = 65_536;
/// Well within the longest string that JavaScript engines allow.
const MAX_OUTPUT_CHARS: usize = 1 << 28;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Options {
    /// The host's folder for temporary files.
    pub temp_dir: PathBuf,
    /// Whether starts wait for [`super::Provisioner::open_gate`].
    pub gated: bool,
    /// `shellPath`, `localRoots` and the others that only the prelude reads.
    pub helpers: serde_json::Map<String, serde_json::Value>,
    /// JSON: each tool's description and parameters, by name.
    pub tools: Option<String>,
    /// Python that binds the skills.
    pub skills_code: Option<String>,
    pub bootstrap_code: Option<String>,
    pub session_id: Option<String>,
    pub state: StateOptions,
    #[serde(flatten)]
    pub placement: PlacementOptions,
    #[serde(flatten)]
    pub cells: Limits,
}

/// What a cell may set for itself, and a provisioner for all its cells.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    pub timeout_ms: Option<u64>,
    pub kill_after_ms: Option<u64>,
    pub max_output_chars: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CellOptions {
    #[serde(flatten)]
    pub limits: Limits,
    pub hears: Hears,
    pub native_recovery: bool,
    pub rollback_on_error: bool,
    pub report_changes: bool,
    /// Whether the caller's signal had fired before the call.
    pub aborted: bool,
}

/// Which events of a cell somebody listens to.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Hears {
    pub streams: bool,
    pub displays: bool,
    pub events: bool,
    pub late_messages: bool,
}

impl Limits {
    pub fn or(self, defaults: Self) -> Self {
        Self {
            timeout_ms: self.timeout_ms.or(defaults.timeout_ms),
            kill_after_ms: self.kill_after_ms.or(defaults.kill_after_ms),
            max_output_chars: self.max_output_chars.or(defaults.max_output_chars),
        }
    }

    pub fn output_chars(&self) -> usize {
        self.max_output_chars.unwrap_or(DEFAULT_OUTPUT_CHARS).min(MAX_OUTPUT_CHARS)
    }
}
