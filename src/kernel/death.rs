//! Puts the end of a kernel into words, for a model that may be shown nothing else.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::restore::Restored;
use super::result::CellError;
use crate::process::Exit;
use crate::snapshot::{Loss, Manifest};

const PRELUDE_FILES: &str = "<ipython-provisioner>/";
const MAX_NAMES_SHOWN: usize = 30;
pub const RESTART_NOTICE: &str = "The Python kernel was restarted.";

/// Why a kernel's life is over.
#[derive(Debug, PartialEq)]
pub enum End {
    /// The process ended by itself.
    Died,
    /// It closed its control channel, as `exec` does, and ran on.
    HungUp,
    /// It sent this in place of a frame.
    Corrupt(String),
    /// The launcher ended, or fell silent.
    Disconnected,
    /// Its memory stayed past this limit.
    OutOfMemory(u64),
    /// Our own code panicked, with this message.
    Bug(String),
    /// A cell would not stop.
    Escalated,
    Killed,
    ShutDown,
}

#[derive(Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RestartReason {
    Crash,
    Killed,
    Requested,
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Restart {
    pub reason: RestartReason,
    pub restored: Vec<String>,
    pub lost: Vec<Loss>,
    /// Present if the snapshot is older than the last cell that finished.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub as_of_cell: Option<u64>,
}

/// A kernel that is gone.
pub struct Death {
    pub end: End,
    pub exit: Exit,
    /// What Python's fault handler wrote.
    pub crash_report: String,
    /// The last cell that finished, and the variables after it.
    pub last_cell: u64,
    pub names: Vec<String>,
    /// What the next kernel will start from.
    pub saved: Option<Arc<Manifest>>,
}

impl Death {
    /// Completes "The Python kernel …".
    pub(super) fn cause(&self) -> String {
        match &self.end {
            End::Died => format!("died: it {}", self.exit.describe()),
            End::HungUp => "died: it closed its control channel, and was killed".into(),
            End::Corrupt(what) => format!("died: it sent {what} on its control channel, and was killed"),
            End::Disconnected => "died: the connection to it was lost".into(),
            End::OutOfMemory(limit) => {
                format!("was killed, because it stayed past its memory limit of {}", crate::types::size(*limit))
            }
            End::Bug(what) => format!("was killed, because of {what}"),
            End::Escalated => "was killed, because a cell did not stop when it was interrupted".into(),
            End::Killed => "was killed on request".into(),
            End::ShutDown => "was shut down".into(),
        }
    }

    fn fate_of_variables(&self) -> String {
        match &self.saved {
            Some(saved) => {
                let (cell, unsaved) = (saved.label.cell, names_of("Not saved", &saved.skipped));
                format!("Its variables come back as they were after cell {cell}.{unsaved}")
            }
            None if self.names.is_empty() => "It had no variables from earlier cells to lose.".into(),
            None => format!("Its variables were lost: {}.", list(self.names.iter().map(String::as_str))),
        }
    }

    /// The error of the cell that was running.
    pub fn error(&self) -> CellError {
        let evalue = format!("The Python kernel {}", self.cause());
        let ename = if matches!(self.end, End::OutOfMemory(_)) { "MemoryError" } else { "KernelDied" };
        let heading = format!("{ename}: {evalue}");
        let fate =
            format!("{} The next cell starts a new kernel; this one is not run again.", self.fate_of_variables());
        let hint = (self.end == End::Died && self.exit.signal.as_deref() == Some("SIGKILL"))
            .then_some("hint: the system sends SIGKILL when it runs out of memory");
        let lines: Vec<_> = self.python_stack().chain([heading.as_str(), fate.as_str()]).chain(hint).collect();
        CellError { ename: ename.into(), traceback: lines.join("\n"), evalue }
    }

    fn python_stack(&self) -> impl Iterator<Item = &str> {
        let is_noise = |line: &str| line.contains("C stack trace") || line.starts_with("Extension modules:");
        let is_ours =
            |line: &str| line.contains(PRELUDE_FILES) || line.contains(r#"File "<string>", line 1 in <module>"#);
        self.crash_report.lines().take_while(move |line| !is_noise(line)).filter(move |line| !is_ours(line))
    }

    /// The line on stderr of a cell that was killed for not stopping.
    pub fn escalation_notice(&self) -> Option<String> {
        (self.end == End::Escalated)
            .then(|| format!("The Python kernel {}. {}", self.cause(), self.fate_of_variables()))
    }

    /// What the replacement's first result says.
    pub fn restart(&self, restored: Option<&Restored>) -> Restart {
        let reason = match self.end {
            End::Bug(_) | End::Died | End::HungUp | End::Corrupt(_) | End::Disconnected | End::OutOfMemory(_) => {
                RestartReason::Crash
            }
            End::Escalated | End::Killed => RestartReason::Killed,
            End::ShutDown => RestartReason::Requested,
        };
        let Some(Restored { report, cell }) = restored else {
            let loss = |name: &String| Loss { name: name.clone(), reason: "no saved state".into() };
            return Restart {
                reason,
                restored: Vec::new(),
                lost: self.names.iter().map(loss).collect(),
                as_of_cell: None,
            };
        };
        let as_of_cell = Some(*cell).filter(|&cell| cell < self.last_cell);
        Restart { reason, restored: report.restored.clone(), lost: report.failed.clone(), as_of_cell }
    }

    /// The line on that result's stderr, unless the caller asked for the restart.
    pub fn restart_notice(&self, restored: Option<&Restored>) -> Option<String> {
        if matches!(self.end, End::Killed | End::ShutDown) {
            return None;
        }
        let fate = restored.map_or_else(
            || self.fate_of_variables(),
            |Restored { report, cell }| {
                let missing = names_of("Not restored", &report.failed);
                format!("Its variables were restored as they were after cell {cell}.{missing}")
            },
        );
        Some(format!("{RESTART_NOTICE} The previous one {}. {fate}", self.cause()))
    }
}

/// A sentence to append, or nothing.
fn names_of(heading: &str, losses: &[Loss]) -> String {
    let names = list(losses.iter().map(|loss| loss.name.as_str()));
    if losses.is_empty() { names } else { format!(" {heading}: {names}.") }
}

/// With commas, and not too many.
pub fn list<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> String {
    let more = names.len().saturating_sub(MAX_NAMES_SHOWN);
    let shown = names.take(MAX_NAMES_SHOWN).collect::<Vec<_>>().join(", ");
    if more > 0 { format!("{shown} and {more} more") } else { shown }
}
