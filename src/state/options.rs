//! Whether and how state is kept.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct StateOptions {
    pub snapshot_dir: Option<PathBuf>,
    /// How many checkpoints to keep, if any.
    pub history: Option<usize>,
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

    pub fn is_saved_at_shutdown(&self) -> bool {
        self.snapshot_dir.is_some() || self.history.is_some()
    }

    pub fn debounce(&self) -> Duration {
        Duration::from_millis(self.debounce_ms.unwrap_or(1500))
    }

    pub fn variable_limit(&self) -> u64 {
        self.max_variable_bytes.unwrap_or(1 << 30)
    }

    pub fn total_limit(&self) -> u64 {
        self.max_bytes.unwrap_or(4 << 30)
    }
}
