//! Why a request is rejected. A Python exception is not among these: it is a result.

/// Its text is what the caller reads.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("Python execution aborted")]
    Aborted,
    #[error("Kernel has been shut down")]
    Disposed,
    #[error(
        "The Python kernel is still running the previously interrupted cell\n\n\
         hint: try again to keep its variables, or call kill() to start afresh"
    )]
    Busy,
    #[error("{0}")]
    Start(String),
    #[error(
        "Cannot run a cell of {0} bytes: the limit is 16 MiB\n\n\
         hint: write large data to a file, and read that file from the cell"
    )]
    CellTooLarge(usize),
    #[error("Cannot undo: this kernel keeps no history\n\nhint: set the `history` option")]
    NoHistory,
    #[error(
        "Cannot undo {asked} cell{}: the history goes back {available}\n\n\
         hint: undo fewer, or keep more with `history: {{ keep }}`",
        if *asked == 1 { "" } else { "s" }
    )]
    HistoryTooShort { asked: u32, available: u32 },
    #[error("Cannot check out cell {0}: there is no such checkpoint\n\nhint: `checkpoints()` lists them")]
    NoCheckpoint(u64),
    /// With the reason why its save failed, if it had one.
    #[error("The state to return to was not saved: {}", .0.as_deref().unwrap_or("it is no longer kept"))]
    StateLost(Option<String>),
    #[error("Cannot save the kernel's state: {0}\n\nhint: the previous snapshot is still whole")]
    SaveFailed(String),
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// A kernel could not be started. The advice gets a line of its own.
    pub fn start(problem: impl std::fmt::Display, hint: &str) -> Self {
        Self::Start(format!("{problem}\n\nhint: {hint}"))
    }

    /// Tells the TypeScript side which class to throw.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Aborted => "aborted",
            Self::Busy => "busy",
            Self::Start(_) => "start",
            Self::CellTooLarge(_) => "range",
            _ => "other",
        }
    }
}
