//! All that depends on the operating system.
//!
//! The list taken from `platform` below is the whole interface: a port is one folder beside `unix/` that provides those
//! names. No other module may name a type or a call of one system, which `npm run lint` checks.

#[cfg(not(unix))]
compile_error!("ipython-provisioner does not run on Windows yet; use it inside WSL");

mod folders;
#[cfg_attr(unix, path = "unix/mod.rs")]
mod platform;
mod temp_folder;

pub use folders::{build_folder, copy_folder};
pub use platform::{
    Child, FileId, HAS_NAMESPACES, Handle, NULL_DEVICE, Pipe, Rendezvous, Runner, Socket, User, VENV_PYTHON, Waiting,
    bound_sockets, create_private_file, create_private_folder, file_id, is_shared, isolate_sqlite_locks,
    open_private_file, overwrite_private_file, restricted_files, signal_name, sync, write_program,
};
use platform::{copy_link, host_name};
pub use temp_folder::TempFolder;

/// A finished command line, with all that its process starts with.
pub struct Command {
    /// A path, which is not looked up on PATH.
    pub program: std::path::PathBuf,
    pub arguments: Vec<std::ffi::OsString>,
    /// The whole environment: nothing is inherited from this process.
    pub environment: crate::types::Variables,
    pub cwd: std::path::PathBuf,
}
