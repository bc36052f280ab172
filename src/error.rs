//! Why a request is rejected. A Python exception is not among these: it is a result.
//!
//! A hint is a template, in which `{name}` refers to one of the library's options. It reaches TypeScript with those
//! references intact, since the command calls an option by its flag, and a model can set none.

use std::fmt;

use serde::Serialize;

/// The `code` of the error that the caller gets. `docs/reference.md` lists them, and none may change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Code {
    InvalidArgument,
    CodeTooLarge,
    Aborted,
    TimedOut,
    Disposed,
    KernelBusy,
    KernelDied,
    PythonNotFound,
    StartFailed,
    SandboxFailed,
    BootstrapFailed,
    InstallFailed,
    StoreInUse,
    StoreFailed,
    NoCheckpoint,
    ExportFailed,
    RequestFailed,
    FileNotFound,
    FileRefused,
    FileFailed,
    RunSuspended,
    RunTakenOver,
    NoSuchRun,
    ConversationExists,
    JournalFailed,
    Internal,
}

/// Templates of remedies, of which any one may do.
pub type Hints = &'static [&'static str];

/// A piece of a hint.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Phrase {
    Text(String),
    Option { option: &'static str },
}

/// What went wrong, and what may help. It displays as the message for a user of the library.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Problem {
    code: Code,
    text: String,
    hints: Vec<Vec<Phrase>>,
}

impl Problem {
    pub fn new(code: Code, text: impl fmt::Display, hints: Hints) -> Self {
        Self { code, text: text.to_string(), hints: hints.iter().map(|template| phrases(template)).collect() }
    }

    /// Puts a hint before the others. It is no template, so it may quote the user's own text.
    pub fn with_first_hint(mut self, hint: String) -> Self {
        self.hints.insert(0, vec![Phrase::Text(hint)]);
        self
    }
}

fn phrases(template: &'static str) -> Vec<Phrase> {
    let pieces = template.split(['{', '}']).enumerate();
    pieces
        .map(|(at, piece)| if at % 2 == 0 { Phrase::Text(piece.into()) } else { Phrase::Option { option: piece } })
        .collect()
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.text)?;
        for (index, hint) in self.hints.iter().enumerate() {
            out.write_str(if index == 0 { "\n\nhint: " } else { ", or " })?;
            for phrase in hint {
                match phrase {
                    Phrase::Text(text) => out.write_str(text)?,
                    // A bare `python` would be read as the program.
                    Phrase::Option { option: "python" } => out.write_str("the `python` option")?,
                    Phrase::Option { option } => write!(out, "`{option}`")?,
                }
            }
        }
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Error {
    Aborted,
    Disposed,
    Busy,
    CellTooLarge(usize),
    NoHistory,
    HistoryTooShort {
        asked: u32,
        available: u32,
    },
    NoCheckpoint(u64),
    /// With the reason why its save failed, if it had one.
    StateLost(Option<String>),
    SaveFailed(String),
    /// The kernel did not start.
    Start(Problem),
    Failed(Problem),
}

impl Error {
    pub fn start(code: Code, text: impl fmt::Display, hints: Hints) -> Self {
        Self::Start(Problem::new(code, text, hints))
    }

    pub fn failed(code: Code, text: impl fmt::Display) -> Self {
        Self::Failed(Problem::new(code, text, &[]))
    }

    pub fn code(&self) -> Code {
        self.problem().code
    }

    fn problem(&self) -> Problem {
        match self {
            Self::Aborted => Problem::new(Code::Aborted, "Python execution aborted", &[]),
            Self::Disposed => Problem::new(Code::Disposed, "Kernel has been shut down", &[]),
            Self::Busy => Problem::new(
                Code::KernelBusy,
                "The Python kernel is still running the previously interrupted cell",
                &["try again to keep its variables", "call kill() to start afresh"],
            ),
            Self::CellTooLarge(bytes) => Problem::new(
                Code::CodeTooLarge,
                format!("Cannot run a cell of {bytes} bytes: the limit is 16 MiB"),
                &["write large data to a file, and read that file from the cell"],
            ),
            Self::NoHistory => Problem::new(
                Code::NoCheckpoint,
                "Cannot undo: this kernel keeps no history",
                &["set the {history} option"],
            ),
            Self::HistoryTooShort { asked, available } => Problem::new(
                Code::NoCheckpoint,
                format!(
                    "Cannot undo {asked} cell{}: the history goes back {available}",
                    if *asked == 1 { "" } else { "s" }
                ),
                &["undo fewer", "keep more with {history.keep}"],
            ),
            Self::NoCheckpoint(cell) => Problem::new(
                Code::NoCheckpoint,
                format!("Cannot check out cell {cell}: there is no such checkpoint"),
                &["`checkpoints()` lists them"],
            ),
            Self::StateLost(cause) => Problem::new(
                Code::NoCheckpoint,
                format!("The state to return to was not saved: {}", cause.as_deref().unwrap_or("it is no longer kept")),
                &[],
            ),
            Self::SaveFailed(cause) => Problem::new(
                Code::StoreFailed,
                format!("Cannot save the kernel's state: {cause}"),
                &["the previous snapshot is still whole"],
            ),
            Self::Start(problem) | Self::Failed(problem) => problem.clone(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.problem().fmt(out)
    }
}

impl std::error::Error for Error {}

/// An error as TypeScript gets it.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Rejection {
    #[serde(flatten)]
    problem: Problem,
    pub message: String,
    /// Whether it is a `KernelStartError`.
    is_start: bool,
}

impl From<Error> for Rejection {
    fn from(error: Error) -> Self {
        let problem = error.problem();
        Self { message: problem.to_string(), problem, is_start: matches!(error, Error::Start(_)) }
    }
}
