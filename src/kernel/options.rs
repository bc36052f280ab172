//! Options as they arrive from TypeScript, which has checked their types and ranges.

use std::path::PathBuf;

use serde::Deserialize;

use crate::placement::PlacementOptions;
use crate::session::{Limits, Listeners};
use crate::state::StateOptions;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Options {
    /// The host's folder for temporary files.
    pub temp_dir: PathBuf,
    /// Where the files of full output go, if they must outlast this provisioner. The caller removes it.
    pub output_folder: Option<PathBuf>,
    /// Whether starts wait for [`super::Provisioner::open_gate`].
    pub gated: bool,
    /// `shellPath`, `localRoots` and the others that only the prelude reads.
    #[cfg_attr(test, ts(type = "Record<string, unknown>"))]
    pub helpers: serde_json::Map<String, serde_json::Value>,
    /// JSON: each tool's description and parameters, by name.
    pub tools: Option<String>,
    /// The MIME types that a display carries as data for the host, rather than as output.
    pub data_types: Vec<String>,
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

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct CellOptions {
    #[serde(flatten)]
    pub limits: Limits,
    pub listeners: Listeners,
    pub rollback_on_error: bool,
    pub report_changes: bool,
    /// Whether the caller's signal had fired before the call.
    pub aborted: bool,
}
