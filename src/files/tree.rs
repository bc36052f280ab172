//! What a walk has found in a folder, and how two such findings differ.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{SystemTime, UNIX_EPOCH};

use cap_std::fs::Metadata;
use serde::{Deserialize, Serialize};

use crate::sys;
use crate::types::{FileChange, FileChangeKind};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    File,
    Folder,
    Link,
    /// A folder that the walk did not enter.
    Skipped,
    /// A pipe, a socket or a device.
    Other,
}

/// Equal for as long as a file is left alone. Times are nanoseconds since 1970. A folder has only its mode.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Stat {
    pub kind: Kind,
    pub size: u64,
    pub modified: i64,
    pub changed: i64,
    pub inode: u64,
    pub mode: u32,
}

/// A path whose `Stat` differs between two trees.
pub struct Difference {
    pub path: String,
    pub before: Option<Stat>,
    pub after: Option<Stat>,
}

#[derive(Default)]
pub struct Tree {
    /// The entries of each folder that was entered, in the system's order. The top folder's path is empty.
    pub(super) folders: BTreeMap<String, Vec<(String, Stat)>>,
    pub(super) skipped: BTreeSet<String>,
    /// The folders that a `.gitignore` names, if they were entered all the same.
    pub(super) ignored: BTreeSet<String>,
}

pub fn nanoseconds(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos().try_into().unwrap_or(i64::MAX))
}

pub fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.into() } else { format!("{folder}/{name}") }
}

/// The folder and the name.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

fn is_under(folders: &BTreeSet<String>, path: &str) -> bool {
    path.match_indices('/').any(|(at, _)| folders.contains(&path[..at]))
}

impl Stat {
    pub fn of(metadata: &Metadata) -> Self {
        let (inode, changed, mode) = sys::inode_of(metadata);
        let kind = match metadata.file_type() {
            kind if kind.is_symlink() => Kind::Link,
            kind if kind.is_dir() => {
                return Self { kind: Kind::Folder, size: 0, modified: 0, changed: 0, inode: 0, mode };
            }
            kind if kind.is_file() => Kind::File,
            _ => Kind::Other,
        };
        let modified = metadata.modified().map_or(0, |time| nanoseconds(time.into_std()));
        Self { kind, size: metadata.len(), modified, changed, inode, mode }
    }

    pub fn is_folder(&self) -> bool {
        matches!(self.kind, Kind::Folder | Kind::Skipped)
    }
}

impl Tree {
    pub fn entries(&self) -> impl Iterator<Item = (String, &Stat)> {
        self.folders.iter().flat_map(|(folder, entries)| entries.iter().map(|(name, stat)| (join(folder, name), stat)))
    }

    /// As `files.list()` gives them.
    pub fn to_json(&self) -> String {
        let describe = |(path, stat): (String, &Stat)| match stat.is_folder() {
            true => serde_json::json!({ "path": path, "type": Kind::Folder }),
            false => serde_json::json!({
                "path": path, "type": stat.kind, "size": stat.size, "modifiedAt": stat.modified / 1_000_000,
            }),
        };
        let sorted: BTreeMap<_, _> = self.entries().collect();
        serde_json::Value::from_iter(sorted.into_iter().map(describe)).to_string()
    }

    /// Sorted by path. What lies in a folder that only one of the two entered is among them: see [`Self::both_see`].
    pub fn differences(&self, after: &Self) -> Vec<Difference> {
        let mut found = Vec::new();
        let new_folders = after.folders.keys().filter(|folder| !self.folders.contains_key(*folder));
        for folder in self.folders.keys().chain(new_folders) {
            let [old, new] = [self, after].map(|tree| tree.folders.get(folder).map_or(&[][..], Vec::as_slice));
            if old == new {
                continue;
            }
            let mut pairs: BTreeMap<&str, (Option<Stat>, Option<Stat>)> = BTreeMap::new();
            old.iter().for_each(|(name, stat)| pairs.entry(name).or_default().0 = Some(*stat));
            new.iter().for_each(|(name, stat)| pairs.entry(name).or_default().1 = Some(*stat));
            let differing = pairs.into_iter().filter(|(_, (before, after))| before != after);
            found.extend(differing.map(|(name, (before, after))| Difference {
                path: join(folder, name),
                before,
                after,
            }));
        }
        found.sort_by(|one, other| one.path.cmp(&other.path));
        found
    }

    /// False if either walk passed over a folder on the way to `path`. Its absence from that tree then means nothing.
    pub fn both_see(&self, other: &Self, path: &str) -> bool {
        !is_under(&self.skipped, path) && !is_under(&other.skipped, path)
    }

    /// Those of the `differences` from this tree to `after` that a result lists.
    pub fn report(&self, after: &Self, differences: &[Difference]) -> Vec<FileChange> {
        let is_listed = |path: &str| {
            self.both_see(after, path) && !is_under(&self.ignored, path) && !is_under(&after.ignored, path)
        };
        let describe = |Difference { path, before, after }: &Difference| {
            let (change, stat) = match [before, after].map(|stat| stat.filter(|stat| !stat.is_folder())) {
                [None, None] => return None,
                [None, Some(stat)] => (FileChangeKind::Created, stat),
                [Some(_), Some(stat)] => (FileChangeKind::Changed, stat),
                [Some(stat), None] => (FileChangeKind::Deleted, stat),
            };
            Some(FileChange { path: path.clone(), size: stat.size, change })
        };
        differences.iter().filter(|it| is_listed(&it.path)).filter_map(describe).collect()
    }
}
