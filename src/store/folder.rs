//! The snapshots in one folder. All of it blocks.
//!
//! Invariant: a manifest appears only after all its chunks, by a rename, and chunks go only after their manifests. So a
//! kill or a full disk at any moment leaves the previous snapshot whole. A durable store syncs each of those steps to
//! the disk before the next, so that holds for a power cut too.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::chunks::Chunks;
use super::manifest::{Label, Manifest, Serial, Unreadable, VERSION};
use super::progress::Progress;
use crate::log::OrWarn;
use crate::sys;

/// Each manifest is written under both, so that damage to one file costs nothing.
const MANIFEST_EXTENSIONS: [&str; 2] = ["json", "twin"];

/// Holds the path of the project's virtual environment, if the snapshots were made in that.
pub const ENVIRONMENT_FILE: &str = "environment";

/// Whether the store at `path` has any snapshot. It reads none, and takes no lock.
pub fn has_snapshots(path: &Path) -> bool {
    fs::read_dir(path.join("manifests")).is_ok_and(|mut entries| entries.next().is_some())
}

pub struct Store {
    pub path: PathBuf,
    pub chunks: Chunks,
    /// Where the store was moved because its latest manifest could not be read.
    pub set_aside: Option<PathBuf>,
    manifests: Mutex<BTreeMap<Serial, Arc<Manifest>>>,
    pub is_durable: bool,
    holder: String,
    lock: Mutex<(File, sys::FileId)>,
    progress: Mutex<Option<File>>,
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("it is in use by {0}")]
    Held(String),
    #[error("its format is version {0}, and this release reads up to {VERSION}")]
    Newer(u32),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Store {
    /// `holder` names us to whoever finds the folder locked.
    pub fn open(path: &Path, holder: &str) -> Result<Self, OpenError> {
        let lock = Mutex::new(take_lock(path, holder)?);
        let found = read_manifests(&path.join("manifests"))?;
        let set_aside = found
            .last_key_value()
            .filter(|(_, latest)| latest.is_none())
            .map(|(serial, _)| path.join(format!("damaged-{serial}-{:08x}", uuid::Uuid::new_v4().as_fields().0)));
        let chunks = Chunks(path.join("chunks"));
        let (manifests, progress, holder) = (Mutex::default(), Mutex::default(), holder.into());
        let store = Self { path: path.into(), chunks, set_aside, manifests, is_durable: false, holder, lock, progress };
        let readable = found.into_values().flatten();
        if let Some(aside) = &store.set_aside {
            // Nobody can tell which chunks it needed, so none of them may be collected.
            sys::create_private_folder(aside)?;
            ["manifests", "chunks"]
                .into_iter()
                .try_for_each(|name| sys::rename(&path.join(name), &aside.join(name)))?;
            store.create_folders()?;
            for error in readable.filter_map(|manifest| store.copy_in(aside, manifest).err()) {
                tracing::warn!(%error, "an older snapshot could not be taken from a damaged store");
            }
        } else {
            store.create_folders()?;
            store.manifests.lock().extend(readable.map(|manifest| (manifest.label.serial, Arc::new(manifest))));
        }
        Ok(store)
    }

    fn create_folders(&self) -> io::Result<()> {
        sys::create_private_folder(&self.path.join("manifests"))?;
        sys::create_private_folder(&self.chunks.0)
    }

    fn has_lock(&self) -> bool {
        sys::file_id(&self.path.join("lock")).is_ok_and(|id| id == self.lock.lock().1)
    }

    /// False once somebody has deleted the folder or a part of it, as `git clean` does.
    pub fn is_intact(&self) -> bool {
        self.has_lock() && self.chunks.0.is_dir() && self.path.join("manifests").is_dir()
    }

    /// Makes again what has been deleted, and forgets the snapshots that went with it.
    pub fn repair(&self) -> Result<(), OpenError> {
        if !self.has_lock() {
            *self.lock.lock() = take_lock(&self.path, &self.holder)?;
        }
        *self.progress.lock() = None;
        self.manifests.lock().retain(|&serial, manifest| {
            let has_chunks = manifest.chunks().all(|name| self.chunks.0.join(name).exists());
            has_chunks && self.manifest_path(serial, MANIFEST_EXTENSIONS[0]).exists()
        });
        Ok(self.create_folders()?)
    }

    pub fn has(&self, serial: Serial) -> bool {
        self.manifests.lock().contains_key(&serial)
    }

    pub fn record(&self, progress: Progress) {
        progress.write(&self.path, &mut self.progress.lock()).or_warn("record the number of a cell");
    }

    pub fn latest(&self) -> Option<Arc<Manifest>> {
        self.manifests.lock().values().next_back().cloned()
    }

    /// Oldest first.
    pub fn snapshots(&self) -> Vec<Arc<Manifest>> {
        self.manifests.lock().values().cloned().collect()
    }

    fn manifest_path(&self, serial: Serial, extension: &str) -> PathBuf {
        self.path.join(format!("manifests/{serial:08}.{extension}"))
    }

    /// Its chunks must be in place. Gives the bytes written.
    pub fn commit(&self, manifest: Manifest) -> io::Result<u64> {
        let (serial, encoded) = (manifest.label.serial, manifest.encode());
        if !self.is_intact() {
            return Err(io::Error::other(format!("`{}` was deleted, and could not be had back", self.path.display())));
        }
        if self.is_durable {
            let earlier = self.snapshots();
            let mut synced: HashSet<_> = earlier.iter().flat_map(|each| each.chunks()).collect();
            self.chunks.sync(&manifest.chunks().filter(|name| synced.insert(name)).collect::<Vec<_>>())?;
        }
        let draft = || -> io::Result<_> {
            let mut file = tempfile::Builder::new().prefix("draft").tempfile_in(self.path.join("manifests"))?;
            file.write_all(&encoded).map(|()| file)
        };
        let [main, twin] = MANIFEST_EXTENSIONS;
        let drafts = (draft()?, draft()?);
        if self.is_durable {
            sys::sync(drafts.0.path())?;
        }
        let publish = |draft: tempfile::NamedTempFile, extension| {
            // A draft that cannot be renamed is removed by the next collection.
            sys::rename(&draft.into_temp_path().keep()?, &self.manifest_path(serial, extension))
        };
        publish(drafts.0, main)?;
        self.manifests.lock().insert(serial, Arc::new(manifest));
        publish(drafts.1, twin)?;
        if self.is_durable {
            sys::sync(&self.path.join("manifests"))?;
        }
        Ok(2 * encoded.len() as u64)
    }

    /// Takes over a snapshot of another store, without its history. This one must be empty.
    pub fn adopt(&self, other: &Self, manifest: &Manifest) -> io::Result<()> {
        let label = Label { serial: 1, cell: manifest.label.cell, ..Label::default() };
        self.copy_in(&other.path, Manifest { label, ..manifest.clone() })
    }

    /// Adds a snapshot whose chunks are in the store at `source`.
    pub fn copy_in(&self, source: &Path, manifest: Manifest) -> io::Result<()> {
        let source = Chunks(source.join("chunks"));
        for name in manifest.chunks() {
            match self.chunks.copy_from(&source, name) {
                // Missing or damaged there, it costs only its names here.
                Err(error) if !matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::InvalidData) => {
                    return Err(error);
                }
                _ => {}
            }
        }
        self.commit(manifest).map(drop)
    }

    /// Removes all but the latest snapshot and those `in_use`.
    pub fn collect(&self, in_use: &HashSet<Serial>) {
        // The folder that is there now may be another provisioner's.
        if !self.has_lock() {
            return;
        }
        let kept: HashSet<_> = in_use.iter().copied().chain(self.latest().map(|latest| latest.label.serial)).collect();
        self.manifests.lock().retain(|serial, _| kept.contains(serial));

        for entry in fs::read_dir(self.path.join("manifests")).into_iter().flatten().flatten() {
            let is_draft = entry.file_name().as_encoded_bytes().starts_with(b"draft");
            if is_draft || serial_of(&entry.path()).is_some_and(|serial| !kept.contains(&serial)) {
                fs::remove_file(entry.path()).or_warn("remove an old manifest");
            }
        }
        let manifests = self.snapshots();
        self.chunks.remove_all_but(&manifests.iter().flat_map(|each| each.chunks()).map(String::as_str).collect());
    }
}

