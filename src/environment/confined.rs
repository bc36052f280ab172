//! What changes when the kernel is in a sandbox. uv then works on the host for somebody whom we do not trust.
//!
//! Invariant: uv runs no code that a cell chose, and opens no file or address that a cell named. So it builds nothing,
//! reads no settings from the project, is shown no interpreter that cells can change, and gets only names and versions.

use std::path::{Path, PathBuf};

use super::installer::{PackageOptions, Reach, Setting};
use super::requirement::is_direct;
use super::venv::site_packages;
use crate::confinement::{OwnFolders, Walls};

impl Setting {
    /// Gives the interpreter to start from.
    pub fn confine(
        &mut self,
        walls: &Walls,
        base: Option<PathBuf>,
        options: &PackageOptions,
    ) -> Result<Option<PathBuf>, String> {
        let real = base.as_ref().and_then(|base| base.canonicalize().ok());
        let trusted = real.filter(|real| !walls.is_cells(real) && is_python(real));
        let is_cells_uv = options.uv_path.as_ref().is_some_and(|uv| uv.is_absolute() && walls.is_cells(uv));
        let path = walls.trusted_path(&self.variables);
        self.variables.insert("PATH".into(), path);
        self.variables.retain(|name, _| !["VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH"].contains(&name.as_str()));
        self.cwd = "/".into();
        let obstacle = match &base {
            _ if is_cells_uv => Some("`uvPath`"),
            Some(_) if trusted.is_none() && options.python_version.is_none() => Some("the interpreter"),
            _ => None,
        };
        let refusal = obstacle.map(|what| {
            format!("Cannot install into a sandbox whose cells can change {what}\n\nhint: keep it outside of `cwd`")
        });
        if let Some(refusal) = refusal.clone().filter(|_| options.is_managed()) {
            return Err(refusal);
        }
        self.reach = Reach::Sandbox { refusal };
        let is_cells = base.as_ref().is_some_and(|base| walls.is_cells(base));
        Ok(if is_cells && options.is_managed() { trusted } else { base })
    }

    /// Layers that were made on a cell's say are kept apart from those of kernels that are not confined.
    pub(super) fn package_cache(&self) -> PathBuf {
        if matches!(self.reach, Reach::Sandbox { .. }) { self.cache.join("sandbox") } else { self.cache.clone() }
    }

    pub fn folders_for_sandbox(&self, options: &PackageOptions) -> OwnFolders {
        let shown = vec![self.package_cache().join("layers"), self.scratch.join("layers")];
        let writable = site_packages(&self.scratch.join("venv")).filter(|_| options.is_managed());
        OwnFolders { private: Vec::new(), shown, writable: writable.into_iter().collect() }
    }
}

/// A cell can point a virtual environment's link at any program.
fn is_python(real: &Path) -> bool {
    real.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"python"))
}

/// Whether it is only a name, with extras, versions and markers. uv would also expand a `${VARIABLE}`.
pub fn is_by_name(requirement: &str) -> bool {
    let is_allowed = |each: char| each.is_ascii_alphanumeric() || "._-[],<>=!~*+;() '\"".contains(each);
    requirement.chars().all(is_allowed) && !is_direct(requirement)
}
