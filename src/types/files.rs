//! What cells and undos do to files. Paths start at the working directory, and have `/` between their parts.

use serde::{Deserialize, Serialize};

/// A file or a link that a cell has touched.
#[derive(Debug, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct FileChange {
    pub path: String,
    /// For one that was deleted, the size that it had.
    pub size: u64,
    pub change: FileChangeKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum FileChangeKind {
    Created,
    Changed,
    Deleted,
}

/// A file that is left as it is, or would be.
#[derive(Debug, Deserialize, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct KeptFile {
    pub path: String,
    pub reason: String,
}

/// What an undo or an adoption did to the files.
#[derive(Debug, Default, Deserialize, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct UndoneFiles {
    pub restored: Vec<String>,
    pub removed: Vec<String>,
    pub kept: Vec<KeptFile>,
}

impl UndoneFiles {
    pub fn keep(&mut self, path: &str, reason: impl ToString) {
        self.kept.push(KeptFile { path: path.into(), reason: reason.to_string() });
    }
}

/// A path in backticks. A cell chooses its files' names, which must not pass for lines of ours.
pub fn quoted_path(path: &str) -> String {
    format!("`{}`", path.replace(char::is_control, "?"))
}
