//! What changes when the kernel is in a sandbox. uv then works on the host for somebody whom we do not trust.
//!
//! Invariant: uv runs no code that a cell chose, and opens no file or address that a cell named. So it builds nothing,
//! reads no settings from the project, is shown no interpreter that cells can change, and gets only names and versions.

use std::path::PathBuf;

use super::options::PackageOptions;
use super::pip_config;
use super::setting::{Reach, Setting, Trusted};
use super::uv::find_uvs;
use super::uv_config::{self, UvConfig};
use super::venv::site_packages;
use crate::sandbox::{OwnFolders, Walls, is_named_python};

/// Where uv looks for itself, its settings, its interpreters and what it has cached.
const UV_PLACES: [&str; 11] = [
    "HOME",
    "XDG_CONFIG_HOME",
    "XDG_CACHE_HOME",
    "XDG_DATA_HOME",
    "UV_CONFIG_FILE",
    "UV_CACHE_DIR",
    "UV_PYTHON",
    "UV_PYTHON_INSTALL_DIR",
    "UV_CONSTRAINT",
    "UV_OVERRIDE",
    "PIP_CONFIG_FILE",
];

impl Setting {
    /// Takes out all that cells could steer uv by, and gives the interpreter to start from.
    pub fn confine(
        &mut self,
        walls: &Walls,
        base: Option<PathBuf>,
        options: &PackageOptions,
    ) -> Result<Option<PathBuf>, String> {
        self.variables = walls.trusted_variables(&self.variables);
        self.variables.retain(|name, _| !["VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT"].contains(&name.as_str()));
        self.cwd = "/".into();

        // A cell can point a virtual environment's link at any program.
        let is_cells = base.as_ref().is_some_and(|base| walls.is_cells(base));
        let real = base.as_ref().and_then(|base| base.canonicalize().ok());
        let python = real.filter(|real| !is_cells || (!walls.is_cells(real) && is_named_python(real)));
        let lacks_python = python.is_none() && options.python_version.is_none();
        let uvs = options.uv_path.clone().map_or_else(|| find_uvs(&self.variables, &self.cwd, None), |uv| vec![uv]);
        let refusal = self.loose_place(walls, &uvs).or(lacks_python.then(|| "the interpreter".into())).map(|what| {
            format!(
                "Cannot install into a sandbox whose cells can change {what}\n\n\
                 hint: keep it outside of `cwd` and `sandbox.write`"
            )
        });
        if let Some(refusal) = refusal.clone().filter(|_| options.is_managed()) {
            return Err(refusal);
        }
        let mut skill_paths = options.skill_paths.clone();
        skill_paths.retain(|skill| !walls.is_cells(&skill.join("pyproject.toml")));
        self.reach = Reach::Sandbox(Trusted { refusal, python: python.clone(), uvs, skill_paths });
        Ok(if is_cells && options.is_managed() { python } else { base })
    }

    /// The name of something that uv depends on, and cells can change.
    fn loose_place(&self, walls: &Walls, uvs: &[PathBuf]) -> Option<String> {
        let variables = UvConfig::read(self, None).variables;
        // Some of them hold a list.
        let named =
            UV_PLACES.into_iter().filter_map(|name| Some((name, variables.get(name)?))).flat_map(|(name, value)| {
                value.split(' ').chain([value.as_str()]).map(move |path| (name, PathBuf::from(path)))
            });
        let mut places = (named.chain(uvs.iter().map(|uv| ("uv", uv.clone()))))
            .chain(uv_config::files(self).into_iter().map(|file| ("uv.toml", file)))
            .chain(pip_config::files(self, None).into_iter().map(|file| ("pip.conf", file)));
        let is_loose = |path: &PathBuf| path.is_absolute() && walls.is_cells(path);
        places.find(|(_, path)| is_loose(path)).map(|(name, _)| format!("`{name}`"))
    }

    /// What a sandbox must see of the layers and of the kernel's own environment.
    pub fn folders_for_sandbox(&self, options: &PackageOptions) -> OwnFolders {
        let venv = options.is_managed().then(|| self.scratch.join("venv"));
        let writable = venv.as_deref().and_then(site_packages).into_iter().collect();
        let layers = [self.package_cache().join("layers"), self.scratch.join("layers")];
        OwnFolders { private: Vec::new(), shown: layers.into_iter().chain(venv).collect(), writable }
    }
}
