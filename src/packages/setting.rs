//! Where one start runs uv, and on whose behalf.

use std::path::PathBuf;

use crate::types::Variables;

/// What one start has at hand.
pub struct Setting {
    /// The host's and those of the `env` option, whatever the kernel inherits.
    pub variables: Variables,
    pub cwd: PathBuf,
    pub cache: PathBuf,
    pub scratch: PathBuf,
    pub reach: Reach,
}

/// Where the kernel is, as far as installing goes.
pub enum Reach {
    Host,
    Sandbox(Trusted),
    Elsewhere,
}

/// What was found out before the start, since cells may change any link afterwards.
pub struct Trusted {
    /// Why nothing can be installed, if so.
    pub refusal: Option<String>,
    /// The real program behind the interpreter.
    pub python: Option<PathBuf>,
    /// Each uv that was found. One that appears later may be a cell's.
    pub uvs: Vec<PathBuf>,
    /// The skills whose dependencies no cell can have written.
    pub skill_paths: Vec<PathBuf>,
}

impl Setting {
    pub(super) fn is_for_sandbox(&self) -> bool {
        matches!(self.reach, Reach::Sandbox(_))
    }

    /// The path that a variable holds.
    pub(super) fn path_in(&self, name: &str) -> Option<PathBuf> {
        self.variables.get(name).filter(|value| !value.is_empty()).map(|value| self.cwd.join(value))
    }

    pub(super) fn user_config_folder(&self) -> Option<PathBuf> {
        self.path_in("XDG_CONFIG_HOME").or_else(|| Some(self.path_in("HOME")?.join(".config")))
    }

    pub(super) fn system_config_folders(&self) -> impl Iterator<Item = PathBuf> {
        let named = self.variables.get("XDG_CONFIG_DIRS").filter(|value| !value.is_empty());
        std::env::split_paths(named.map_or("/etc/xdg", String::as_str)).map(|folder| self.cwd.join(folder))
    }

    /// Layers that were made on a cell's say are kept apart from those of kernels that are not confined.
    pub(super) fn package_cache(&self) -> PathBuf {
        if self.is_for_sandbox() { self.cache.join("sandbox") } else { self.cache.clone() }
    }
}
