//! A cell's result.

use std::path::PathBuf;

use serde::Serialize;

use crate::output::{Cut, Output, Part};
use crate::process::Exit;
use crate::types::{CellError, CellStatus, Changes, FileChange, NoticeKind, Restart, SystemExit, UndoneFiles, Usage};

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct CellResult {
    pub status: CellStatus,
    pub stdout: String,
    pub stderr: String,
    pub duration_ms: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    pub execution_count: u64,
    pub outputs: Vec<Output>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<String>,
    /// The result's forms besides its text.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, ts(as = "Option<_>", optional))]
    pub result_parts: Vec<Part>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result_cut: Option<Cut>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traceback_cut: Option<Cut>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub background_cut: Option<Cut>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<CellError>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system_exit: Option<SystemExit>,
    #[serde(skip_serializing_if = "String::is_empty")]
    #[cfg_attr(test, ts(as = "Option<_>", optional))]
    pub background_output: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub full_output_path: Option<PathBuf>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(test, ts(as = "Option<_>", optional))]
    pub timed_out: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(test, ts(as = "Option<_>", optional))]
    pub still_running: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(test, ts(as = "Option<_>", optional))]
    pub rolled_back: bool,
    /// Of the rollback.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exact: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inexact_reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel_exit: Option<Exit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restart: Option<Restart>,
    /// Our own lines on stderr about the cell's fate and the kernel's state.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, ts(as = "Option<_>", optional))]
    pub notices: Vec<String>,
    /// One for each of `notices`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, ts(as = "Option<_>", optional))]
    pub notice_kinds: Vec<NoticeKind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<Changes>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, ts(as = "Option<_>", optional))]
    pub imported: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<Vec<FileChange>>,
    /// Why the folder could not be watched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files_unknown: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rolled_back_files: Option<UndoneFiles>,
}

/// A notice as it stands in a stream.
pub fn notice_line(line: &str, is_mid_line: bool) -> String {
    format!("{}[{line}]\n", if is_mid_line { "\n" } else { "" })
}

impl CellResult {
    pub fn never_ran(execution_count: u64) -> Self {
        Self { execution_count, ..Self::default() }
    }
}
