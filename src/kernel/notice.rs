//! The lines that we add to a cell's stderr, so that a model which is shown nothing else still learns what happened.

use std::fmt;

use super::death::{Death, names_of};
use crate::error::Error;
use crate::events::Undone;
use crate::files::WalkError;
use crate::packages::Advice;
use crate::session::Edit;
use crate::state::Restored;
use crate::types::{KeptFile, Loss, NoticeKind, cells, list, quoted_path};

pub enum Notice<'a> {
    TimedOut {
        after_ms: u64,
    },
    /// The kernel was replaced before this cell, and the caller had not asked for that.
    Restarted {
        death: &'a Death,
        restored: Option<&'a Restored>,
    },
    /// The host before this one ended with cells unsaved.
    Resumed {
        cell: u64,
        missing: u64,
    },
    /// The cell would not stop.
    Killed(&'a Death),
    SaveFailed {
        cause: String,
    },
    TooLarge(&'a [Loss]),
    /// These variables were deleted to get back under the memory limit.
    Freed(&'a [String]),
    DisplaysDropped(String),
    RolledBackInPart(&'a Undone),
    RollbackFailed(Error),
    FilesNotKept(&'a [KeptFile]),
    FilesNotRolledBack(&'a [KeptFile]),
    FilesUnknown(&'a WalkError),
    MissingModule(Advice),
    Edited(&'a Edit),
}

impl Notice<'_> {
    pub fn kind(&self) -> NoticeKind {
        match self {
            Self::TimedOut { .. } => NoticeKind::TimedOut,
            Self::Restarted { .. } | Self::Resumed { .. } => NoticeKind::Restarted,
            Self::Killed(_) => NoticeKind::Killed,
            _ => NoticeKind::Other,
        }
    }
}

impl fmt::Display for Notice<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TimedOut { after_ms } => write!(out, "The cell timed out after {after_ms} ms and was interrupted."),
            Self::Restarted { death, restored } => {
                write!(out, "The Python kernel was restarted. The previous one {}. ", death.cause())?;
                let Some(Restored { report, cell, .. }) = restored else {
                    return out.write_str(&death.fate_of_variables());
                };
                let missing = names_of("Not restored", &report.failed);
                write!(out, "Its variables were restored as they were after cell {cell}.{missing}")
            }
            Self::Resumed { cell, missing } => {
                write!(out, "The Python kernel was resumed as it was after cell {cell}. ")?;
                write!(out, "The {} after that had not been saved.", cells(*missing))
            }
            Self::TooLarge(losses) => {
                let losses: Vec<_> =
                    losses.iter().map(|Loss { name, reason }| format!("`{name}` ({reason})")).collect();
                write!(out, "Too large to save, so a restart would lose: {}.", list(losses.iter().map(String::as_str)))
            }
            Self::Killed(death) => write!(out, "The Python kernel {}. {}", death.cause(), death.fate_of_variables()),
            Self::SaveFailed { cause } => write!(out, "The variables could not be saved: {cause}."),
            Self::Freed(names) => {
                let names = list(names.iter().map(String::as_str));
                write!(out, "To free memory, what the cell had set was deleted: {names}.")
            }
            Self::DisplaysDropped(line) => out.write_str(line),
            Self::RolledBackInPart(Undone { kept, in_use, failed, .. }) => {
                let why =
                    |name| if in_use.contains(name) { "is in use by a thread or task" } else { "has no saved form" };
                let kept = kept.iter().map(|name| format!("`{name}` (it {}, and stays as it is)", why(name)));
                let failed = failed.iter().map(|Loss { name, reason }| format!("`{name}` ({reason})"));
                write!(
                    out,
                    "The cell was rolled back, except for {}.",
                    kept.chain(failed).collect::<Vec<_>>().join(", ")
                )
            }
            Self::FilesNotKept(files) => write!(out, "An undo cannot put back {}.", with_reasons(files)),
            Self::FilesNotRolledBack(files) => write!(out, "The rollback did not put back {}.", with_reasons(files)),
            Self::FilesUnknown(cause) => write!(out, "Changes to files are not tracked while the folder {cause}."),
            Self::MissingModule(advice) => advice.fmt(out),
            Self::RollbackFailed(error) => write!(out, "The cell could not be rolled back: {error}"),
            Self::Edited(edit) => out.write_str(&describe_edit(edit)),
        }
    }
}

fn with_reasons(files: &[KeptFile]) -> String {
    let files: Vec<_> = files.iter().map(|file| format!("{} ({})", quoted_path(&file.path), file.reason)).collect();
    list(files.iter().map(String::as_str))
}

fn describe_edit(edit: &Edit) -> String {
    let quoted = |names: &[String]| {
        let names: Vec<_> = names.iter().map(|name| format!("`{name}`")).collect();
        list(names.iter().map(String::as_str))
    };
    match edit {
        Edit::Reloaded { modules, outdated } if outdated.is_empty() => format!("Reloaded {}.", quoted(modules)),
        Edit::Reloaded { modules, outdated } => format!(
            "Reloaded {}. Existing instances of {} keep the old class, since its fields or bases changed.",
            quoted(modules),
            quoted(outdated)
        ),
        Edit::Failed { module, cause, line } => {
            let place = line.map(|line| format!(" (line {line})")).unwrap_or_default();
            format!("Could not reload `{module}`, so its old code is still in use: {cause}{place}")
        }
        Edit::Ignored { modules } => {
            format!("The source of {} changed after it was imported. The old code is still in use.", quoted(modules))
        }
        Edit::Pending { modules } => format!(
            "The source of {} changed during this cell, which ran the old code. The next cell gets the new code.",
            quoted(modules)
        ),
    }
}
