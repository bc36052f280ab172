//! Options as they arrive from TypeScript, which has checked their types and ranges.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use crate::confinement::{ConfinementOptions, HARMLESS_VARIABLES};
use crate::environment::PackageOptions;
use crate::snapshot::StateOptions;

const DEFAULT_OUTPUT_CHARS: usize = 65_536;
/// Well within the longest string that JavaScript engines allow.
const MAX_OUTPUT_CHARS: usize = 1 << 28;

pub type Variables = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Options {
    pub cwd: PathBuf,
    /// The host's folder for temporary files.
    pub temp_dir: PathBuf,
    pub python: Option<String>,
    pub env: Variables,
    pub inherit_env: Option<InheritEnv>,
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
    pub environment: PackageOptions,
    pub confinement: ConfinementOptions,
    pub startup_timeout_ms: Option<u64>,
    #[serde(flatten)]
    pub cells: Limits,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub enum InheritEnv {
    All(bool),
    Named(Vec<String>),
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

impl InheritEnv {
    pub fn is_all(&self) -> bool {
        matches!(self, Self::All(true))
    }
}

impl Options {
    pub fn startup_timeout(&self) -> Duration {
        // A launcher may have to wait in a queue, or to pull an image.
        let usual = if self.confinement.launcher.is_some() { 600_000 } else { 30_000 };
        Duration::from_millis(self.startup_timeout_ms.unwrap_or(usual))
    }

    pub fn kernel_environment(&self, host: &Variables) -> Variables {
        let passes = |name: &String| match &self.inherit_env {
            None if self.confinement.sandbox.is_some() => HARMLESS_VARIABLES.contains(&name.as_str()),
            None => self.confinement.launcher.is_none(),
            Some(InheritEnv::All(all)) => *all,
            Some(InheritEnv::Named(names)) => names.contains(name),
        };
        // Python's tracebacks and many tools obey these over NO_COLOR.
        let forces_colour = |name: &str| matches!(name, "FORCE_COLOR" | "CLICOLOR_FORCE" | "PYTHON_COLORS");
        let mut variables = host.clone();
        variables.retain(|name, _| passes(name) && !forces_colour(name));
        variables.insert("NO_COLOR".into(), "1".into());
        // From 3.13, `python -c` would import a user's `linecache.py`. The prelude knows this value, and unsets it.
        variables.entry("PYTHONSAFEPATH".into()).or_insert("ipython-provisioner".into());
        if self.confinement.sandbox.is_some() {
            // The host's are out of sight, and libraries need a home to write to.
            variables.extend(["HOME", "TMPDIR"].map(|name| (name.into(), "/tmp".into())));
            if let Some(home) = host.get("HOME") {
                variables.entry("PYTHONUSERBASE".into()).or_insert_with(|| format!("{home}/.local"));
            }
        }
        variables.extend(self.env.clone());
        variables
    }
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
