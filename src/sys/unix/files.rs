//! Files, their permissions and their owners. A "private" file or folder is one that only its owner can use.

use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::SystemTime;

pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub fn create_private_file(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(0o600).open(path)
}

/// Opens a file for reading and appending, and creates it if it is missing.
pub fn open_private_file(path: &Path) -> io::Result<File> {
    File::options().read(true).append(true).create(true).mode(0o600).open(path)
}

/// Opens a file for writing from its start, and creates it if it is missing.
pub fn overwrite_private_file(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(false).mode(0o600).open(path)
}

/// Waits until a file's content, or the names in a folder, are on the disk.
pub fn sync(path: &Path) -> io::Result<()> {
    let file = File::open(path)?;
    // On macOS this is `F_FULLFSYNC`, which also empties the drive's cache.
    file.sync_all().or_else(|error| sync_if_unsupported(&file, error))
}

/// Network file systems on macOS may lack `F_FULLFSYNC`. Any other error stands: after a failed write, a second sync
/// can succeed with the data lost.
fn sync_if_unsupported(file: &File, error: io::Error) -> io::Result<()> {
    match error.raw_os_error() {
        Some(libc::ENOTSUP | libc::ENOTTY | libc::EINVAL) => Ok(nix::unistd::fsync(file)?),
        _ => Err(error),
    }
}

/// Sets the time of a file or a folder to now.
pub fn touch(path: &Path) -> io::Result<()> {
    File::open(path)?.set_modified(SystemTime::now())
}

/// Takes a lock that lasts until `file` is closed. Others can still read the file.
pub fn try_lock(file: &File) -> Result<(), TryLockError> {
    file.try_lock()
}

pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    std::fs::rename(from, to)
}

pub fn copy_link(link: &Path, copy: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(link.read_link()?, copy)
}

/// The same for every path to one file. No other file has it while that one is open.
pub type FileId = (u64, u64);

pub fn file_id(path: &Path) -> io::Result<FileId> {
    path.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}

/// Whether every user may write to `folder`.
pub fn is_shared(folder: &Path) -> bool {
    folder.metadata().is_ok_and(|metadata| metadata.mode() & 0o002 != 0)
}

/// An account that can own files.
#[derive(Clone, Copy)]
pub struct User(u32);

impl User {
    pub fn current() -> Self {
        Self(nix::unistd::geteuid().into())
    }

    #[cfg(test)]
    pub fn other() -> Self {
        Self(Self::current().0 + 1)
    }

    /// A link is not followed.
    pub fn owns(self, path: &Path) -> bool {
        path.symlink_metadata().is_ok_and(|metadata| metadata.uid() == self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_sync_follows_only_a_full_one_that_is_unsupported() {
        let file = tempfile::tempfile().unwrap();
        let after =
            |code| sync_if_unsupported(&file, io::Error::from_raw_os_error(code)).map_err(|it| it.raw_os_error());
        assert_eq!(after(libc::ENOTSUP), Ok(()));
        assert_eq!(after(libc::EIO), Err(Some(libc::EIO)));
    }
}
