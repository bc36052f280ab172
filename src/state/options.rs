//! Whether and how state is kept.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

pub const DEFAULT_DEBOUNCE: Duration = Duration::from_millis(1500);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct StateOptions {
    pub snapshot_dir: Option<PathBuf>,
    /// How many checkpoints to keep, if any.
    pub history: Option<usize>,
    /// Whether an undo also puts back files.
    pub follows_files: bool,
    pub max_file_bytes: Option<u64>,
    pub idle_ms: Option<u64>,
    /// The bound on the memory of all the frozen copies of this host.
    pub copies_bytes: Option<u64>,
    pub debounce_ms: Option<u64>,
    pub max_variable_bytes: Option<u64>,
    pub max_bytes: Option<u64>,
    /// Cells then cost nothing more, but a crash loses the state. The folder must not hold a snapshot yet.
    pub saves_only_at_shutdown: bool,
}

impl StateOptions {
    /// Whether state is saved after cells, and restored at every start.
    pub fn is_kept(&self) -> bool {
        (self.snapshot_dir.is_some() && !self.saves_only_at_shutdown) || self.history.is_some()
    }

    pub fn debounce(&self) -> Duration {
        self.debounce_ms.map_or(DEFAULT_DEBOUNCE, Duration::from_millis)
    }

    /// After this long without a change, only the present state keeps its frozen copy.
    pub fn idle_limit(&self) -> Duration {
        // The cap keeps the sum with a point in time from overflowing.
        Duration::from_millis(self.idle_ms.unwrap_or(600_000).min(1 << 40))
    }

    pub fn variable_limit(&self) -> u64 {
        self.max_variable_bytes.unwrap_or(1 << 30)
    }

    pub fn file_limit(&self) -> u64 {
        self.max_file_bytes.unwrap_or(1 << 30)
    }

    pub fn total_limit(&self) -> u64 {
        self.max_bytes.unwrap_or(4 << 30)
    }
}
