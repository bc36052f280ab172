//! Temporary folders that do not outlast a host that is killed.
//!
//! Beside each folder is a file, `<folder>.lock`, which its owner keeps locked. The system lets go of the lock however
//! the owner ends, so whoever makes a folder removes the neighbours whose lock is free. A process id would not do: it
//! means nothing in another container, and a restarted container gives its host the same one.
//!
//! Invariant: a folder in use, or of another user, is never removed. The lock file names its machine, since a shared
//! disk may keep each machine's locks to itself, and it does so only once it is locked. What can still fail: a folder
//! stays behind if its lock file could not be written, or if the machine has been renamed.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{User, create_private_file, create_private_folder, host_name, try_lock};
use crate::log::OrWarn;

const PREFIX: &str = "ipython-provisioner-";
/// The supervisor (in Python) has this name too, since it removes its kernel's folder when the host dies.
const LOCK_EXTENSION: &str = "lock";
/// The least time between two sweeps of one parent folder. A server makes many folders, and the parent may be large.
const SWEEP_PERIOD: Duration = Duration::from_secs(60);

/// A folder that only this user can enter. Dropping it removes it, which blocks.
pub struct TempFolder {
    path: PathBuf,
    lock: Option<File>,
}

impl TempFolder {
    /// Chooses a name in `parent`, and touches no disk.
    pub fn new(parent: &Path) -> Self {
        Self { path: parent.join(format!("{PREFIX}{:016x}", uuid::Uuid::new_v4().as_u64_pair().1)), lock: None }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Creates the folder if it is missing, and starts removing abandoned ones beside it in the background.
    pub fn create(&mut self) -> io::Result<()> {
        // Sweep first: abandoned folders may be why the disk is full.
        self.path.parent().into_iter().for_each(sweep_in_background);
        // Create the folder before its lock file, whose name would let another user create the folder first.
        create_private_folder(&self.path)?;
        if self.lock.is_none() {
            self.lock = take_lock(&lock_path(&self.path)).or_warn("lock a temporary folder");
        }
        Ok(())
    }
}

impl Drop for TempFolder {
    fn drop(&mut self) {
        remove(&self.path);
    }
}

fn lock_path(folder: &Path) -> PathBuf {
    folder.with_extension(LOCK_EXTENSION)
}

/// The content of a lock file that was written on this machine.
fn signature() -> io::Result<Vec<u8>> {
    Ok([host_name()?.as_encoded_bytes(), b"\n"].concat())
}

fn take_lock(path: &Path) -> io::Result<File> {
    let mut file = create_private_file(path)?;
    try_lock(&file)?;
    file.write_all(&signature()?)?;
    Ok(file)
}

/// The lock file goes last, so that a later sweep finishes a removal that failed or was cut short.
fn remove(folder: &Path) {
    let unless_missing = |error: io::Error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) };
    let removed = fs::remove_dir_all(folder).or_else(unless_missing);
    if let Err(error) = removed.and_then(|()| fs::remove_file(lock_path(folder)).or_else(unless_missing)) {
        tracing::warn!(?folder, %error, "could not remove a temporary folder");
    }
}

fn sweep_in_background(parent: &Path) {
    static RECENT: Mutex<BTreeMap<PathBuf, Instant>> = Mutex::new(BTreeMap::new());
    let mut recent = RECENT.lock();
    recent.retain(|_, swept| swept.elapsed() < SWEEP_PERIOD);
    if !recent.contains_key(parent) {
        let parent = parent.to_owned();
        recent.insert(parent.clone(), Instant::now());
        let thread = std::thread::Builder::new().name("ipython-sweep".into());
        thread.spawn(move || sweep(&parent, User::current())).or_warn("look for abandoned temporary folders");
    }
}

/// Removes the folders of `user` in `parent` whose owners have ended.
fn sweep(parent: &Path, user: User) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let folder = entry.path().with_extension("");
        if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && entry.path() == lock_path(&folder)
            && let Ok(Some(_lock)) = lock_if_abandoned(&folder, user)
        {
            tracing::debug!(?folder, "removing the temporary folder of a host that has ended");
            remove(&folder);
        }
    }
}

fn lock_if_abandoned(folder: &Path, user: User) -> io::Result<Option<File>> {
    let (path, signature) = (lock_path(folder), signature()?);
    let metadata = path.symlink_metadata()?;
    let is_foreign = folder.symlink_metadata().is_ok_and(|found| !found.is_dir() || !user.owns(folder));
    if is_foreign || !metadata.is_file() || !user.owns(&path) || metadata.len() != signature.len() as u64 {
        return Ok(None);
    }
    // NFS locks only a file that is open for writing.
    let (mut file, mut content) = (File::options().read(true).write(true).open(path)?, Vec::new());
    file.read_to_end(&mut content)?;
    Ok((content == signature && try_lock(&file).is_ok()).then_some(file))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(parent: &Path) -> Vec<std::ffi::OsString> {
        let mut names: Vec<_> = fs::read_dir(parent).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        names.sort();
        names
    }

    /// What a killed host leaves.
    fn abandoned(parent: &Path) -> PathBuf {
        let folder = parent.join(format!("{PREFIX}dead"));
        fs::create_dir_all(folder.join("state")).unwrap();
        fs::write(lock_path(&folder), signature().unwrap()).unwrap();
        folder
    }

    #[test]
    fn a_folder_in_use_stays_and_an_abandoned_one_goes() {
        let parent = tempfile::tempdir().unwrap();
        let mut live = TempFolder::new(parent.path());
        live.create().unwrap();
        let before = names(parent.path());
        fs::write(lock_path(&parent.path().join(format!("{PREFIX}half-removed"))), signature().unwrap()).unwrap();
        sweep(parent.path(), User::current());
        assert_eq!(names(parent.path()), before);
        drop(live);
        assert!(names(parent.path()).is_empty());

        let parent = tempfile::tempdir().unwrap();
        abandoned(parent.path());
        sweep(parent.path(), User::current());
        assert!(names(parent.path()).is_empty());
    }

    #[test]
    fn the_folder_of_another_user_stays() {
        let parent = tempfile::tempdir().unwrap();
        let folder = abandoned(parent.path());
        sweep(parent.path(), User::other());
        assert!(folder.join("state").exists());
    }

    #[test]
    fn a_folder_stays_unless_its_lock_file_is_signed_by_this_machine() {
        let other_machine = vec![b'?'; signature().unwrap().len()];
        for content in [Some(other_machine), Some(Vec::new()), None] {
            let parent = tempfile::tempdir().unwrap();
            let folder = abandoned(parent.path());
            fs::remove_file(lock_path(&folder)).unwrap();
            content.iter().for_each(|content| fs::write(lock_path(&folder), content).unwrap());
            sweep(parent.path(), User::current());
            assert!(folder.join("state").exists(), "{content:?}");
        }
    }

    #[test]
    #[cfg(unix)]
    fn links_are_not_followed() {
        let (parent, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        fs::write(elsewhere.path().join("precious"), "").unwrap();
        let link = parent.path().join(format!("{PREFIX}link"));
        fs::write(lock_path(&link), signature().unwrap()).unwrap();
        for path in [link, abandoned(parent.path()).join("link")] {
            std::os::unix::fs::symlink(elsewhere.path(), path).unwrap();
        }
        sweep(parent.path(), User::current());
        assert_eq!(names(elsewhere.path()), ["precious"]);
    }
}
