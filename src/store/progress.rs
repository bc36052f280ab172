//! How far the cells had got, which a host that dies has not always saved.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::manifest::{MAX_COUNT, Serial};
use crate::sys;

const FILE: &str = "progress";

/// The numbers of the last cell that was begun, and of the last that finished.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Progress {
    pub begun: u64,
    pub finished: u64,
    pub last_undo: Option<Undo>,
}

/// The state `serial` is a return to the state `target`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Undo {
    pub serial: Serial,
    pub target: Serial,
}

impl Progress {
    /// All zeros if the file is missing or damaged.
    pub fn read(store: &Path) -> Self {
        let read = fs::read(store.join(FILE)).ok().and_then(|bytes| serde_json::from_slice::<Self>(&bytes).ok());
        read.filter(|it| {
            it.finished <= it.begun && it.begun.max(it.last_undo.map_or(0, |undo| undo.serial)) <= MAX_COUNT
        })
        .unwrap_or_default()
    }

    /// One write in place, since each cell pays for it. `file` stays open for the next.
    pub(super) fn write(self, store: &Path, file: &mut Option<File>) -> io::Result<()> {
        let file = match file {
            Some(file) => file,
            None => file.insert(sys::overwrite_private_file(&store.join(FILE))?),
        };
        file.rewind()?;
        file.write_all(format!("{:<159}\n", serde_json::json!(self).to_string()).as_bytes())
    }
}
