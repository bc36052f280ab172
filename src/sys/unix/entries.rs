//! The entries of a folder that is held by its handle.

use std::fs::File;
use std::io;
use std::os::unix::fs::PermissionsExt as _;
use std::path::Path;

use cap_std::fs::{Dir, DirEntry, Metadata, MetadataExt, OpenOptions, Permissions, PermissionsExt};

/// Not the bits that would run a cell's program with the host's rights.
const MODE_BITS: u32 = 0o777;

pub fn metadata_of(_: &Dir, entry: &DirEntry) -> io::Result<Metadata> {
    entry.metadata()
}

/// The inode's number, when it last changed in nanoseconds since 1970, and its mode.
pub fn inode_of(metadata: &Metadata) -> (u64, i64, u32) {
    let changed = metadata.ctime().saturating_mul(1_000_000_000).saturating_add(metadata.ctime_nsec());
    (metadata.ino(), changed, metadata.mode() & MODE_BITS)
}

pub fn set_mode(file: &File, mode: u32) -> io::Result<()> {
    file.set_permissions(std::fs::Permissions::from_mode(mode & MODE_BITS))
}

pub fn set_folder_mode(dir: &Dir, mode: u32) -> io::Result<()> {
    dir.set_permissions(".", Permissions::from_mode(mode & MODE_BITS))
}

pub fn create_link(dir: &Dir, target: &Path, name: &Path) -> io::Result<()> {
    dir.symlink_contents(target, name)
}

/// Copies `source` to a new file, with which it shares its blocks where the file system can do that.
pub fn clone_file(mut source: File, dir: &Dir, name: &Path) -> io::Result<File> {
    #[cfg(target_os = "macos")]
    {
        use std::os::fd::AsRawFd;
        let path = std::ffi::CString::new(name.as_os_str().as_encoded_bytes())?;
        // SAFETY: both descriptors are open, and the name outlives the call.
        if unsafe { libc::fclonefileat(source.as_raw_fd(), dir.as_raw_fd(), path.as_ptr(), 0) } == 0 {
            return Ok(dir.open(name)?.into_std());
        }
    }
    let mut copy = dir.open_with(name, OpenOptions::new().write(true).create_new(true))?.into_std();
    // On Linux this is `copy_file_range`, which makes a reflink by itself.
    io::copy(&mut source, &mut copy).map(|_| copy)
}
