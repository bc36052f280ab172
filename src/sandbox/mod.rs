//! Where a kernel runs, and what it can reach there. `docs/security.md` has the threat model.

mod builder;
mod diagnosis;
mod installation;
mod links;
mod mounts;
mod probes;
mod secrets;

use std::sync::Arc;

pub use builder::{HARMLESS_VARIABLES, OwnFolders, Sandbox, SandboxOptions, Walls};
pub use diagnosis::hint_for_bubblewrap;
pub use installation::{is_named_python, is_script, prefix_of};
use serde::Deserialize;

use crate::types::Variables;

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

impl Launcher {
    /// What messages call it: its program, or the name that a shell script is given as `$0`.
    pub fn name(&self) -> &str {
        match &self.command[..] {
            [shell, flag, _, name, ..] if shell == "sh" && flag == "-c" && name.starts_with(char::is_alphabetic) => {
                name
            }
            words => &words[0],
        }
    }
}
