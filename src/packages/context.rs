//! The environment in which uv runs for one kernel.

use std::path::PathBuf;

use crate::types::Variables;

use crate::error::Problem;

/// Built anew each time that a kernel starts.
pub struct InstallContext {
    /// The host's variables, overridden by the `env` option. `inheritEnv` does not apply to uv.
    pub variables: Variables,
    pub cwd: PathBuf,
    pub cache: PathBuf,
    pub scratch: PathBuf,
    pub location: KernelLocation,
}

/// Where the kernel runs, which decides what may be installed for it.
pub enum KernelLocation {
    Host,
    Sandbox(TrustedInputs),
    Remote,
}

/// uv's inputs for a sandboxed kernel. They are resolved before it starts, since its cells may change links afterwards.
pub struct TrustedInputs {
    /// The error for every install, if cells could control uv.
    pub refusal: Option<Problem>,
    /// The real program behind the interpreter.
    pub python: Option<PathBuf>,
    /// The copies of uv that existed before the start. One that appears later may have been written by a cell.
    pub uvs: Vec<PathBuf>,
    /// The skills whose dependencies no cell can have written.
    pub skill_paths: Vec<PathBuf>,
}

impl InstallContext {
    pub(super) fn is_for_sandbox(&self) -> bool {
        matches!(self.location, KernelLocation::Sandbox(_))
    }

    /// The path in the variable `name`, relative to the working directory.
    pub(super) fn path_in(&self, name: &str) -> Option<PathBuf> {
        self.variables.get(name).filter(|value| !value.is_empty()).map(|value| self.cwd.join(value))
    }

    /// The cache for layers. Sandboxed kernels have their own, so that what their cells ask for never reaches a kernel
    /// that is not confined.
    pub(super) fn package_cache(&self) -> PathBuf {
        if self.is_for_sandbox() { self.cache.join("sandbox") } else { self.cache.clone() }
    }
}
