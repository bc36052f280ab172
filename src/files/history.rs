//! Keeps the versions of a folder's files, so that what cells did to them can be undone and done again.
//!
//! Invariant: an undo replaces only a version that a cell left, and that the log still leads to. So it cannot destroy
//! what anybody else wrote, and going forward again brings back all that it replaced.
//!
//! Every file is copied into the store before the first cell, since nothing tells in advance which a cell will change.
//! What can still fail: whatever another process writes while a cell runs is taken for that cell's work.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::folder::Root;
use super::log::{Edit, Log, Position, follow};
use super::replace::{Replacement, replace_all};
use super::tree::{Difference, Kind, Stat};
use super::version::{CHUNK_BYTES, Version, Why};
use crate::log::OrWarn;
use crate::store::{Blob, Chunks, Serial};
use crate::sys;
use crate::types::{KeptFile, UndoneFiles, size};

const RECORD_FILE: &str = "log.json";

type Index = HashMap<String, (Stat, Version)>;

/// What outlasts the host.
#[derive(Default, Deserialize, Serialize)]
struct Record {
    log: Log,
    /// The large files' part of the index, so that a resume need not read them again.
    large: Index,
}

pub struct FileHistory {
    path: PathBuf,
    chunks: Chunks,
    /// Whether a later host may resume from it.
    is_durable: bool,
    max_file_bytes: u64,
    max_bytes: u64,
    record: Record,
    /// What the last walk found.
    index: Index,
    /// The chunks that are known to be on the disk.
    synced: HashSet<String>,
    /// Whether the store may lack a part of the record, or have chunks that nothing needs.
    is_dirty: bool,
    unreported: Vec<KeptFile>,
}

impl FileHistory {
    /// Touches no disk.
    pub fn new(path: PathBuf, is_durable: bool, max_file_bytes: u64, max_bytes: u64) -> Self {
        let (chunks, (record, index, synced, is_dirty, unreported)) = (Chunks(path.join("chunks")), Default::default());
        Self { path, chunks, is_durable, max_file_bytes, max_bytes, record, index, synced, is_dirty, unreported }
    }

    /// Call it when a kernel has started in the state `present`. It finishes an undo during which a host was killed.
    pub(super) fn resume(&mut self, root: Option<&Root>, present: Serial) {
        if self.is_durable {
            // Another provisioner may have had the store meanwhile.
            self.index.clear();
            self.record = self.read().unwrap_or_default();
            self.synced = self.chunks_in_record().cloned().collect();
        }
        if let Some((root, destination)) = root.zip(self.record.log.destination) {
            self.move_to(root, destination, &[]);
        }
        self.record.log.mark(present);
        self.is_dirty = true;
    }

    fn read(&self) -> Option<Record> {
        let bytes = fs::read(self.path.join(RECORD_FILE)).ok()?;
        let record: Record = serde_json::from_slice(&bytes).or_warn("read the history of the files")?;
        // Chunks' names become paths.
        let is_safe = chunks_of(record.versions()).all(|name| blake3::Hash::from_hex(name).is_ok());
        is_safe.then_some(record)
    }

    /// False before the first walk, and once the store has been deleted. The next [`Self::update`] then needs every path.
    pub(super) fn check_index(&mut self) -> bool {
        if !self.chunks.0.is_dir() {
            sys::create_private_folder(&self.chunks.0).or_warn("make the folder for the history of the files");
            (self.index, self.record.large, self.synced) = Default::default();
        }
        !self.index.is_empty()
    }

    /// Stores what has changed since the last walk, and gives each change as an edit.
    pub(super) fn update(&mut self, root: &Root, differences: &[Difference]) -> BTreeMap<String, Edit> {
        if differences.is_empty() {
            return BTreeMap::new();
        }
        let mut changes: Vec<_> = differences.iter().map(|it| (it, self.index.remove(&it.path))).collect();
        let kept = self.index.values().filter_map(|(_, version)| version.content()).map(|content| content.bytes).sum();
        let mut room = self.max_bytes.saturating_sub(kept);
        changes.sort_by_key(|(difference, _)| difference.after.map(|stat| stat.size));
        let mut edits = BTreeMap::new();
        for (Difference { path, after: stat, .. }, earlier) in changes {
            let before = earlier.map(|(_, version)| version).unwrap_or_default();
            let after = stat.map(|stat| self.store(root, path, stat, room)).unwrap_or_default();
            room = room.saturating_sub(after.content().map_or(0, |content| content.bytes));
            if let Some((why, stat)) = after.why_unkept().zip(*stat).filter(|(_, stat)| stat.kind == Kind::File)
                && before.why_unkept() != Some(why)
            {
                let reason = if why == Why::TooLarge { self.why_too_large(stat.size) } else { why.to_string() };
                self.unreported.push(KeptFile { path: path.clone(), reason });
            }
            self.index.extend(stat.map(|stat| (path.clone(), (stat, after.clone()))));
            edits.insert(path.clone(), Edit { before, after, gap: None });
        }
        let large =
            self.index.iter().filter(|(_, (stat, version))| stat.size > CHUNK_BYTES && version.content().is_some());
        self.record.large = large.map(|(path, known)| (path.clone(), known.clone())).collect();
        self.is_dirty = true;
        edits
    }

