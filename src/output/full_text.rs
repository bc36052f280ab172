//! The files that hold the whole of a text that was cut.

use std::collections::VecDeque;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::log::OrWarn;
use crate::sys;

/// The host call by which a cell on another machine reads one of these files.
pub const READ_CALL: &str = "kernel.read_output";
const READ_BYTES: u64 = 1 << 20;
const MAX_FILE_BYTES: u64 = 256 << 20;
const MAX_FOLDER_BYTES: u64 = 1 << 30;

/// The folder of these files. It is created on first use, and the oldest files are deleted once it passes 1 GiB.
pub struct OutputFolder {
    path: PathBuf,
    /// Whether cells run on another machine, and so must ask the host for these files.
    is_remote: bool,
    /// The finished files and their sizes, oldest first. Read from the disk on first use.
    files: Mutex<Option<VecDeque<(PathBuf, u64)>>>,
}

impl OutputFolder {
    /// Touches no disk.
    pub fn new(path: PathBuf, is_remote: bool) -> Arc<Self> {
        Arc::new(Self { path, is_remote, files: Mutex::default() })
    }

    /// It may not exist yet.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Answers a [`READ_CALL`] with the next part of the file as a JSON string of base64, which is empty at its end.
    pub fn answer_read(&self, payload: &str) -> Result<String, String> {
        #[derive(Deserialize)]
        struct Request {
            name: String,
            offset: u64,
        }
        let Request { name, offset } = serde_json::from_str(payload).map_err(|error| error.to_string())?;
        // The name comes from a cell, which must reach no other file of the host.
        let (path, mut bytes) = (self.path.join(&name), Vec::new());
        let is_ours = name.strip_suffix(".txt").is_some_and(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit()));
        if !is_ours || path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
            return Err(format!("`{name}` is not a file of full output"));
        }
        let read = File::open(&path).and_then(|mut file| {
            file.seek(SeekFrom::Start(offset))?;
            file.take(READ_BYTES).read_to_end(&mut bytes)
        });
        read.map_err(|error| format!("cannot read `{}` on the host: {error}", path.display()))?;
        Ok(format!("\"{}\"", STANDARD.encode(bytes)))
    }

    fn create_file(&self) -> io::Result<(File, PathBuf)> {
        sys::create_private_folder(&self.path)?;
        self.files.lock().get_or_insert_with(|| list_by_age(&self.path));
        let path = self.path.join(format!("{:08x}.txt", uuid::Uuid::new_v4().as_fields().0));
        Ok((sys::create_private_file(&path)?, path))
    }

    fn add_and_evict(&self, path: PathBuf, bytes: u64) {
        let mut files = self.files.lock();
        let files = files.get_or_insert_default();
        files.push_back((path, bytes));
        let mut total: u64 = files.iter().map(|(_, bytes)| bytes).sum();
        while total > MAX_FOLDER_BYTES
            && let Some((oldest, bytes)) = files.pop_front()
        {
            fs::remove_file(oldest).or_warn("remove an old file of full output");
            total -= bytes;
        }
    }
}

fn list_by_age(folder: &Path) -> VecDeque<(PathBuf, u64)> {
    let describe = |entry: fs::DirEntry| {
        let metadata = entry.metadata().ok()?;
        Some((metadata.modified().ok()?, entry.path(), metadata.len()))
    };
    let mut files: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().filter_map(describe).collect();
    files.sort();
    files.into_iter().map(|(_, path, bytes)| (path, bytes)).collect()
}

/// A text that moves from memory to a file once it is long. Dropping it deletes the file, unless [`Self::keep`] was
/// called.
pub struct FullText {
    folder: Arc<OutputFolder>,
    memory_bytes: usize,
    unwritten: String,
    file: Option<(File, PathBuf)>,
    written: u64,
    shortfall: Option<Shortfall>,
}

/// Why a file does not hold the whole text.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
enum Shortfall {
    /// A part of the text had been cut before it reached us.
    Abridged,
    PastLimit,
    Failed(String),
}

/// Where the whole of a text is. `Display` gives the phrase for a marker.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct FullOutput {
    path: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(test, ts(as = "Option<_>", optional))]
    is_remote: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    shortfall: Option<Shortfall>,
}

impl FullOutput {
    /// Marks the file as lacking a part of the text.
    pub fn abridged(self) -> Self {
        Self { shortfall: self.shortfall.or(Some(Shortfall::Abridged)), ..self }
    }

