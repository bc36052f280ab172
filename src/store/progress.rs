//! How far the cells had got, which a host that dies has not always saved.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::manifest::MAX_COUNT;
use crate::sys;

const FILE: &str = "progress";

/// The numbers of the last cell that was begun, and of the last that finished.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Progress {
    pub begun: u64,
    pub finished: u64,
}

impl Progress {
    /// All zeros if the file is missing or damaged.
    pub fn read(store: &Path) -> Self {
        let read = fs::read(store.join(FILE)).ok().and_then(|bytes| serde_json::from_slice::<Self>(&bytes).ok());
        read.filter(|it| it.finished <= it.begun && it.begun <= MAX_COUNT).unwrap_or_default()
    }

    /// One write in place, since each cell pays for it. `file` stays open for the next.
    pub(super) fn write(self, store: &Path, file: &mut Option<File>) -> io::Result<()> {
        let file = match file {
            Some(file) => file,
            None => file.insert(sys::overwrite_private_file(&store.join(FILE))?),
        };
        file.rewind()?;
        file.write_all(format!("{:<63}\n", serde_json::json!(self).to_string()).as_bytes())
    }
}