    fn store(&self, root: &Root, path: &str, stat: Stat, room: u64) -> Version {
        match self.record.large.get(path) {
            _ if stat.size > self.max_file_bytes.min(room) && stat.kind == Kind::File => Version::Unkept(Why::TooLarge),
            Some((known, version)) if *known == stat => version.clone(),
            _ => Version::read(root, path, Some(stat), Some(&self.chunks)),
        }
    }

    fn why_too_large(&self, bytes: u64) -> String {
        match bytes > self.max_file_bytes {
            true => format!("it is past the limit of {} for one file", size(self.max_file_bytes)),
            false => format!("it would take the folder's files past the limit of {}", size(self.max_bytes)),
        }
    }

    /// The files that an undo could not put back, each the first time that it is found so.
    pub(super) fn take_unkept(&mut self) -> Vec<KeptFile> {
        std::mem::take(&mut self.unreported)
    }

    pub(super) fn index(&self) -> &Index {
        &self.index
    }

    /// Records the edits that led to `state`.
    pub(super) fn push(&mut self, state: Serial, edits: BTreeMap<String, Edit>) {
        if !edits.is_empty() {
            self.record.log.push(edits);
            self.record.log.mark(state);
            self.is_dirty = true;
        }
    }

    /// Gives the files what they had in the state `target`, of which `present` is now a repeat.
    pub(super) fn check_out(&mut self, root: &Root, target: Serial, present: Serial, open: &[u64]) -> UndoneFiles {
        let destination = self.record.log.position_of(target);
        if destination == self.record.log.head {
            return UndoneFiles::default();
        }
        self.record.log.destination = Some(destination);
        self.write().or_warn("record an undo of files");
        let outcome = self.move_to(root, destination, open);
        self.record.log.mark(present);
        self.is_dirty = true;
        outcome
    }

    fn move_to(&mut self, root: &Root, destination: Position, being_written: &[u64]) -> UndoneFiles {
        let outcome = self.travel(root, destination, being_written);
        (self.record.log.head, self.record.log.destination) = (destination, None);
        outcome
    }

    /// Takes a copy of the folder to the state `target`.
    pub(super) fn rewind(&self, copy: &Root, target: Serial) {
        self.travel(copy, self.record.log.position_of(target), &[]);
    }

    fn travel(&self, root: &Root, destination: Position, being_written: &[u64]) -> UndoneFiles {
        let (mut outcome, mut replacements) = (UndoneFiles::default(), Vec::new());
        for (path, steps) in self.record.log.route(destination) {
            let Ok(found) = root.stat(&path).map_err(|error| outcome.keep(&path, error)) else { continue };
            let version = match self.index.get(&path) {
                Some((stat, version)) if Some(*stat) == found => version.clone(),
                _ => Version::read(root, &path, found, None),
            };
            let (reached, obstacle) = follow(&version, &steps);
            obstacle.into_iter().for_each(|why| outcome.keep(&path, why));
            if *reached != version {
                replacements.push(Replacement { path, found, with: reached.clone() });
            }
        }
        let fill = |_: &str, content: &Blob, file: &mut File| {
            let lost = |error| io::Error::other(format!("its saved copy cannot be read: {error}"));
            content.chunks.iter().try_for_each(|name| file.write_all(&self.chunks.get(name).map_err(lost)?))
        };
        replace_all(root, replacements, being_written, &fill, &mut outcome);
        outcome
    }

    /// Writes the record, and removes the chunks that neither the folder nor any of these states has.
    pub(super) fn commit(&mut self, states: &[Serial]) {
        if std::mem::take(&mut self.is_dirty) {
            self.record.log.trim(states);
            if self.write().or_warn("save the history of the files").is_some() {
                let in_index = chunks_of(self.index.values().map(|(_, version)| version));
                self.chunks.remove_all_but(&self.chunks_in_record().chain(in_index).map(String::as_str).collect());
            }
        }
    }

    fn chunks_in_record(&self) -> impl Iterator<Item = &String> {
        chunks_of(self.record.versions())
    }

    fn write(&mut self) -> io::Result<()> {
        if !self.is_durable {
            return Ok(());
        }
        let needed: HashSet<_> = self.chunks_in_record().cloned().collect();
        self.chunks.sync(&needed.difference(&self.synced).collect::<Vec<_>>())?;
        self.synced = needed;
        let draft = self.path.join("draft");
        let mut file = sys::overwrite_private_file(&draft)?;
        file.set_len(0)?;
        file.write_all(&serde_json::to_vec(&self.record)?)?;
        file.sync_all()?;
        drop(file);
        sys::rename(&draft, &self.path.join(RECORD_FILE))
    }
}

impl Record {
    fn versions(&self) -> impl Iterator<Item = &Version> {
        self.log.versions().chain(self.large.values().map(|(_, version)| version))
    }
}

fn chunks_of<'a>(versions: impl Iterator<Item = &'a Version>) -> impl Iterator<Item = &'a String> {
    versions.filter_map(Version::content).flat_map(|content| &content.chunks)
}
