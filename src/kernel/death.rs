//! Puts the end of a kernel into words, for a model that may be shown nothing else.

use std::collections::HashSet;

use crate::events::RestoreReport;
use crate::process::Exit;
use crate::session::End;
use crate::state::{Fate, Restored};
use crate::types::{CellError, Loss, Restart, RestartReason, Tie, list, size};

const PRELUDE_FILES: &str = "<ipython-provisioner>/";

/// A kernel that is gone.
pub struct Death {
    pub end: End,
    pub exit: Exit,
    /// What Python's fault handler wrote.
    pub crash_report: String,
    /// The value that it was pickling.
    pub culprit: Option<Loss>,
    /// The last cell that finished, and the variables after it.
    pub last_cell: u64,
    pub names: Vec<String>,
    /// What the next kernel will start from.
    pub saved: Option<Fate>,
}

/// Completes "The Python kernel …".
pub fn describe_end(end: &End, exit: &Exit) -> String {
    match end {
        End::Died => format!("died: it {}", exit.describe()),
        End::HungUp => "died: it closed its control channel, and was killed".into(),
        End::Corrupt(what) => format!("died: it sent {what} on its control channel, and was killed"),
        End::Disconnected => "died: the connection to it was lost".into(),
        End::OutOfMemory(limit) => {
            format!("was killed, because it stayed past its memory limit of {}", size(*limit))
        }
        End::Bug(what) => format!("was killed, because of {what}"),
        End::Escalated => "was killed, because a cell did not stop when it was interrupted".into(),
        End::Killed => "was killed on request".into(),
        End::ShutDown => "was shut down".into(),
    }
}

impl Death {
    pub(super) fn cause(&self) -> String {
        match &self.culprit {
            Some(Loss { name, reason }) => format!("ended while it was saving `{name}`: {reason}"),
            None => describe_end(&self.end, &self.exit),
        }
    }

    /// A variable that the next kernel lacks. For the culprit there is a better reason.
    fn loss(&self, name: &str, reason: &str) -> Loss {
        let culprit = self.culprit.clone().filter(|culprit| culprit.name == name);
        culprit.unwrap_or_else(|| Loss { name: name.into(), reason: reason.into() })
    }

    pub(super) fn fate_of_variables(&self) -> String {
        match &self.saved {
            Some(saved) => {
                let (cell, unsaved) = (saved.cell, names_of("Not saved", &saved.skipped));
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

    /// What the replacement's first result says.
    pub fn restart(&self, restored: Option<&Restored>) -> Restart {
        let reason = match self.end {
            End::Bug(_) | End::Died | End::HungUp | End::Corrupt(_) | End::Disconnected | End::OutOfMemory(_) => {
                RestartReason::Crash
            }
            End::Escalated | End::Killed => RestartReason::Killed,
            End::ShutDown => RestartReason::Requested,
        };
        let Some(Restored { report, cell, .. }) = restored else {
            return Restart {
                reason,
                restored: Vec::new(),
                lost: self.names.iter().map(|name| self.loss(name, "no saved state")).collect(),
                as_of_cell: None,
                missing_cells: None,
                exact: false,
                inexact_reason: Some(Tie::NotKept.to_string()),
            };
        };
        let mut restart = restart_from(reason, Some(report), *cell, self.last_cell.saturating_sub(*cell));
        if restart.missing_cells.is_some() {
            let known: HashSet<_> = report.restored.iter().chain(report.failed.iter().map(|loss| &loss.name)).collect();
            let later = self.names.iter().filter(|name| !known.contains(name));
            restart.lost.extend(later.map(|name| self.loss(name, "not saved yet")));
        }
        restart
    }
}

/// For a kernel that has the state after `cell`, and lacks the `missing` cells that had finished since.
pub(super) fn restart_from(reason: RestartReason, report: Option<&RestoreReport>, cell: u64, missing: u64) -> Restart {
    let RestoreReport { restored, failed: lost, exact, inexact_reason, .. } = report.cloned().unwrap_or_default();
    let (as_of_cell, missing_cells) = (missing > 0).then_some((cell, missing)).unzip();
    Restart { reason, restored, lost, as_of_cell, missing_cells, exact, inexact_reason }
}

/// A sentence to append, or nothing.
pub(super) fn names_of(heading: &str, losses: &[Loss]) -> String {
    let names = list(losses.iter().map(|loss| loss.name.as_str()));
    if losses.is_empty() { names } else { format!(" {heading}: {names}.") }
}