/// Who has the store in `folder` open, if anybody has.
pub fn holder_of(folder: &Path) -> Option<String> {
    let path = folder.join("lock");
    let lock = File::options().write(true).open(&path).ok()?;
    matches!(sys::try_lock(&lock), Err(TryLockError::WouldBlock)).then(|| fs::read_to_string(path).unwrap_or_default())
}

fn take_lock(folder: &Path, holder: &str) -> Result<(File, sys::FileId), OpenError> {
    sys::create_private_folder(folder)?;
    let path = folder.join("lock");
    let mut lock = sys::overwrite_private_file(&path)?;
    match sys::try_lock(&lock) {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => return Err(OpenError::Held(fs::read_to_string(path)?)),
        Err(TryLockError::Error(error)) => return Err(error.into()),
    }
    // A full disk must not keep a snapshot from being read.
    lock.set_len(0).and_then(|()| lock.write_all(holder.as_bytes())).or_warn("name the holder of a store");
    Ok((lock, sys::file_id(&path)?))
}

fn serial_of(path: &Path) -> Option<Serial> {
    MANIFEST_EXTENSIONS.contains(&path.extension()?.to_str()?).then_some(path.file_stem()?.to_str()?.parse().ok()?)
}

/// Oldest first, and without the damaged ones. It takes no lock, so it can read a store that is in use.
pub fn snapshots_in(folder: &Path) -> Result<Vec<Manifest>, OpenError> {
    Ok(read_manifests(&folder.join("manifests"))?.into_values().flatten().collect())
}

