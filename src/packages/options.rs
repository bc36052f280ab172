//! The options that choose a kernel's packages and interpreter.

use std::path::PathBuf;

use serde::Deserialize;

/// `ts/kernel/packages.ts` has checked these.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct PackageOptions {
    pub packages: Vec<String>,
    pub python_version: Option<String>,
    pub uv_path: Option<PathBuf>,
    pub skill_paths: Vec<PathBuf>,
    pub install: InstallPolicy,
}

/// What may be installed besides `packages`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum InstallPolicy {
    #[default]
    Anything,
    Approved,
    Nothing,
}

impl PackageOptions {
    /// Whether the kernel gets a virtual environment of its own.
    pub fn is_managed(&self) -> bool {
        !self.packages.is_empty() || self.python_version.is_some()
    }
}
