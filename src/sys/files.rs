//! Files that only their owner can read.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use super::TempFolder;

pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub fn create_private_file(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(0o600).open(path)
}

/// To read and to append to. It is made if need be.
pub fn open_private_file(path: &Path) -> io::Result<File> {
    File::options().read(true).append(true).create(true).mode(0o600).open(path)
}

pub fn write_program(path: &Path, content: &[u8]) -> io::Result<()> {
    File::options().write(true).create_new(true).mode(0o755).open(path)?.write_all(content)
}

/// Has `fill` work in a draft, which then takes the place `path` in one step. If another got there first, theirs stays.
pub fn build_folder(path: &Path, fill: impl FnOnce(&Path) -> Result<(), String>) -> Result<(), String> {
    let failed = |error: io::Error| format!("cannot write `{}`: {error}", path.display());
    let mut draft = TempFolder::new(path.parent().unwrap_or(path));
    draft.create().map_err(failed)?;
    fill(draft.path())?;
    std::fs::rename(draft.path(), path).or_else(|error| if path.is_dir() { Ok(()) } else { Err(failed(error)) })
}

/// Copies what is in `from` into the folder `to`. Links stay links.
pub fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    for entry in std::fs::read_dir(from)? {
        let entry = entry?;
        let (source, target, kind) = (entry.path(), to.join(entry.file_name()), entry.file_type()?);
        if kind.is_symlink() {
            std::os::unix::fs::symlink(source.read_link()?, target)?;
        } else if kind.is_dir() {
            create_private_folder(&target).and_then(|()| copy_folder(&source, &target))?;
        } else {
            std::fs::copy(source, target)?;
        }
    }
    Ok(())
}
