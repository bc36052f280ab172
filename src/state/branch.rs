//! Finds where a conversation that has been rewound or forked goes on, in a store that no provisioner of ours holds.
//!
//! It reads the store without its lock, since another process may be writing to it. All of it blocks.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::store::{ENVIRONMENT_FILE, OpenError, Store, snapshots_in};

/// A place in a conversation.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Mark {
    /// The last cell that had run.
    pub cell: u64,
    /// Whether cells had been undone since that one.
    pub has_undone: bool,
    /// Whether the conversation has nothing after this place, so that its store may be written on.
    pub is_last: bool,
}

/// Where the conversation goes on.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Branch {
    /// Whether that is in the new store, rather than in the old one.
    pub is_new: bool,
    /// The last cell that its state includes. It is before the mark's if that one was never saved.
    pub cell: u64,
}

/// Makes `target`, which must be new, what `source` was at `mark`, unless `source` itself will do.
///
/// Gives nothing if the store has no snapshot from that place or before it.
pub fn branch(source: &Path, mark: &Mark, target: &Path) -> Result<Option<Branch>, OpenError> {
    let snapshots = snapshots_in(source)?;
    // A snapshot's own label does not count a cell that died before it.
    let cells: Vec<_> = (snapshots.iter())
        .scan(0, |last, snapshot| {
            *last = snapshot.label.last_cell().max(*last);
            Some(*last)
        })
        .collect();
    let is_marked_cell = |index: &usize| cells[*index] == mark.cell && snapshots[*index].label.checkpoint.is_some();
    let right_after_cell = (0..cells.len()).find(is_marked_cell).filter(|_| !mark.has_undone);
    let wanted = right_after_cell.or_else(|| cells.iter().rposition(|&cell| cell <= mark.cell));
    // A store can be ahead of its last mark, by a cell during which the session was disposed.
    if let Some(&cell) = cells.last().filter(|&&cell| mark.is_last && (cell == mark.cell || wanted.is_none())) {
        return Ok(Some(Branch { is_new: false, cell }));
    }
    let Some(wanted) = wanted else { return Ok(None) };
    let store = Store::open(target, "a branch that is being made")?;
    snapshots.into_iter().take(wanted + 1).try_for_each(|snapshot| store.copy_in(source, snapshot))?;
    if source.join(ENVIRONMENT_FILE).exists() {
        std::fs::copy(source.join(ENVIRONMENT_FILE), target.join(ENVIRONMENT_FILE))?;
    }
    Ok(Some(Branch { is_new: true, cell: cells[wanted] }))
}
