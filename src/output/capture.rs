//! Everything that one cell puts out, in order.
//!
//! Invariant: within a stream, order is exact, since Python, C and child processes all write to the same pipe. A frame
//! is ordered against the pipes by a fence: the kernel's writes precede its frame, so whatever the pipes hold when the
//! frame arrives is taken first, and the sender of a display waits for that before it writes again. Between stdout and
//! stderr, order is only that of our reads.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Stream;
use super::budget::Budget;
use super::display::{Attachment, Diff, Display, Part};
use super::full_text::{FullText, OutputFolder};

/// How much a cell's displays may hold together.
const DISPLAY_BYTES: usize = 32 << 20;
/// What even an empty display counts for.
const MIN_DISPLAY_BYTES: usize = 2 << 10;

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

/// One entry of a result's `outputs`.
#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Output {
    Stream { name: Stream, text: String },
    Display { parts: Vec<Part> },
    Diff { diff: Diff },
    Attachment { attachment: Attachment },
    AgentMessage { json: String },
}

/// Collects the output of one request, or the background output between requests.
pub struct Capture {
    /// By [`Field`].
    budgets: [Budget; 5],
    full_text: FullText,
    /// Everything but the streams, with its position.
    rich: Vec<(u64, Output)>,
    rich_bytes: usize,
    dropped_displays: usize,
    result_parts: Vec<Part>,
    position: u64,
    /// The field that was written last, and whether it stopped within a line.
    last: Option<(Field, bool)>,
}

/// What a [`Capture`] comes to, with each text cut to its limit.
#[derive(Debug, Default)]
pub struct Captured {
    pub stdout: String,
    pub stderr: String,
    pub result: Option<String>,
    pub result_parts: Vec<Part>,
    pub evalue: String,
    pub traceback: String,
    pub outputs: Vec<Output>,
    pub full_output_path: Option<PathBuf>,
}

impl Capture {
    /// `limit` is in UTF-16 units, for each [`Field`].
    pub fn new(folder: &Arc<OutputFolder>, limit: usize) -> Self {
        let full_text = FullText::new(folder.clone(), limit.clamp(32 << 10, 1 << 20));
        Self {
            budgets: std::array::from_fn(|_| Budget::new(limit)),
            full_text,
            rich: Vec::new(),
            rich_bytes: 0,
            dropped_displays: 0,
            result_parts: Vec::new(),
            position: 0,
            last: None,
        }
    }

    /// Whether no text was written. Displays do not count.
    pub fn is_empty(&self) -> bool {
        self.last.is_none()
    }

    /// Whether the field's last line has no end yet.
    pub fn is_mid_line(&self, field: Field) -> bool {
        self.budgets[field as usize].is_mid_line()
    }

    /// In a stream, a line that is drawn again replaces itself. The full text keeps every drawing.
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

    /// One that is past the cell's allowance is only counted.
    pub fn display(&mut self, display: Display, is_result: bool) {
        if is_result {
            self.result_parts = display.parts;
            return;
        }
        let total = self.rich_bytes + display.bytes.max(MIN_DISPLAY_BYTES);
        if total > DISPLAY_BYTES {
            self.dropped_displays += 1;
            return;
        }
        self.rich_bytes = total;
        let outputs = [
            (!display.parts.is_empty()).then_some(Output::Display { parts: display.parts }),
            display.diff.map(|diff| Output::Diff { diff }),
            display.attachment.map(|attachment| Output::Attachment { attachment }),
            display.agent_message.map(|json| Output::AgentMessage { json }),
        ];
        self.rich.extend(outputs.into_iter().flatten().map(|output| (self.position + 1, output)));
        self.position += 2;
    }

    /// The line for stderr, if displays were left out.
    pub fn dropped_displays(&self) -> Option<String> {
        let count = self.dropped_displays;
        (count > 0).then(|| format!("{count} displays were dropped: a cell's displays are limited to 32 MiB together."))
    }

    /// Hands the streams on as background output.
    pub fn pass_to(self, background: &mut Self) {
        for output in self.finish(usize::MAX).outputs {
            if let Output::Stream { text, .. } = output {
                background.write(Field::Stdout, &text);
            }
        }
    }

    /// Cuts each text to `limit`. If any is cut, the file with all of them is kept.
    pub fn finish(mut self, limit: usize) -> Captured {
        let mut long_texts = Vec::new();
        let displays = self.rich.iter_mut().filter_map(|(_, output)| match output {
            Output::Display { parts } => parts.iter_mut().find(|part| part.is_plain() && part.content.len() > limit),
            _ => None,
        });
        for Part { content, .. } in displays {
            let mut budget = Budget::new(limit);
            budget.append(0, content);
            if budget.exceeds(limit) {
                ["\n", content].into_iter().for_each(|text| self.full_text.append(text));
                long_texts.push((content, budget));
            }
        }
        let is_cut = !long_texts.is_empty() || self.budgets.iter().any(|budget| budget.exceeds(limit));
        let (full_output_path, whereabouts) = if is_cut { self.full_text.keep() } else { Default::default() };
        let marker = |missing| format!("\n[... {missing} characters truncated; {whereabouts} ...]\n");
        for (content, budget) in long_texts {
            *content = budget.finish(limit, marker).into_iter().map(|(_, text)| text).collect();
        }
        let pieces = self.budgets.each_ref().map(|budget| budget.finish(limit, marker));
        let [stdout, stderr, result, evalue, traceback] =
            pieces.each_ref().map(|pieces| pieces.iter().map(|(_, text)| text.as_str()).collect::<String>());

        let mut placed: Vec<_> = (Stream::BOTH.into_iter().zip(pieces))
            .flat_map(|(name, pieces)| pieces.into_iter().map(move |(at, text)| (at, Output::Stream { name, text })))
            .chain(self.rich)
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
        Captured {
            stdout,
            stderr,
            result,
            result_parts: self.result_parts,
            evalue,
            traceback,
            outputs,
            full_output_path,
        }
    }
}