/// Nothing for a serial whose files are all damaged.
fn read_manifests(folder: &Path) -> Result<BTreeMap<Serial, Option<Manifest>>, OpenError> {
    let mut found: BTreeMap<Serial, Option<Manifest>> = BTreeMap::new();
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(found),
        entries => entries?,
    };
    for entry in entries {
        let path = entry?.path();
        let is_unread = |serial: &Serial| found.get(serial).is_none_or(Option::is_none);
        let Some(serial) = serial_of(&path).filter(is_unread) else { continue };
        let bytes = match fs::read(&path) {
            // The store's holder has just collected it.
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            bytes => bytes?,
        };
        let slot = found.entry(serial).or_default();
        match Manifest::decode(&bytes) {
            Ok(manifest) if manifest.label.serial == serial => *slot = Some(manifest),
            Ok(_) | Err(Unreadable::Damaged) => {}
            Err(Unreadable::Newer(version)) => return Err(OpenError::Newer(version)),
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::super::chunks::name_of;
    use super::super::manifest::Blob;
    use super::*;

    fn save(store: &Store, serial: Serial, content: &[u8]) -> String {
        let name = name_of(content);
        store.chunks.put(&name, content).unwrap();
        let surroundings = Blob { bytes: content.len() as u64, chunks: vec![name.clone()] };
        store
            .commit(Manifest { label: Label { serial, ..Label::default() }, surroundings, ..Manifest::default() })
            .unwrap();
        name
    }

    #[test]
    fn collecting_keeps_the_latest_and_those_in_use() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), "").unwrap();
        let names = [save(&store, 1, b"a"), save(&store, 2, b"b"), save(&store, 3, b"c")];
        store.collect(&[1].into());
        assert_eq!(names.map(|name| store.chunks.get(&name).is_ok()), [true, false, true]);
    }

    #[test]
    fn a_chunk_that_was_cut_short_is_written_again() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), "").unwrap();
        fs::write(store.chunks.0.join(name_of(b"whole")), b"wh").unwrap();
        assert_eq!(store.chunks.get(&save(&store, 1, b"whole")).unwrap(), b"whole");
    }

    #[test]
    fn an_unreadable_latest_manifest_is_set_aside_with_its_chunks() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), "").unwrap();
        let (older, newer) = (save(&store, 1, b"a"), save(&store, 2, b"b"));
        MANIFEST_EXTENSIONS.iter().for_each(|extension| fs::write(store.manifest_path(2, extension), "{").unwrap());
        drop(store);
        let store = Store::open(folder.path(), "").unwrap();
        store.collect(&HashSet::new());
        assert_eq!((store.latest().unwrap().label.serial, store.chunks.get(&older).unwrap()), (1, b"a".to_vec()));
        assert!(store.set_aside.unwrap().join("chunks").join(newer).exists());
    }
}
