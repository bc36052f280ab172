//! What a cell comes to.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::death::Restart;
use super::stop::StopReason;
use crate::output::{Captured, Cut, Output, Part, Stream};
use crate::process::Exit;
use crate::report::Changes;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CellStatus {
    Ok,
    Error,
    #[default]
    Aborted,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct CellError {
    pub ename: String,
    pub evalue: String,
    pub traceback: String,
}

/// How a script would have ended on the `SystemExit` that a cell raised.
#[derive(Debug, Deserialize, Serialize)]
pub struct SystemExit {
    pub code: i32,
    /// Whether its message goes to stderr.
    pub prints: bool,
}

/// How a request that reached the kernel ended.
pub enum Outcome {
    Finished,
    Raised {
        ename: String,
    },
    /// It was asked to stop and has not. Nobody waits for it any more.
    Abandoned,
    /// The process is gone.
    Lost {
        exit: Exit,
        error: CellError,
    },
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CellResult {
    pub status: CellStatus,
    pub stdout: String,
    pub stderr: String,
    pub duration_ms: f64,
    pub execution_count: u64,
    pub outputs: Vec<Output>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<String>,
    /// The result's forms besides its text.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub result_parts: Vec<Part>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result_cut: Option<Cut>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traceback_cut: Option<Cut>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub background_cut: Option<Cut>,
    /// Each is JSON.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub native_recoveries: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<CellError>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system_exit: Option<SystemExit>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub background_output: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub full_output_path: Option<PathBuf>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub timed_out: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub still_running: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub rolled_back: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel_exit: Option<Exit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restart: Option<Restart>,
    /// Our own lines on stderr about the cell's fate and the kernel's state.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<Changes>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub imported: Vec<String>,
}

pub fn notice_line(line: &str, is_mid_line: bool) -> String {
    format!("{}[{line}]\n", if is_mid_line { "\n" } else { "" })
}

impl CellResult {
    pub fn never_ran(execution_count: u64) -> Self {
        Self { execution_count, ..Self::default() }
    }

    /// Adds a line of ours to stderr, after the fact.
    pub fn add_notice(&mut self, line: &str) {
        let text = notice_line(line, !self.stderr.is_empty() && !self.stderr.ends_with('\n'));
        self.notices.push(line.into());
        self.stderr.push_str(&text);
        self.outputs.push(Output::Stream { name: Stream::Stderr, text, cut: None });
    }

    /// Makes its error that of a cell which passed the limit, at the place where it was interrupted.
    pub fn blame_memory(&mut self, limit: u64) {
        let evalue =
            format!("The cell was stopped: the kernel passed its memory limit of {}", crate::types::size(limit));
        let interrupted =
            self.error.take().filter(|error| error.ename == "KeyboardInterrupt").map(|error| error.traceback);
        let frames = interrupted.as_deref().and_then(|text| text.strip_suffix("KeyboardInterrupt")).unwrap_or_default();
        let traceback = format!("{frames}MemoryError: {evalue}");
        (self.system_exit, self.traceback_cut) = (None, None);
        (self.status, self.error) =
            (CellStatus::Error, Some(CellError { ename: "MemoryError".into(), evalue, traceback }));
    }

    pub fn new(outcome: Outcome, stop: Option<StopReason>, own: Captured, background: Captured) -> Self {
        let mut cell = Self {
            stdout: own.stdout,
            stderr: own.stderr,
            outputs: own.outputs,
            result: own.result,
            result_parts: own.result_parts,
            result_cut: own.result_cut,
            traceback_cut: own.traceback_cut,
            background_output: background.stdout,
            background_cut: background.outputs.into_iter().find_map(|output| match output {
                Output::Stream { cut, .. } => cut,
                _ => None,
            }),
            full_output_path: own.full_output_path.or(background.full_output_path),
            timed_out: stop == Some(StopReason::Deadline),
            ..Self::default()
        };
        match outcome {
            Outcome::Finished => {}
            Outcome::Raised { ename } => {
                cell.error = Some(CellError { ename, evalue: own.evalue, traceback: own.traceback });
            }
            Outcome::Abandoned => cell.still_running = true,
            Outcome::Lost { exit, error } => (cell.kernel_exit, cell.error) = (Some(exit), Some(error)),
        }
        cell.status = match (stop, &cell.error) {
            (Some(StopReason::Memory), _) => CellStatus::Error,
            (Some(_), _) => CellStatus::Aborted,
            (None, Some(_)) => CellStatus::Error,
            (None, None) => CellStatus::Ok,
        };
        cell
    }
}
