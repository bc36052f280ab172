//! The files that hold the whole of a text that was cut.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::sys;

const MAX_FILE_BYTES: u64 = 256 << 20;
const MAX_FOLDER_BYTES: u64 = 1 << 30;

/// A folder of such files. It is made on first use.
pub struct OutputFolder {
    path: PathBuf,
    /// The finished files and their sizes, oldest first. Read from the disk on first use.
    files: Mutex<Option<VecDeque<(PathBuf, u64)>>>,
}

impl OutputFolder {
    /// Touches no disk.
    pub fn new(path: PathBuf) -> Arc<Self> {
        Arc::new(Self { path, files: Mutex::default() })
    }

    /// It may not exist yet.
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn create_file(&self) -> io::Result<(File, PathBuf)> {
        sys::create_private_folder(&self.path)?;
        self.files.lock().get_or_insert_with(|| list_by_age(&self.path));
        let path = self.path.join(format!("{:08x}.txt", uuid::Uuid::new_v4().as_fields().0));
        Ok((sys::create_private_file(&path)?, path))
    }

    fn admit(&self, path: PathBuf, bytes: u64) {
        let mut files = self.files.lock();
        let files = files.get_or_insert_default();
        files.push_back((path, bytes));
        let mut total: u64 = files.iter().map(|(_, bytes)| bytes).sum();
        while total > MAX_FOLDER_BYTES
            && let Some((oldest, bytes)) = files.pop_front()
        {
            let _ = fs::remove_file(oldest);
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

/// A text that moves from memory to a file once it is long. The file goes again unless [`Self::keep`] is called.
pub struct FullText {
    folder: Arc<OutputFolder>,
    memory_bytes: usize,
    unwritten: String,
    file: Option<(File, PathBuf)>,
    written: u64,
    shortfall: Option<Shortfall>,
}

enum Shortfall {
    PastLimit,
    Failed(io::Error),
}

impl FullText {
    /// No file is made until the text passes `memory_bytes`, or is kept.
    pub fn new(folder: Arc<OutputFolder>, memory_bytes: usize) -> Self {
        Self { folder, memory_bytes, unwritten: String::new(), file: None, written: 0, shortfall: None }
    }

    /// For a text that is in hand already.
    pub fn of(folder: Arc<OutputFolder>, text: &str) -> Self {
        let mut whole = Self::new(folder, 0);
        whole.append(text);
        whole
    }

    /// Never fails: trouble with the file is told when it is kept.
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
            self.shortfall = self.write_out().unwrap_or_else(|error| Some(Shortfall::Failed(error)));
            self.unwritten.clear();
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

    /// Gives the file, and the words that tell a reader what is in it.
    pub fn keep(&mut self) -> (Option<PathBuf>, String) {
        self.flush();
        let path = self.file.take().map(|(_, path)| path);
        if let Some(path) = &path {
            self.folder.admit(path.clone(), self.written);
        }
        let place = path.as_deref().unwrap_or(&self.folder.path).display();
        let words = match &self.shortfall {
            None => format!("full output: {place}"),
            Some(Shortfall::PastLimit) => format!("first 256 MiB of the output: {place}"),
            Some(Shortfall::Failed(error)) => format!("the full output could not be written to {place}: {error}"),
        };
        (path, words)
    }
}

impl Drop for FullText {
    fn drop(&mut self) {
        if let Some((_, path)) = &self.file {
            let _ = fs::remove_file(path);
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
        let folder = OutputFolder::new(root.path().into());
        let keep = |text| FullText::of(folder.clone(), text).keep().0.unwrap();
        let first = keep("12345");
        assert!(old.exists());
        let second = keep("6");
        assert!(!old.exists() && first.exists() && second.exists());
    }

    #[test]
    fn a_folder_that_cannot_be_made_is_named_in_place_of_the_file() {
        let blocker = tempfile::NamedTempFile::new().unwrap();
        let (path, words) = FullText::of(OutputFolder::new(blocker.path().join("output")), "text").keep();
        assert_eq!(path, None);
        assert!(words.starts_with("the full output could not be written to"), "{words}");
    }
}
