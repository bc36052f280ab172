//! Walks a folder level by level. [`Walk`] decides what to enter and does no I/O, so a kernel on another machine can
//! do the listing for it.
//!
//! A file counts as unchanged while its size and times are. The clock that stamps files moves in ticks, so two writes
//! within one tick look like one: after a walk, wait for [`settling_time`] before anything relies on it.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use cap_fs_ext::DirExt;
use cap_std::fs::Dir;
use serde::Deserialize;

use super::folder::{DRAFT_PREFIX, Root, open_regular};
use super::gitignore::Rules;
use super::tree::{Kind, Stat, Tree, join, nanoseconds, split};
use crate::sys;

pub const MAX_ENTRIES: usize = 50_000;
pub const MAX_DEPTH: usize = 128;
pub const BYTECODE_FOLDER: &str = "__pycache__";
const SKIPPED_NAMES: [&str; 2] = [".git", "node_modules"];
/// A folder with all the entries of any of these is a virtual environment, a conda environment, a cache or a store of
/// snapshots.
const SKIPPED_CONTENTS: [&[&str]; 4] =
    [&["pyvenv.cfg"], &["conda-meta"], &["CACHEDIR.TAG"], &["manifests", "chunks", "lock"]];
const MAX_GITIGNORE_BYTES: u64 = 64 << 10;
/// Linux's is at most 10 ms, and that of Windows 16.
const TICK: Duration = Duration::from_millis(20);
/// That of file systems which keep only whole seconds.
const COARSE_TICK: Duration = Duration::from_secs(2);
const FOLDERS_PER_THREAD: usize = 16;
const MAX_THREADS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    OneFolder,
    /// Not the folders that a `.gitignore` names.
    Unignored,
    Everything,
}

/// Each reads on from "the folder".
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum WalkError {
    #[error("has more than 50,000 files and folders")]
    TooLarge,
    #[error("takes too long to list")]
    TooSlow,
    #[error("cannot be listed")]
    Unreadable,
}

#[derive(Deserialize)]
pub struct Listing {
    entries: Vec<(String, Stat)>,
    gitignore: Option<String>,
}

pub struct Walk {
    tree: Tree,
    /// The folders to list next, each with the rules that hold in it.
    level: Vec<(String, Option<Arc<Rules>>)>,
    depth: usize,
    count: usize,
    scope: Scope,
    hidden: Vec<String>,
}

impl Walk {
    /// The paths in `hidden` are left out.
    pub fn new(start: &str, scope: Scope, hidden: Vec<String>) -> Self {
        Self { tree: Tree::default(), level: vec![(start.into(), None)], depth: 0, count: 0, scope, hidden }
    }

    /// The folders whose listings [`Self::take`] wants. None are left once the walk is over.
    pub fn wanted(&self) -> Vec<&str> {
        self.level.iter().map(|(folder, _)| folder.as_str()).collect()
    }

    /// A folder that cannot be read has no listing.
    pub fn take(&mut self, listings: Vec<Option<Listing>>) -> Result<(), WalkError> {
        self.count += listings.iter().flatten().map(|listing| listing.entries.len()).sum::<usize>();
        if self.count > MAX_ENTRIES {
            return Err(WalkError::TooLarge);
        }
        for ((folder, rules), listing) in std::mem::take(&mut self.level).into_iter().zip(listings) {
            match listing {
                Some(listing) if self.depth == 0 || !is_skipped_for_contents(&listing) => {
                    self.add(folder, rules, listing)
                }
                _ if self.depth == 0 => return Err(WalkError::Unreadable),
                _ => self.skip(folder),
            }
        }
        self.depth += 1;
        Ok(())
    }

    fn add(&mut self, folder: String, outer: Option<Arc<Rules>>, Listing { mut entries, gitignore }: Listing) {
        let rules = gitignore.map(|text| Arc::new(Rules::new(&folder, &text, outer.clone()))).or(outer);
        let hidden: Vec<_> = self.hidden.iter().map(|path| split(path)).filter(|(above, _)| *above == folder).collect();
        entries.retain(|(name, stat)| {
            let is_ours = name == BYTECODE_FOLDER || name.starts_with(DRAFT_PREFIX);
            stat.kind != Kind::Other && !is_ours && hidden.iter().all(|(_, hidden)| hidden != name)
        });
        for (name, stat) in entries.iter_mut().filter(|(_, stat)| stat.kind == Kind::Folder) {
            let path = join(&folder, name);
            let is_ignored = rules.as_ref().is_some_and(|rules| rules.ignore(&path));
            let is_in_scope = self.scope == Scope::Everything || (self.scope == Scope::Unignored && !is_ignored);
            if is_in_scope && self.depth < MAX_DEPTH && !SKIPPED_NAMES.contains(&name.as_str()) {
                self.tree.ignored.extend(is_ignored.then(|| path.clone()));
                self.level.push((path, rules.clone()));
            } else {
                stat.kind = Kind::Skipped;
                self.tree.skipped.insert(path);
            }
        }
        self.tree.folders.insert(folder, entries);
    }

