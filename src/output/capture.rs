//! Everything that one cell puts out, in order.
//!
//! Invariant: within a stream, order is exact, since Python, C and child processes all write to the same pipe. A frame
//! is ordered against the pipes by a fence: the kernel's writes precede its frame, so whatever the pipes hold when the
//! frame arrives is taken first. Between stdout and stderr, order is only that of our reads.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Stream;
use super::budget::Budget;
use super::full_text::{FullText, OutputFolder};

/// The texts that each have a budget of their own.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Field {
    Stdout,
    Stderr,
    Result,
    Evalue,
    Traceback,
}

impl From<Stream> for Field {
    fn from(stream: Stream) -> Self {
        match stream {
            Stream::Stdout => Self::Stdout,
            Stream::Stderr => Self::Stderr,
        }
    }
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Output {
    Stream { name: Stream, text: String },
}

pub struct Capture {
    /// By [`Field`].
    budgets: [Budget; 5],
    full_text: FullText,
    position: u64,
    /// The field that was written last, and whether it stopped within a line.
    last: Option<(Field, bool)>,
}

#[derive(Debug, Default)]
pub struct Captured {
    pub stdout: String,
    pub stderr: String,
    pub result: Option<String>,
    pub evalue: String,
    pub traceback: String,
    pub outputs: Vec<Output>,
    pub full_output_path: Option<PathBuf>,
}

impl Capture {
    pub fn new(folder: &Arc<OutputFolder>, limit: usize) -> Self {
        let full_text = FullText::new(folder.clone(), limit.clamp(32 << 10, 1 << 20));
        Self { budgets: std::array::from_fn(|_| Budget::new(limit)), full_text, position: 0, last: None }
    }

    pub fn is_empty(&self) -> bool {
        self.last.is_none()
    }

    pub fn is_mid_line(&self, field: Field) -> bool {
        self.budgets[field as usize].is_mid_line()
    }

    pub fn write(&mut self, field: Field, text: &str) {
        let is_stream = matches!(field, Field::Stdout | Field::Stderr);
        if let Some((last, mid_line)) = self.last
            && last != field
        {
            self.position += 1;
            if mid_line && !is_stream {
                self.full_text.append("\n");
            }
        }
        self.last = Some((field, !text.ends_with('\n')));
        self.full_text.append(text);
        let budget = &mut self.budgets[field as usize];
        if is_stream { budget.draw(self.position, text) } else { budget.append(self.position, text) }
    }

    /// Hands the streams on as background output.
    pub fn pass_to(self, background: &mut Self) {
        for Output::Stream { text, .. } in self.finish(usize::MAX).outputs {
            background.write(Field::Stdout, &text);
        }
    }

    pub fn finish(mut self, limit: usize) -> Captured {
        let is_cut = self.budgets.iter().any(|budget| budget.exceeds(limit));
        let (full_output_path, whereabouts) = if is_cut { self.full_text.keep() } else { Default::default() };
        let marker = |missing| format!("\n[... {missing} characters truncated; {whereabouts} ...]\n");
        let pieces = self.budgets.each_ref().map(|budget| budget.finish(limit, marker));
        let [stdout, stderr, result, evalue, traceback] =
            pieces.each_ref().map(|pieces| pieces.iter().map(|(_, text)| text.as_str()).collect::<String>());

        let mut placed: Vec<_> = (Stream::BOTH.into_iter().zip(pieces))
            .flat_map(|(name, pieces)| pieces.into_iter().map(move |(at, text)| (at, Output::Stream { name, text })))
            .collect();
        placed.sort_by_key(|&(position, _)| position);
        let mut outputs: Vec<Output> = Vec::new();
        for (_, output) in placed {
            match (outputs.last_mut(), output) {
                (Some(Output::Stream { name, text }), Output::Stream { name: next, text: more }) if *name == next => {
                    text.push_str(&more);
                }
                (_, output) => outputs.push(output),
            }
        }
        let result = (!self.budgets[Field::Result as usize].is_empty()).then_some(result);
        Captured { stdout, stderr, result, evalue, traceback, outputs, full_output_path }
    }
}