    /// Whether it was written, and has been deleted since.
    pub fn is_gone(&self) -> bool {
        !matches!(self.shortfall, Some(Shortfall::Failed(_))) && !Path::new(&self.path).exists()
    }
}

impl fmt::Display for FullOutput {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (path, how) = (&self.path, if self.is_remote { " (on the host: use read())" } else { "" });
        match &self.shortfall {
            None => write!(out, "full output: {path}{how}"),
            Some(Shortfall::Abridged) => write!(out, "more of the output: {path}{how}"),
            Some(Shortfall::PastLimit) => write!(out, "first 256 MiB of the output: {path}{how}"),
            Some(Shortfall::Failed(error)) => write!(out, "the full output could not be written to {path}: {error}"),
        }
    }
}

impl FullText {
    /// No file is made until the text passes `memory_bytes`, or is kept.
    pub fn new(folder: Arc<OutputFolder>, memory_bytes: usize) -> Self {
        Self { folder, memory_bytes, unwritten: String::new(), file: None, written: 0, shortfall: None }
    }

    /// For a text that is complete already.
    pub fn of(folder: Arc<OutputFolder>, text: &str) -> Self {
        let mut whole = Self::new(folder, 0);
        whole.append(text);
        whole
    }

    /// Never fails: [`Self::keep`] reports any failure to write.
    pub fn append(&mut self, text: &str) {
        if self.shortfall.is_none() {
            self.unwritten.push_str(text);
            if self.unwritten.len() > self.memory_bytes {
                self.flush();
            }
        }
    }

    fn flush(&mut self) {
        if self.shortfall.is_none() {
            self.shortfall = self.write_out().unwrap_or_else(|error| Some(Shortfall::Failed(error.to_string())));
            self.unwritten.clear();
            // What was written may have taken the last of the disk, which snapshots need.
            if let Some((_, path)) = self.file.take_if(|_| matches!(self.shortfall, Some(Shortfall::Failed(_)))) {
                fs::remove_file(path).or_warn("remove a half-written file of full output");
            }
        }
    }

    fn write_out(&mut self) -> io::Result<Option<Shortfall>> {
        let (file, _) = match &mut self.file {
            Some(open) => open,
            None => self.file.insert(self.folder.create_file()?),
        };
        let fitting = self.unwritten.len().min((MAX_FILE_BYTES - self.written) as usize);
        file.write_all(&self.unwritten.as_bytes()[..fitting])?;
        self.written += fitting as u64;
        Ok((fitting < self.unwritten.len()).then_some(Shortfall::PastLimit))
    }

    /// Keeps the file. Returns its path, unless it could not be written, and its description for a marker.
    pub fn keep(&mut self) -> (Option<PathBuf>, FullOutput) {
        self.flush();
        let path = self.file.take().map(|(_, path)| path);
        if let Some(path) = &path {
            self.folder.add_and_evict(path.clone(), self.written);
        }
        let place = path.as_deref().unwrap_or(&self.folder.path).display().to_string();
        (path, FullOutput { path: place, is_remote: self.folder.is_remote, shortfall: self.shortfall.clone() })
    }
}

impl Drop for FullText {
    fn drop(&mut self) {
        if let Some((_, path)) = &self.file {
            fs::remove_file(path).or_warn("remove an unused file of full output");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_files_go_once_the_folder_is_full() {
        let root = tempfile::tempdir().unwrap();
        let old = root.path().join("old.txt");
        File::create(&old).unwrap().set_len(MAX_FOLDER_BYTES - 5).unwrap();
        let folder = OutputFolder::new(root.path().into(), false);
        let keep = |text| FullText::of(folder.clone(), text).keep().0.unwrap();
        let first = keep("12345");
        assert!(old.exists());
        let second = keep("6");
        assert!(!old.exists() && first.exists() && second.exists());
    }

    #[test]
    fn a_folder_that_cannot_be_made_is_named_in_place_of_the_file() {
        let blocker = tempfile::NamedTempFile::new().unwrap();
        let (path, words) = FullText::of(OutputFolder::new(blocker.path().join("output"), false), "text").keep();
        assert_eq!(path, None);
        assert!(words.to_string().starts_with("the full output could not be written to"), "{words}");
    }
}
