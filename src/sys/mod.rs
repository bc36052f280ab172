//! All that depends on the operating system.

#[cfg(not(unix))]
compile_error!("ipython-provisioner does not run on Windows yet; use it inside WSL");

mod child;
mod files;
mod leash;
mod namespaces;
mod pipe;
mod socket;
mod sqlite_locks;
mod strays;
mod temp_folder;

pub use child::{Child, Spawn, signal_name};
pub use files::{
    build_folder, copy_folder, create_private_file, create_private_folder, open_private_file, write_program,
};
pub use leash::Leash;
pub use namespaces::{HAS_NAMESPACES, bound_sockets};
pub use pipe::Pipe;
pub use socket::Socket;
pub use sqlite_locks::{FileId, file_id, isolate_sqlite_locks};
pub use temp_folder::TempFolder;
