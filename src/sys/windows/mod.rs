//! The interface of `sys`, for Windows 10 and later.

mod absent;
mod child;
mod create_process;
mod entries;
mod files;
mod job;
mod kill_on_drop;
mod layout;
mod memory_monitor;
mod named_pipe;
mod pipe;
mod security;
mod shared_status;
mod socket;
mod supervisor;
mod win32;

pub use absent::{
    HAS_LAUNCHERS, HAS_NAMESPACES, Rendezvous, Waiting, bound_sockets, isolate_sqlite_locks, restricted_files,
};
pub use child::{Child, PRELUDE_DESCRIPTOR, signal_name};
pub use entries::{clone_file, create_link, inode_of, metadata_of, set_folder_mode, set_mode};
pub use files::{
    FileId, copy_link, create_private_file, create_private_folder, file_id, is_shared, open_private_file,
    overwrite_private_file, rename, sync, touch, try_lock,
};
pub use kill_on_drop::Runner;
pub use layout::{
    PIP_CONFIG_NAME, PYTHON_NAMES, cache_folder, detach_script, home, is_last_resort, pip_config_folders, prefix_of,
    python_in, site_packages, uv_config_folders, variable_name, write_pip_command,
};
pub use pipe::Pipe;
pub use security::User;
pub use socket::Socket;

/// An open file, or one end of a pipe, that a child can inherit.
pub type Handle = std::os::windows::io::OwnedHandle;

pub const NULL_DEVICE: &str = "nul";

pub fn host_name() -> std::io::Result<std::ffi::OsString> {
    std::env::var_os("COMPUTERNAME").ok_or_else(|| std::io::Error::other("COMPUTERNAME is not set"))
}
