//! Gives a fork a copy of its parent's folder, and brings what the fork changed there back.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_fs_ext::DirExt;
use cap_std::fs::Dir;
use parking_lot::Mutex;

use super::folder::{DRAFT_PREFIX, Folder, Root, open_regular};
use super::replace::{Replacement, replace_all};
use super::tree::{Kind, Stat, Tree, join};
use super::version::Version;
use super::walk::{MAX_DEPTH, Scope};
use crate::store::Blob;
use crate::sys;
use crate::types::UndoneFiles;

/// What a copy was made from.
pub struct Origin {
    folder: Arc<Folder>,
    /// The copy as it was made.
    tree: Tree,
    /// The parent's files at that time, each with its content if the parent's history knew that.
    bases: HashMap<String, (Stat, Option<Version>)>,
    /// What the last adoption of each path brought.
    adopted: Mutex<HashMap<String, Version>>,
}

/// The paths that a fork has changed in its copy.
pub struct Offer {
    origin: Arc<Origin>,
    changes: Vec<(String, Option<Stat>)>,
}

/// Where to make a copy of `folder`: on the same disk if possible, since only there can the two share their blocks.
pub fn folder_for_copies(folder: &Path, temp_dir: &Path) -> PathBuf {
    let disk = |path: &Path| sys::file_id(path).ok().map(|(disk, _)| disk);
    let suits = |place: &&Path| {
        disk(place) == disk(folder) && !place.starts_with(folder) && tempfile::tempfile_in(place).is_ok()
    };
    [temp_dir].into_iter().chain(folder.parent()).find(suits).unwrap_or(temp_dir).into()
}

fn scan(root: &Root) -> io::Result<Tree> {
    root.scan(Scope::Everything, None).map_err(|error| io::Error::other(format!("it {error}")))
}

impl Origin {
    /// Copies `source` into `folder`. `known` gives the content of a file of the source, if it has not changed.
    pub(super) fn copy(
        source: &Root,
        source_path: &Path,
        folder: Arc<Folder>,
        known: impl Fn(&str, &Stat) -> Option<Version>,
    ) -> io::Result<Self> {
        let existing = folder.path.ancestors().find_map(|path| path.canonicalize().ok()).unwrap_or_default();
        if existing.starts_with(source_path.canonicalize()?) {
            return Err(io::Error::other(format!("`{}` is inside it", folder.path.display())));
        }
        let before = scan(source)?;
        fs::create_dir_all(&folder.path)?;
        if fs::read_dir(&folder.path)?.next().is_some() {
            return Err(io::Error::other(format!("`{}` is not empty", folder.path.display())));
        }
        let copy = folder.open()?;
        copy_contents(&source.folder("", false)?, &copy.folder("", false)?, "", &source.hidden)?;
        let bases = before.entries().map(|(path, stat)| (path.clone(), (*stat, known(&path, stat)))).collect();
        Ok(Self { tree: scan(&copy)?, folder, bases, adopted: Mutex::default() })
    }

    pub(super) fn offer(self: &Arc<Self>) -> io::Result<Offer> {
        let now = scan(&self.folder.open()?)?;
        let changed = self.tree.differences(&now).into_iter().map(|difference| difference.path);
        let paths: BTreeSet<_> = changed.chain(self.adopted.lock().keys().cloned()).collect();
        let stats: HashMap<_, _> = now.entries().collect();
        let seen = paths.into_iter().filter(|path| self.tree.both_see(&now, path));
        Ok(Offer {
            origin: self.clone(),
            changes: seen.map(|path| (path.clone(), stats.get(&path).map(|it| **it))).collect(),
        })
    }
}

impl Offer {
    /// Makes the changes in `root`, except to the paths that have changed there too.
    pub(super) fn accept(&self, root: &Root, being_written: &[u64]) -> io::Result<UndoneFiles> {
        let (copy, mut adopted) = (self.origin.folder.open()?, self.origin.adopted.lock());
        let (mut outcome, mut replacements) = (UndoneFiles::default(), Vec::new());
        for (path, stat) in &self.changes {
            let Ok(found) = root.stat(path).map_err(|error| outcome.keep(path, error)) else { continue };
            let (present, wanted) = (Version::read(root, path, found, None), Version::read(&copy, path, *stat, None));
            let (base_stat, base) = match self.origin.bases.get(path) {
                Some((stat, version)) => (Some(*stat), version.as_ref()),
                None => (None, Some(&Version::Absent)),
            };
            let is_unchanged =
                found == base_stat || base.into_iter().chain(adopted.get(path)).any(|it| it.matches(&present));
            if let Some(why) = wanted.why_unkept().or(present.why_unkept()) {
                outcome.keep(path, why);
            } else if is_unchanged && present != wanted {
                adopted.insert(path.clone(), wanted.clone());
                replacements.push(Replacement { path: path.clone(), found, with: wanted });
            } else if present != wanted && base != Some(&wanted) {
                outcome.keep(path, "it has changed here too since the fork was made");
            }
        }
        let fill = |path: &str, _: &Blob, file: &mut File| io::copy(&mut copy.read(path)?, file).map(drop);
        replace_all(root, replacements, being_written, &fill, &mut outcome);
        Ok(outcome)
    }
}

/// Keeps modes and the times of files, and leaves out special files.
fn copy_contents(from: &Dir, to: &Dir, folder: &str, hidden: &[String]) -> io::Result<()> {
    if folder.matches('/').count() > MAX_DEPTH {
        return Err(io::Error::other(format!("its folders are nested more than {MAX_DEPTH} deep")));
    }
    for entry in from.entries()? {
        let name = entry?.file_name();
        let path = join(folder, &name.to_string_lossy());
        if hidden.contains(&path) || name.as_encoded_bytes().starts_with(DRAFT_PREFIX.as_bytes()) {
            continue;
        }
        let Ok(metadata) = from.symlink_metadata(&name) else { continue };
        let Stat { kind, mode, .. } = Stat::of(&metadata);
        let named = |error: io::Error| io::Error::new(error.kind(), format!("`{path}`: {error}"));
        match kind {
            Kind::File => {
                let copy = open_regular(from, &name).and_then(|file| sys::clone_file(file, to, name.as_ref()));
                let copy = copy.map_err(named)?;
                copy.set_modified(metadata.modified()?.into_std()).and_then(|()| sys::set_mode(&copy, mode))?;
            }
            Kind::Folder => {
                to.create_dir(&name).map_err(named)?;
                let inner = to.open_dir_nofollow(&name)?;
                copy_contents(&from.open_dir_nofollow(&name).map_err(named)?, &inner, &path, hidden)?;
                sys::set_folder_mode(&inner, mode)?;
            }
            Kind::Link => sys::create_link(to, &from.read_link_contents(&name)?, name.as_ref()).map_err(named)?,
            Kind::Skipped | Kind::Other => {}
        }
    }
    Ok(())
}