    fn skip(&mut self, folder: String) {
        let (above, name) = split(&folder);
        if let Some((_, stat)) = self.tree.folders.get_mut(above).into_iter().flatten().find(|(each, _)| each == name) {
            stat.kind = Kind::Skipped;
        }
        self.tree.skipped.insert(folder);
    }

    pub fn finish(self) -> Tree {
        self.tree
    }
}

fn is_skipped_for_contents(listing: &Listing) -> bool {
    let has = |wanted: &&str| listing.entries.iter().any(|(name, _)| name == wanted);
    SKIPPED_CONTENTS.iter().any(|names| names.iter().all(has))
}

/// How long until another write to any of the tree's files would give it a new time. `now` is by the files' own clock.
pub fn settling_time(tree: &Tree, now: i64) -> Duration {
    let wait = |(_, stat): &(String, Stat)| {
        let stamped = if stat.changed == 0 { stat.modified } else { stat.changed };
        let tick = if stamped % 1_000_000_000 == 0 { COARSE_TICK } else { TICK };
        tick.saturating_sub(Duration::from_nanos(now.abs_diff(stamped)))
    };
    tree.folders.values().flatten().map(wait).max().unwrap_or_default()
}

impl Root {
    /// Gives up after `patience`, if that is given.
    pub fn walk(&self, start: &str, scope: Scope, patience: Option<Duration>) -> Result<Tree, WalkError> {
        let lister =
            Lister { root: self, count: AtomicUsize::new(0), deadline: patience.map(|it| Instant::now() + it) };
        let mut walk = Walk::new(start, scope, self.hidden.clone());
        while !walk.level.is_empty() {
            walk.take(lister.list_side_by_side(&walk.wanted())?)?;
        }
        Ok(walk.finish())
    }

    /// A walk of the whole folder that can be compared with a later one.
    pub fn scan(&self, scope: Scope, patience: Option<Duration>) -> Result<Tree, WalkError> {
        let tree = self.walk("", scope, patience)?;
        std::thread::sleep(settling_time(&tree, nanoseconds(SystemTime::now())));
        Ok(tree)
    }
}

struct Lister<'a> {
    root: &'a Root,
    count: AtomicUsize,
    deadline: Option<Instant>,
}

impl Lister<'_> {
    fn list_side_by_side(&self, folders: &[&str]) -> Result<Vec<Option<Listing>>, WalkError> {
        if folders.len() < 2 * FOLDERS_PER_THREAD {
            return self.list_in_turn(folders);
        }
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let mut shares = folders.chunks(folders.len().div_ceil(threads).max(FOLDERS_PER_THREAD));
        let own = shares.next().unwrap_or_default();
        std::thread::scope(|scope| {
            let others: Vec<_> = shares.map(|share| scope.spawn(|| self.list_in_turn(share))).collect();
            let mut listings = self.list_in_turn(own)?;
            for other in others {
                listings.extend(other.join().expect("listing does not panic")?);
            }
            Ok(listings)
        })
    }

    fn list_in_turn(&self, folders: &[&str]) -> Result<Vec<Option<Listing>>, WalkError> {
        let mut listings = Vec::new();
        for siblings in folders.chunk_by(|one, next| split(one).0 == split(next).0) {
            let above = self.root.folder(split(siblings[0]).0, false).ok();
            for folder in siblings {
                let dir = above.as_ref().and_then(|above| match split(folder).1 {
                    "" => above.try_clone().ok(),
                    name => above.open_dir_nofollow(name).ok(),
                });
                listings.push(dir.and_then(|dir| self.list(&dir).ok()));
                if self.count.load(Relaxed) > MAX_ENTRIES {
                    return Err(WalkError::TooLarge);
                }
                if self.deadline.is_some_and(|deadline| deadline < Instant::now()) {
                    return Err(WalkError::TooSlow);
                }
            }
        }
        Ok(listings)
    }

    /// It leaves out a name that is not Unicode, and an entry that has gone since it was listed.
    fn list(&self, dir: &Dir) -> io::Result<Listing> {
        let mut entries = Vec::new();
        for entry in dir.entries()?.take(MAX_ENTRIES + 1) {
            let entry = entry?;
            let stat = sys::metadata_of(dir, &entry).ok().as_ref().map(Stat::of);
            entries.extend(entry.file_name().into_string().ok().zip(stat));
        }
        self.count.fetch_add(entries.len(), Relaxed);
        let gitignore = entries.iter().find(|(name, _)| name == ".gitignore").and_then(|(name, _)| {
            let mut bytes = Vec::new();
            open_regular(dir, name).ok()?.take(MAX_GITIGNORE_BYTES).read_to_end(&mut bytes).ok()?;
            Some(String::from_utf8_lossy(&bytes).into())
        });
        Ok(Listing { entries, gitignore })
    }
}
