//! The parts of a cell's result that both the kernel and the report for a model know.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum CellStatus {
    Ok,
    Error,
    #[default]
    Aborted,
}

#[derive(Debug, Deserialize, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct CellError {
    pub ename: String,
    pub evalue: String,
    pub traceback: String,
}

/// How a script would have ended on the `SystemExit` that a cell raised.
#[derive(Debug, Deserialize, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct SystemExit {
    pub code: i32,
    /// Whether its message goes to stderr.
    pub prints: bool,
}

impl SystemExit {
    /// Whether a script that ended so has succeeded.
    pub fn is_success(&self) -> bool {
        self.code == 0
    }
}

/// What a cell did to the variables, by name.
#[derive(Debug, Default, Deserialize, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Changes {
    pub added: Vec<String>,
    pub changed: Vec<String>,
    pub removed: Vec<String>,
    pub unknown: Vec<String>,
    /// Those of `added` that hold a library's code. A result has them beside its changes.
    #[serde(default, skip_serializing)]
    pub imported: Vec<String>,
    /// The names that the cell's own code bound to other objects.
    #[serde(default, skip_serializing)]
    #[cfg_attr(test, ts(skip))]
    pub assigned: Vec<String>,
}

impl Changes {
    /// What is left of them once these variables are gone.
    pub fn after_deleting(mut self, deleted: &[String]) -> Self {
        let mut were_there: BTreeSet<_> = deleted.iter().collect();
        for names in [&mut self.changed, &mut self.unknown, &mut self.imported] {
            names.retain(|name| !were_there.contains(name));
        }
        self.added.retain(|name| !were_there.remove(name));
        if !were_there.is_empty() {
            self.removed.extend(were_there.into_iter().cloned());
            self.removed.sort();
        }
        self
    }
}

/// A variable that was not saved or not restored.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Loss {
    pub name: String,
    pub reason: String,
}

#[derive(Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum RestartReason {
    Crash,
    Killed,
    Requested,
}

/// What the first result of a replacement kernel says.
#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct Restart {
    pub reason: RestartReason,
    pub restored: Vec<String>,
    pub lost: Vec<Loss>,
    /// Present if the snapshot is older than the last cell that finished.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub as_of_cell: Option<u64>,
    /// How many cells had finished after that one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing_cells: Option<u64>,
    #[serde(default)]
    pub exact: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inexact_reason: Option<String>,
}

/// What a line that we add to a cell's stderr is about, so that a report need not say it twice.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum NoticeKind {
    TimedOut,
    Restarted,
    Killed,
    Other,
}

/// What a cell has used. The kernel sends a pair, of microseconds and bytes.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Usage {
    cpu_ms: f64,
    peak_memory_bytes: f64,
}

impl<'de> Deserialize<'de> for Usage {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (microseconds, peak_memory_bytes): (f64, f64) = Deserialize::deserialize(deserializer)?;
        Ok(Self { cpu_ms: microseconds.max(0.0) / 1000.0, peak_memory_bytes })
    }
}
