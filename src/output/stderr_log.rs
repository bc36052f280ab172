//! Keeps the end of a kernel's stderr in a file, so that a user can find out why it died.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use crate::log::OrWarn;
use crate::sys;

const MAX_BYTES: u64 = 1 << 20;
const KEPT_BYTES: usize = 256 << 10;

/// `kernel-stderr.log`, of 1 MiB at the most.
pub struct StderrLog(File);

impl StderrLog {
    /// Returns `None` if the file cannot be opened. The kernel then runs without it.
    pub fn open(folder: &Path) -> Option<Self> {
        sys::open_private_file(&folder.join("kernel-stderr.log")).or_warn("open kernel-stderr.log").map(Self)
    }

    /// Never fails: a full disk must not stop a cell.
    pub fn append(&mut self, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.write(&bytes[bytes.len().saturating_sub(KEPT_BYTES)..]).or_warn("write kernel-stderr.log");
        }
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.0.metadata()?.len() + bytes.len() as u64 > MAX_BYTES {
            let mut tail = Vec::new();
            self.0.seek(SeekFrom::End(-(KEPT_BYTES as i64)))?;
            self.0.read_to_end(&mut tail)?;
            self.0.set_len(0)?;
            self.0.write_all(&tail)?;
        }
        self.0.write_all(bytes)
    }
}
