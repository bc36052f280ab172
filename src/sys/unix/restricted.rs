//! Finds files that this user can read and other users cannot. A sandbox shows `/etc` and must hide these, since its
//! cells have the host's user id, which in a container is often root's.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

const OTHERS_READ: u32 = 0o004;
const OTHERS_ENTER: u32 = 0o001;

/// The files and folders under `folder` that are open to this user and not to all. Links are not followed.
pub fn restricted_files(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let is_link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
        let Some(Ok(metadata)) = (!is_link).then(|| entry.metadata()) else { continue };
        let (of_others, ours) =
            if metadata.is_dir() { (OTHERS_ENTER, AccessFlags::X_OK) } else { (OTHERS_READ, AccessFlags::R_OK) };
        if metadata.mode() & of_others == 0 {
            found.extend(Some(entry.path()).filter(|path| access(path, ours).is_ok()));
        } else if metadata.is_dir() {
            found.extend(restricted_files(&entry.path()));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn only_what_others_cannot_reach_is_restricted() {
        let root = tempfile::tempdir().unwrap();
        let at = |name| root.path().join(name);
        let modes = [("open/", 0o755), ("open/conf", 0o644), ("open/key", 0o640), ("shut/", 0o700), ("shut/a", 0o644)];
        for (name, mode) in modes {
            if name.ends_with('/') { fs::create_dir(at(name)) } else { fs::write(at(name), "") }.unwrap();
            fs::set_permissions(at(name), fs::Permissions::from_mode(mode)).unwrap();
        }
        symlink(root.path(), at("loop")).unwrap();
        let mut found = restricted_files(root.path());
        found.sort();
        assert_eq!(found, [at("open/key"), at("shut")]);
    }
}
