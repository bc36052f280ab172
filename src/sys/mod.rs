//! All that depends on the operating system.
//!
//! The list taken from `platform` below is the whole interface, which `unix/` and `windows/` each provide. No other module
//! may name a type or a call of one system, which `npm run lint` checks.

mod folders;
#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod platform;
mod temp_folder;

pub use folders::{build_folder, copy_folder};
pub use platform::{
    Child, FileId, HAS_LAUNCHERS, HAS_NAMESPACES, Handle, NULL_DEVICE, PIP_CONFIG_NAME, PRELUDE_DESCRIPTOR,
    PYTHON_NAMES, Pipe, Rendezvous, Runner, Socket, User, Waiting, bound_sockets, cache_folder, clone_file,
    create_link, create_private_file, create_private_folder, detach_script, file_id, home, inode_of, is_last_resort,
    is_shared, isolate_sqlite_locks, metadata_of, open_private_file, overwrite_private_file, pip_config_folders,
    prefix_of, python_in, rename, restricted_files, set_folder_mode, set_mode, signal_name, site_packages, sync, touch,
    try_lock, uv_config_folders, variable_name, write_pip_command,
};
use platform::{copy_link, host_name};
use serde::{Deserialize, Deserializer};
pub use temp_folder::TempFolder;

use crate::types::Variables;

/// A finished command line, with all that its process starts with.
#[derive(Clone)]
pub struct Command {
    /// A path, which is not looked up on PATH.
    pub program: std::path::PathBuf,
    pub arguments: Vec<std::ffi::OsString>,
    /// The whole environment: nothing is inherited from this process.
    pub environment: Variables,
    pub cwd: std::path::PathBuf,
}

/// What the supervisor of a new process needs.
#[derive(Clone, Copy, Default)]
pub struct Supervision<'a> {
    /// What the process is to find on [`PRELUDE_DESCRIPTOR`].
    pub preamble: &'a [&'a [u8]],
    /// The limit for it and its descendants. A supervisor that is a process reads that from the preamble instead.
    pub memory_bytes: Option<u64>,
}

/// Reads variables from the host, and gives each name the spelling by which it can be looked up.
pub fn read_variables<'de, D: Deserializer<'de>>(source: D) -> Result<Variables, D::Error> {
    Ok(Variables::deserialize(source)?.into_iter().map(|(name, value)| (variable_name(&name), value)).collect())
}
