//! Confines an interpreter with bubblewrap, by wrapping its command line. `docs/security.md` has the threat model.

mod builder;
mod diagnosis;
mod installation;
mod links;
mod mounts;
mod probes;

pub use builder::{HARMLESS_VARIABLES, OwnFolders, REMEDY, Sandbox, SandboxBuilder, SandboxOptions};
pub use diagnosis::hint_for_bubblewrap;
pub use installation::{is_named_python, is_script};
pub use probes::ShimError;
