//! Where a kernel runs, and what it can reach there. `docs/security.md` has the threat model.

mod errands;
mod installation;
mod links;
mod mounts;
mod sandbox;

use std::sync::Arc;

pub use installation::{is_named_python, is_script, prefix_of};
pub use sandbox::{HARMLESS_VARIABLES, OwnFolders, Sandbox, SandboxOptions, Walls};
use serde::Deserialize;

use crate::kernel::Variables;

/// The options `sandbox`, `launcher` and `limits`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ConfinementOptions {
    pub sandbox: Option<SandboxOptions>,
    /// A command that runs the words after it somewhere else, with our stdin and stdout.
    pub launcher: Option<Vec<String>>,
    pub memory_bytes: Option<u64>,
}

/// Where one start's interpreter runs.
#[derive(Clone, Default)]
pub enum Placement {
    #[default]
    Here,
    Sandbox(Arc<Sandbox>),
    Elsewhere(Arc<Launcher>),
}

/// The way to another machine.
pub struct Launcher {
    pub command: Vec<String>,
    /// The launcher's own. It needs the host's to find its keys and its settings.
    pub environment: Variables,
    /// Whether the kernel gets the variables that the far side has by itself.
    pub keeps_far_variables: bool,
}

/// A size as people write it.
pub fn size(bytes: u64) -> String {
    if bytes.is_multiple_of(1 << 30) {
        format!("{} GiB", bytes >> 30)
    } else {
        format!("{} MiB", (bytes + (1 << 19)) >> 20)
    }
}
