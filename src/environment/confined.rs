//! What changes when the kernel is in a sandbox. uv then works on the host for somebody whom we do not trust.
//!
//! Invariant: uv runs no code that a cell chose, and opens no file or address that a cell named. So it builds nothing,
//! reads no settings from the project, is shown no interpreter that cells can change, and gets only names and versions.

use std::path::PathBuf;

use super::options::PackageOptions;
use super::setting::{Reach, Setting, Trusted};
use super::uv::find_uv;
use super::venv::site_packages;
use crate::confinement::{OwnFolders, Walls, is_named_python};

/// Where uv looks for itself, its settings, its interpreters and what it has cached.
const UV_PLACES: [&str; 8] = [
    "HOME",
    "XDG_CONFIG_HOME",
    "XDG_CACHE_HOME",
    "XDG_DATA_HOME",
    "UV_CONFIG_FILE",
    "UV_CACHE_DIR",
    "UV_PYTHON",
    "UV_PYTHON_INSTALL_DIR",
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
        self.variables.retain(|name, _| !["VIRTUAL_ENV", "CONDA_PREFIX"].contains(&name.as_str()));
        self.cwd = "/".into();

        // A cell can point a virtual environment's link at any program.
        let is_cells = base.as_ref().is_some_and(|base| walls.is_cells(base));
        let real = base.as_ref().and_then(|base| base.canonicalize().ok());
        let python = real.filter(|real| !is_cells || (!walls.is_cells(real) && is_named_python(real)));
        let lacks_python = python.is_none() && options.python_version.is_none();
        let refusal = self.loose_place(walls, options).or(lacks_python.then(|| "the interpreter".into())).map(|what| {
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
        self.reach = Reach::Sandbox(Trusted { refusal, python: python.clone(), skill_paths });
        Ok(if is_cells && options.is_managed() { python } else { base })
    }

    /// The name of something that uv depends on, and cells can change.
    fn loose_place(&self, walls: &Walls, options: &PackageOptions) -> Option<String> {
        let named = UV_PLACES.into_iter().map(|name| (name, self.variables.get(name).map(PathBuf::from)));
        let uv = options.uv_path.clone().or_else(|| find_uv(&self.variables, &self.cwd, None));
        let mut places = named.chain([("uv", uv)]);
        let is_loose = |path: &PathBuf| path.is_absolute() && walls.is_cells(path);
        places.find(|(_, path)| path.as_ref().is_some_and(is_loose)).map(|(name, _)| format!("`{name}`"))
    }

    /// What a sandbox must see of the layers and of the kernel's own environment.
    pub fn folders_for_sandbox(&self, options: &PackageOptions) -> OwnFolders {
        let venv = options.is_managed().then(|| self.scratch.join("venv"));
        let writable = venv.as_deref().and_then(site_packages).into_iter().collect();
        let layers = [self.package_cache().join("layers"), self.scratch.join("layers")];
        OwnFolders { private: Vec::new(), shown: layers.into_iter().chain(venv).collect(), writable }
    }
}
