//! Options as they arrive from TypeScript, which has checked their types and ranges.

use std::path::PathBuf;

use serde::Deserialize;

use crate::placement::PlacementOptions;
use crate::session::{Limits, Listeners};
use crate::state::StateOptions;
use crate::types::Tie;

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

impl Options {
    /// Why a clone of our kernel could not be the kernel of a provisioner with the options `other`, if so.
    pub fn obstacle_to_forking(&self, other: &Self) -> Option<Tie> {
        let is_confined =
            |it: &Self| it.placement.confinement.sandbox.is_some() || it.placement.confinement.launcher.is_some();
        let is_alike = self.placement == other.placement
            && (&self.helpers, &self.tools) == (&other.helpers, &other.tools)
            && (&self.skills_code, &self.bootstrap_code) == (&other.skills_code, &other.bootstrap_code);
        if is_confined(self) || is_confined(other) {
            Some(Tie::Confined)
        } else if self.placement.environment.is_managed() {
            Some(Tie::OwnEnvironment)
        } else {
            (!is_alike).then_some(Tie::OtherOptions)
        }
    }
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
    pub report_files: bool,
    pub has_inputs: bool,
    /// Whether the caller's signal had fired before the call.
    pub aborted: bool,
}
