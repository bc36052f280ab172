//! Installs for a sandboxed kernel. uv runs on the host, outside the sandbox, on behalf of cells that we do not trust.
//!
//! Invariant: uv runs no code that a cell chose, and opens no file or address that a cell named. So it builds nothing,
//! reads no settings from the project, is shown no interpreter that cells can change, and gets only names and versions.

use std::path::PathBuf;

use super::context::{InstallContext, KernelLocation, TrustedInputs};
use super::options::PackageOptions;
use super::pip_config;
use super::uv::find_uvs;
use super::uv_config::{self, UvConfig};
use crate::error::{Code, Problem};
use crate::sandbox::{OwnFolders, SandboxBuilder, is_named_python};
use crate::sys::site_packages;

/// Where uv looks for itself, its settings, its interpreters and what it has cached.
const UV_PATH_VARIABLES: [&str; 11] = [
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

impl InstallContext {
    /// Removes from this context all that cells could use to control uv, and returns the base interpreter to use.
    pub fn confine(
        &mut self,
        builder: &SandboxBuilder,
        base: Option<PathBuf>,
        options: &PackageOptions,
    ) -> Result<Option<PathBuf>, Problem> {
        self.variables = builder.trusted_variables(&self.variables);
        self.variables.retain(|name, _| !["VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT"].contains(&name.as_str()));
        self.cwd = "/".into();

        // A cell can point a virtual environment's link at any program.
        let cells_can_write = base.as_ref().is_some_and(|base| builder.cells_can_write(base));
        let real = base.as_ref().and_then(|base| base.canonicalize().ok());
        let python = real.filter(|real| !cells_can_write || (!builder.cells_can_write(real) && is_named_python(real)));
        let lacks_python = python.is_none() && options.python_version.is_none();
        let uvs = options.uv_path.clone().map_or_else(|| find_uvs(&self.variables, &self.cwd, None), |uv| vec![uv]);
        let refusal =
            self.writable_uv_input(builder, &uvs).or(lacks_python.then(|| "the interpreter".into())).map(|what| {
                let text = format!("Cannot install into a sandbox whose cells can change {what}");
                Problem::new(Code::InstallFailed, text, &["keep it outside of {cwd} and {sandbox.write}"])
            });
        if let Some(refusal) = refusal.clone().filter(|_| options.is_managed()) {
            return Err(refusal);
        }
        let mut skill_paths = options.skill_paths.clone();
        skill_paths.retain(|skill| !builder.cells_can_write(&skill.join("pyproject.toml")));
        self.location = KernelLocation::Sandbox(TrustedInputs { refusal, python: python.clone(), uvs, skill_paths });
        Ok(if cells_can_write && options.is_managed() { python } else { base })
    }

    /// The name of a file or variable that uv depends on and that cells can change, if there is one.
    fn writable_uv_input(&self, builder: &SandboxBuilder, uvs: &[PathBuf]) -> Option<String> {
        let variables = UvConfig::read(self, None).variables;
        // Some of these variables hold a list of paths.
        let named = UV_PATH_VARIABLES.into_iter().filter_map(|name| Some((name, variables.get(name)?))).flat_map(
            |(name, value)| value.split(' ').chain([value.as_str()]).map(move |path| (name, PathBuf::from(path))),
        );
        let mut places = (named.chain(uvs.iter().map(|uv| ("uv", uv.clone()))))
            .chain(uv_config::files(self).into_iter().map(|file| ("uv.toml", file)))
            .chain(pip_config::files(self, None).into_iter().map(|file| ("pip.conf", file)));
        let is_writable = |path: &PathBuf| path.is_absolute() && builder.cells_can_write(path);
        places.find(|(_, path)| is_writable(path)).map(|(name, _)| format!("`{name}`"))
    }

    /// The folders that the sandbox must mount: the layers, and the kernel's own virtual environment.
    pub fn folders_for_sandbox(&self, options: &PackageOptions) -> OwnFolders {
        let venv = options.is_managed().then(|| self.scratch.join("venv"));
        let writable = venv.as_deref().and_then(site_packages).into_iter().collect();
        let layers = [self.package_cache().join("layers"), self.scratch.join("layers")];
        OwnFolders { private: Vec::new(), shown: layers.into_iter().chain(venv).collect(), writable }
    }
}
