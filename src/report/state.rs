//! Tells a model what became of its kernel and its variables.

use super::Cell;
use crate::types::{CellStatus, Changes, NoticeKind, Restart, RestartReason, cells, list};

const MAX_REASON_CHARS: usize = 100;

/// Opens the report of the first cell after a restart.
pub fn reset_block(restart: &Restart) -> String {
    let mut lines = vec![match restart.reason {
        RestartReason::Crash => "The Python kernel crashed and was restarted before this cell ran.".to_owned(),
        RestartReason::Killed => "The Python kernel was killed and restarted before this cell ran.".into(),
        RestartReason::Requested => "The Python kernel was restarted before this cell ran.".into(),
    }];
    lines.extend(restart.as_of_cell.zip(restart.missing_cells).map(|(cell, missing)| {
        format!("The state is that after cell {cell}, without the {} after it.", cells(missing))
    }));
    lines.push(match &restart.restored[..] {
        [] => "Restored: nothing".into(),
        names => format!("Restored: {}", list(names.iter().map(String::as_str))),
    });
    let reason_of = |reason: &str| {
        let start: String = reason.lines().take(1).flat_map(str::chars).take(MAX_REASON_CHARS).collect();
        if start.len() < reason.trim_end().len() { start + "..." } else { start }
    };
    let losses: Vec<String> = (restart.lost.chunk_by(|loss, next| loss.reason == next.reason))
        .map(|alike| (list(alike.iter().map(|loss| loss.name.as_str())), reason_of(&alike[0].reason)))
        .map(|(names, reason): (_, String)| format!("{names} ({reason})"))
        .collect();
    lines.push(match &losses[..] {
        [] if restart.missing_cells.is_some() => "Lost: whatever those cells did".into(),
        [] => "Lost: no variables".into(),
        _ => format!("Lost: {}", list(losses.iter().map(String::as_str))),
    });
    lines.extend(restart.inexact_reason.as_deref().filter(|_| !restart.restored.is_empty()).map(only_variables));
    format!("<ipython_kernel_reset>\n{}\n</ipython_kernel_reset>", lines.join("\n"))
}

fn only_variables(reason: &str) -> String {
    format!("Only variables and common settings were put back, because {reason}.")
}

/// A notice that a tool has added has no kind.
fn notices_with_kinds(cell: &Cell) -> impl Iterator<Item = (&String, NoticeKind)> {
    cell.notices.iter().zip(cell.notice_kinds.iter().copied().chain(std::iter::repeat(NoticeKind::Other)))
}

/// The status line of an aborted cell.
pub fn why_stopped(cell: &Cell) -> String {
    if cell.never_ran {
        return "[aborted] The cell did not run: it was stopped before it began.".into();
    }
    if !cell.timed_out {
        return "[aborted] The cell was interrupted.".into();
    }
    match notices_with_kinds(cell).find(|&(_, kind)| kind == NoticeKind::TimedOut) {
        Some((notice, _)) => format!("[timeout] {notice}"),
        None => "[timeout] The cell timed out and was interrupted.".into(),
    }
}

/// The engine's notices, but for those that the reset block, the status or the error tell already.
pub fn notices(cell: &Cell) -> impl Iterator<Item = String> {
    let is_untold = |&(_, kind): &(_, NoticeKind)| kind == NoticeKind::Other;
    notices_with_kinds(cell).filter(is_untold).map(|(notice, _)| format!("[{notice}]"))
}

/// What became of the variables of a cell that did not run to its end.
pub fn of_variables(cell: &Cell) -> Option<String> {
    let sentences = match &cell.changes {
        _ if cell.status == CellStatus::Ok => return None,
        _ if cell.still_running => "The cell has not stopped yet, and may still be changing variables.".into(),
        _ if cell.rolled_back => {
            let limit = cell.inexact_reason.as_deref().map(|reason| format!(" {}", only_variables(reason)));
            format!("The cell was rolled back: its changes to variables are undone.{}", limit.unwrap_or_default())
        }
        Some(changes) => describe(changes, if cell.status == CellStatus::Error { "failed" } else { "was stopped" })?,
        None => return None,
    };
    Some(format!("[state] {sentences}"))
}

fn describe(changes: &Changes, ending: &str) -> Option<String> {
    let quoted = |names: &[String]| {
        let quoted: Vec<_> = names.iter().map(|name| format!("`{name}`")).collect();
        Some(list(quoted.iter().map(String::as_str))).filter(|names| !names.is_empty())
    };
    // An import can be repeated freely, and would hide the names that matter.
    let is_imported = |name: &&String| changes.imported.binary_search(name).is_ok();
    let created = changes.added.iter().filter(|name| !is_imported(name)).cloned().collect();
    let deeds = [("changed", &changes.changed), ("created", &created), ("deleted", &changes.removed)];
    let deeds: Vec<_> = deeds.iter().filter_map(|(verb, names)| Some(format!("{verb} {}", quoted(names)?))).collect();
    let sentences = [
        (!deeds.is_empty()).then(|| format!("The cell {} before it {ending}.", deeds.join(" and "))),
        (!changes.changed.is_empty()).then(|| "Running it again repeats that change.".into()),
        quoted(&changes.unknown).map(|names| format!("Whether the cell changed {names} could not be checked.")),
    ];
    sentences.into_iter().flatten().reduce(|all, sentence| format!("{all} {sentence}"))
}
