//! Keeps what a cell writes in bounded memory, and the whole of it on disk.

mod budget;
mod capture;
mod decoder;
mod display;
mod full_text;
mod stderr_log;
mod text;

pub use capture::{Capture, Captured, Field, Output};
pub use decoder::Decoder;
pub use display::{Display, Part, PartHeader};
pub use full_text::{FullText, OutputFolder};
use serde::Serialize;
pub use stderr_log::StderrLog;
pub use text::{fitting, shortened, units};

/// One of a process's two pipes of output.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    /// In the order of their descriptors.
    pub const BOTH: [Self; 2] = [Self::Stdout, Self::Stderr];
}
