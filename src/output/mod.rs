//! Keeps what a cell writes in bounded memory, and the whole of it on disk. Cuts texts and shrinks images to fit.

mod budget;
mod capture;
mod cursor;
mod cut;
mod decoder;
mod display;
mod full_text;
mod images;
mod interleave;
mod size;
mod stderr_log;
mod text;

pub use capture::{Capture, Captured, Field, Output};
pub use cut::{Cut, Ends, Excerpt};
pub use decoder::Decoder;
pub use display::{Change, Data, Display, Part, PartHeader};
pub use full_text::{FullOutput, FullText, OutputFolder, READ_CALL};
pub use images::{Image, fit_images};
use serde::{Deserialize, Serialize};
pub use size::Size;
pub use stderr_log::StderrLog;
pub use text::{shortened, units};

/// One of a process's two pipes of output.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    /// In the order of their descriptors.
    pub const BOTH: [Self; 2] = [Self::Stdout, Self::Stderr];

    fn other(self) -> Self {
        Self::BOTH[1 - self as usize]
    }
}
