//! The entries of a folder that is held by its handle. Of a mode, only the owner's right to write means anything.

use std::fs::File;
use std::io;
use std::path::Path;

use cap_std::fs::{Dir, DirEntry, Metadata, OpenOptions};

const WRITABLE: u32 = 0o200;

/// Asks the file itself if it can be opened, since the size and time in an NTFS listing may be out of date.
pub fn metadata_of(dir: &Dir, entry: &DirEntry) -> io::Result<Metadata> {
    dir.symlink_metadata(entry.file_name()).or_else(|_| entry.metadata())
}

/// A listing has neither a file's number nor the time of its last change, so those are 0. The last is its mode.
pub fn inode_of(metadata: &Metadata) -> (u64, i64, u32) {
    (0, 0, if metadata.permissions().readonly() { 0o555 } else { 0o755 })
}

pub fn set_mode(file: &File, mode: u32) -> io::Result<()> {
    let mut permissions = file.metadata()?.permissions();
    permissions.set_readonly(mode & WRITABLE == 0);
    file.set_permissions(permissions)
}

pub fn set_folder_mode(_: &Dir, _: u32) -> io::Result<()> {
    Ok(())
}

pub fn create_link(dir: &Dir, target: &Path, name: &Path) -> io::Result<()> {
    cap_fs_ext::DirExt::symlink(dir, target, name)
}

/// Copies `source` to a new file.
pub fn clone_file(mut source: File, dir: &Dir, name: &Path) -> io::Result<File> {
    let mut copy = dir.open_with(name, OpenOptions::new().write(true).create_new(true))?.into_std();
    io::copy(&mut source, &mut copy).map(|_| copy)
}
