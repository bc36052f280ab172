//! The interface of `sys`, for Linux and macOS.

mod child;
mod entries;
mod files;
mod kill_on_drop;
mod layout;
mod namespaces;
mod orphans;
mod pipe;
mod rendezvous;
mod restricted;
mod socket;
mod sqlite_locks;

pub use child::{Child, PRELUDE_DESCRIPTOR, signal_name};
pub use entries::{clone_file, create_link, inode_of, metadata_of, set_folder_mode, set_mode};
pub use files::{
    FileId, User, copy_link, create_private_file, create_private_folder, file_id, is_shared, open_private_file,
    overwrite_private_file, rename, sync, touch, try_lock,
};
pub use kill_on_drop::Runner;
pub use layout::{
    PIP_CONFIG_NAME, PYTHON_NAMES, cache_folder, detach_script, home, is_last_resort, pip_config_folders, prefix_of,
    python_in, site_packages, uv_config_folders, variable_name, write_pip_command,
};
pub use namespaces::{HAS_NAMESPACES, bound_sockets};
pub use pipe::Pipe;
pub use rendezvous::{Rendezvous, Waiting};
pub use restricted::restricted_files;
pub use socket::Socket;
pub use sqlite_locks::isolate_sqlite_locks;

/// An open file, or one end of a pipe or a socket, that a child can inherit.
pub type Handle = std::os::fd::OwnedFd;

pub const NULL_DEVICE: &str = "/dev/null";
pub const HAS_LAUNCHERS: bool = true;

pub fn host_name() -> std::io::Result<std::ffi::OsString> {
    Ok(nix::unistd::gethostname()?)
}
