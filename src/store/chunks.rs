//! A folder of files that are named by the hash of their content.

use std::collections::HashSet;
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::thread::Builder;

use crate::log::OrWarn;
use crate::sys;

/// A file system commits together the syncs that wait at the same time.
const SYNCS_AT_ONCE: usize = 16;

pub struct Chunks(pub PathBuf);

pub fn name_of(content: &[u8]) -> String {
    blake3::hash(content).to_string()
}

impl Chunks {
    /// Says whether it had to be written. A write that was cut short is known by its length, and done again.
    pub fn put(&self, name: &str, content: &[u8]) -> io::Result<bool> {
        let path = self.0.join(name);
        match fs::metadata(&path) {
            Ok(metadata) if metadata.len() == content.len() as u64 => return Ok(false),
            Ok(_) => _ = fs::remove_file(&path),
            Err(_) => {}
        }
        match sys::create_private_file(&path) {
            // Equal chunks of one save may arrive side by side.
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            file => file?.write_all(content).map(|()| true),
        }
    }

    /// A damaged chunk is removed, so that the next save which has its content writes it again.
    pub fn get(&self, name: &str) -> io::Result<Vec<u8>> {
        let content = fs::read(self.0.join(name))?;
        if name_of(&content) != name {
            fs::remove_file(self.0.join(name)).or_warn("remove a damaged chunk");
            return Err(io::Error::new(ErrorKind::InvalidData, "its checksum is wrong"));
        }
        Ok(content)
    }

    /// Waits until these are on the disk. One that is missing costs only its variables, so that is no failure.
    pub fn sync(&self, names: &[&String]) -> io::Result<()> {
        let sync_one = |name: &&String| match sys::sync(&self.0.join(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            outcome => outcome,
        };
        std::thread::scope(|scope| {
            let shares = names.chunks(names.len().div_ceil(SYNCS_AT_ONCE).max(1));
            let start = |share| Builder::new().spawn_scoped(scope, move || <[_]>::iter(share).try_for_each(sync_one));
            let threads = shares.map(start).collect::<io::Result<Vec<_>>>()?;
            threads.into_iter().try_for_each(|thread| thread.join().expect("syncing does not panic"))
        })?;
        sys::sync(&self.0)
    }

    /// Chunks never change, so two stores can share one file.
    pub fn copy_from(&self, other: &Self, name: &str) -> io::Result<()> {
        match fs::hard_link(other.0.join(name), self.0.join(name)) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => self.put(name, &other.get(name)?).map(drop),
            _ => Ok(()),
        }
    }

    pub fn remove_all_but(&self, wanted: &HashSet<&str>) {
        for entry in fs::read_dir(&self.0).into_iter().flatten().flatten() {
            let is_stray = |name: &str| !wanted.contains(name) && blake3::Hash::from_hex(name).is_ok();
            if entry.file_name().to_str().is_some_and(is_stray) {
                fs::remove_file(entry.path()).or_warn("remove an unused chunk");
            }
        }
    }
}
