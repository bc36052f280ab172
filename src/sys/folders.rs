//! Builds and copies whole folders.

use std::path::Path;
use std::{fs, io};

use super::{TempFolder, copy_link, create_private_folder, rename};

/// Has `fill` write into a temporary folder, and then renames that to `path`, so that no reader sees it half built. If
/// another process has built `path` meanwhile, its folder stays.
pub fn build_folder(path: &Path, fill: impl FnOnce(&Path) -> Result<(), String>) -> Result<(), String> {
    let failed = |error: io::Error| format!("cannot write `{}`: {error}", path.display());
    let mut draft = TempFolder::new(path.parent().unwrap_or(path));
    draft.create().map_err(failed)?;
    fill(draft.path())?;
    rename(draft.path(), path).or_else(|error| if path.is_dir() { Ok(()) } else { Err(failed(error)) })
}

/// Copies the contents of `from` into the existing folder `to`. Symbolic links are copied as links.
pub fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (source, target, kind) = (entry.path(), to.join(entry.file_name()), entry.file_type()?);
        if kind.is_symlink() {
            copy_link(&source, &target)?;
        } else if kind.is_dir() {
            create_private_folder(&target).and_then(|()| copy_folder(&source, &target))?;
        } else {
            fs::copy(source, target)?;
        }
    }
    Ok(())
}
