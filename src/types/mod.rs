//! Plain data that several layers share.

mod cell;
mod files;
mod supervisor;
mod tie;

use std::collections::BTreeMap;

pub use cell::{CellError, CellStatus, Changes, Loss, NoticeKind, Restart, RestartReason, SystemExit, Usage};
pub use files::{FileChange, FileChangeKind, KeptFile, UndoneFiles, quoted_path};
pub use supervisor::{Action, FromSupervisor, SnapshotCommand, ToSupervisor};
pub use tie::Tie;

const MAX_NAMES_SHOWN: usize = 30;

/// Environment variables, by name.
pub type Variables = BTreeMap<String, String>;

/// A size as people write it.
pub fn size(bytes: u64) -> String {
    if bytes.is_multiple_of(1 << 30) {
        format!("{} GiB", bytes >> 30)
    } else if bytes < 1 << 20 {
        format!("{bytes} bytes")
    } else {
        format!("{} MiB", (bytes + (1 << 19)) >> 20)
    }
}

/// A count of cells, in words.
pub fn cells(count: u64) -> String {
    if count == 1 { "1 cell".into() } else { format!("{count} cells") }
}

/// Joins names with commas, and only counts those after the first few.
pub fn list<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> String {
    let more = names.len().saturating_sub(MAX_NAMES_SHOWN);
    let shown = names.take(MAX_NAMES_SHOWN).collect::<Vec<_>>().join(", ");
    if more > 0 { format!("{shown} and {more} more") } else { shown }
}
