//! The options that say which interpreter runs, where, and with which environment variables.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use crate::packages::PackageOptions;
use crate::sandbox::{HARMLESS_VARIABLES, SandboxOptions};
use crate::sys;
use crate::types::Variables;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct PlacementOptions {
    pub cwd: PathBuf,
    pub python: Option<String>,
    #[serde(deserialize_with = "sys::read_variables")]
    pub env: Variables,
    pub inherit_env: Option<InheritEnv>,
    pub environment: PackageOptions,
    pub confinement: ConfinementOptions,
    pub startup_timeout_ms: Option<u64>,
}

/// The options `sandbox`, `launcher` and `limits`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ConfinementOptions {
    pub sandbox: Option<SandboxOptions>,
    /// A command that runs the words after it somewhere else, with our stdin and stdout.
    pub launcher: Option<Vec<String>>,
    pub memory_bytes: Option<u64>,
    pub processes: Option<u32>,
}

/// The `inheritEnv` option: all of the host's variables, none, or those that are named.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum InheritEnv {
    All(bool),
    Named(Vec<String>),
}

impl InheritEnv {
    pub fn is_all(&self) -> bool {
        matches!(self, Self::All(true))
    }
}

impl PlacementOptions {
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
            Some(InheritEnv::Named(names)) => names.iter().any(|each| sys::variable_name(each) == *name),
        };
        // Python's tracebacks and many tools obey these over NO_COLOR.
        let forces_colour = |name: &str| matches!(name, "FORCE_COLOR" | "CLICOLOR_FORCE" | "PYTHON_COLORS");
        let mut variables = host.clone();
        variables.retain(|name, _| passes(name) && !forces_colour(name));
        variables.insert("NO_COLOR".into(), "1".into());
        // From 3.13, `python -c` would import a user's `linecache.py`. The prelude knows this value, and unsets it.
        variables.entry("PYTHONSAFEPATH".into()).or_insert("ipython-provisioner".into());
        if self.confinement.sandbox.is_some() {
            // The sandbox hides the host's home and temporary folders, and libraries need somewhere to write.
            variables.extend(["HOME", "TMPDIR"].map(|name| (name.into(), "/tmp".into())));
            if let Some(home) = host.get("HOME") {
                variables.entry("PYTHONUSERBASE".into()).or_insert_with(|| format!("{home}/.local"));
            }
        }
        variables.extend(self.env.clone());
        variables
    }
}
