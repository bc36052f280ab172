//! Collects one cell's output: its streams, displays, result and error, in order.
//!
//! Invariant: outputs keep the order in which the caller adds them, except that stdout and stderr take turns only at
//! the end of a line. Displays and results arrive on another channel than the streams. So the caller must write what
//! the pipes hold before it adds one, or text that was printed earlier would follow it.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Stream;
use super::budget::{Budget, Piece};
use super::cursor::Cursor;
use super::cut::{Cut, Ends, Excerpt};
use super::display::{Change, Data, Display, Part};
use super::full_text::{FullOutput, FullText, OutputFolder};
use super::interleave::Interleaver;
use super::text::units;

/// How much a cell's displays may hold together.
const DISPLAY_BYTES: usize = 32 << 20;
/// The least that a display counts for, so that empty ones are limited too.
const MIN_DISPLAY_BYTES: usize = 2 << 10;
/// How much of our own notices is written again after a cell clears its output.
const NOTICE_BYTES: usize = 16 << 10;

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

impl Field {
    fn stream(self) -> Option<Stream> {
        Stream::BOTH.into_iter().find(|&stream| self == stream.into())
    }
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
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Output {
    Stream {
        name: Stream,
        text: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        #[cfg_attr(test, ts(optional))]
        cut: Option<Cut>,
    },
    Display {
        parts: Vec<Part>,
    },
    Data {
        data: Data,
    },
}

/// An output that is not a stream's.
struct Rich {
    position: u64,
    output: Output,
    /// What it counts for against [`DISPLAY_BYTES`].
    bytes: usize,
    id: Option<String>,
}

/// Collects the output of one request, or the background output between requests.
pub struct Capture {
    /// Indexed by [`Field`].
    budgets: [Budget; 5],
    /// Indexed by [`Stream`].
    cursors: [Cursor; 2],
    interleaver: Interleaver,
    /// Whether stderr is kept as part of stdout.
    merges_streams: bool,
    full_text: FullText,
    /// Whether the kernel had already cut a display's text, so that the file of full output lacks a part.
    is_abridged: bool,
    rich: Vec<Rich>,
    rich_bytes: usize,
    dropped_displays: usize,
    /// Whether the next text or display first clears the output.
    clears_next: bool,
    notices: String,
    result_parts: Vec<Part>,
    position: u64,
    /// The field that was written last, and whether it stopped within a line.
    last: Option<(Field, bool)>,
}

/// The result of a [`Capture`], with each text cut to its limit.
#[derive(Debug, Default)]
pub struct Captured {
    pub stdout: String,
    pub stderr: String,
    pub result: Option<String>,
    pub result_parts: Vec<Part>,
    pub evalue: String,
    pub traceback: String,
    pub outputs: Vec<Output>,
    pub result_cut: Option<Cut>,
    pub traceback_cut: Option<Cut>,
    pub full_output_path: Option<PathBuf>,
}

impl Capture {
    /// `limit` is in UTF-16 units, for each [`Field`].
    pub fn new(folder: &Arc<OutputFolder>, limit: usize) -> Self {
        let full_text = FullText::new(folder.clone(), limit.clamp(32 << 10, 1 << 20));
        Self {
            budgets: std::array::from_fn(|_| Budget::new(limit)),
            cursors: Default::default(),
            interleaver: Interleaver::default(),
            merges_streams: false,
            full_text,
            is_abridged: false,
            rich: Vec::new(),
            rich_bytes: 0,
            dropped_displays: 0,
            clears_next: false,
            notices: String::new(),
            result_parts: Vec::new(),
            position: 0,
            last: None,
        }
    }

    /// Makes one text of both streams, as stdout.
    pub fn merging_streams(self) -> Self {
        Self { merges_streams: true, ..self }
    }

    /// Whether no text was written. Displays do not count.
    pub fn is_empty(&self) -> bool {
        self.last.is_none()
    }

    /// Whether the stream's last line has no end yet.
    pub fn is_mid_line(&self, field: Field) -> bool {
        match field.stream().map_or("", |stream| self.interleaver.waiting(stream)) {
            "" => self.budgets[field as usize].is_mid_line(),
            waiting => !waiting.ends_with('\n'),
        }
    }

    /// Appends text. In a stream, a line that is redrawn after a carriage return replaces itself; the file of full
    /// output keeps every version.
    pub fn write(&mut self, field: Field, text: &str) {
        let Some(stream) = field.stream() else {
            self.flush_streams();
            return self.keep(field, text);
        };
        if self.clears_next && !text.is_empty() {
            self.clear();
        }
        let mut interleaver = std::mem::take(&mut self.interleaver);
        interleaver.write(stream, text, &mut |stream, text| self.keep(stream.into(), text));
        self.interleaver = interleaver;
    }

    /// Appends a line of ours to stderr. It outlasts a clearing of the output, and does not set one off.
    pub fn write_notice(&mut self, text: &str) {
        let clears_next = std::mem::take(&mut self.clears_next);
        self.write(Field::Stderr, text);
        self.clears_next = clears_next;
        if self.notices.len() < NOTICE_BYTES {
            self.notices.push_str(text.trim_start_matches('\n'));
        }
    }

    /// Removes what a reader would see so far. Data for the host stays, and so does the file of full output.
    fn clear(&mut self) {
        self.flush_streams();
        self.budgets[..Stream::BOTH.len()].iter_mut().for_each(Budget::clear);
        self.rich.retain(|rich| matches!(rich.output, Output::Data { .. }));
        self.rich_bytes = self.rich.iter().map(|rich| rich.bytes).sum();
        (self.cursors, self.dropped_displays, self.clears_next) = Default::default();
        if !self.notices.is_empty() {
            self.budgets[Field::Stderr as usize].append(self.position, &self.notices);
            self.position += 1;
        }
    }

    /// Releases the text that the interleaver holds back. Call it before adding anything that came after that text.
    fn flush_streams(&mut self) {
        std::mem::take(&mut self.interleaver).flush(&mut |stream, text| self.keep(stream.into(), text));
    }

    fn keep(&mut self, field: Field, text: &str) {
        let mut line_end = None;
        if let Some((last, mid_line)) = self.last.replace((field, !text.ends_with('\n')))
            && last != field
        {
            self.position += 1;
            line_end = Some(if mid_line { "\n" } else { "" });
        }
        [line_end.unwrap_or(""), text].into_iter().for_each(|text| self.full_text.append(text));
        match field.stream() {
            Some(_) if self.merges_streams => {
                let (cursor, budget) = (&mut self.cursors[0], &mut self.budgets[0]);
                if let Some(line_end) = line_end {
                    // One stream's progress bars must not draw over the other's lines.
                    cursor.settle(budget, 0);
                    budget.append_as_terminal(0, line_end);
                    budget.fix_lines();
                }
                cursor.write(budget, 0, text);
            }
            Some(stream) => self.cursors[stream as usize].write(&mut self.budgets[field as usize], self.position, text),
            None => self.budgets[field as usize].append(self.position, text),
        }
    }

    /// Adds a display, or the MIME bundle of the cell's value. A display past [`DISPLAY_BYTES`] is dropped and counted.
    pub fn display(&mut self, display: Display, is_result: bool) {
        if is_result {
            self.result_parts = display.parts;
            return;
        }
        let (id, is_update) = match display.change {
            Change::Clear => return self.clear(),
            Change::ClearLater => return self.clears_next = true,
            Change::Add => (None, false),
            Change::AddAs(id) => (Some(id), false),
            Change::Update(id) => (Some(id), true),
        };
        let replaces = is_update && !display.parts.is_empty() && self.rich.iter().any(|rich| rich.id == id);
        if self.clears_next && !replaces && !display.parts.is_empty() {
            self.clear();
        }
        self.flush_streams();
        if let Some(Part { content, cut, .. }) = display.parts.iter().find(|part| part.is_plain()) {
            let was_mid_line = self.last.as_mut().is_some_and(|(_, mid_line)| std::mem::take(mid_line));
            [if was_mid_line { "\n" } else { "" }, content, "\n"]
                .into_iter()
                .for_each(|text| self.full_text.append(text));
            self.is_abridged |= cut.is_some();
        }
        let mut bytes = display.bytes.max(MIN_DISPLAY_BYTES) + id.as_ref().map_or(0, String::len);
        let replaced: Vec<_> = self.rich.iter_mut().take_while(|_| replaces).filter(|rich| rich.id == id).collect();
        let freed: usize = replaced.iter().map(|rich| rich.bytes).sum();
        let total = self.rich_bytes - freed + bytes * replaced.len().max(1);
        if total > DISPLAY_BYTES {
            self.dropped_displays += 1;
            return;
        }
        self.rich_bytes = total;
        for rich in replaced {
            (rich.output, rich.bytes) = (Output::Display { parts: display.parts.clone() }, bytes);
        }
        let shown = (!display.parts.is_empty() && !replaces).then_some((Output::Display { parts: display.parts }, id));
        let data = display.data.into_iter().map(|data| (Output::Data { data }, None));
        for (output, id) in shown.into_iter().chain(data) {
            self.rich.push(Rich { position: self.position + 1, output, bytes: std::mem::take(&mut bytes), id });
        }
        self.position += 2;
    }

    /// The line for stderr, if displays were left out.
    pub fn dropped_displays(&self) -> Option<String> {
        let count = self.dropped_displays;
        (count > 0).then(|| format!("{count} displays were dropped: a cell's displays are limited to 32 MiB together."))
    }

    /// Moves the streams' text to `background`, and drops the rest.
    pub fn pass_to(self, background: &mut Self) {
        for output in self.finish(usize::MAX).outputs {
            if let Output::Stream { name, text, .. } = output {
                background.write(name.into(), &text);
            }
        }
    }

    /// Cuts each text to `limit`. If any is cut, the file with all of them is kept.
    pub fn finish(mut self, limit: usize) -> Captured {
        self.flush_streams();
        for (cursor, budget) in self.cursors.iter_mut().zip(&mut self.budgets) {
            cursor.settle(budget, if self.merges_streams { 0 } else { self.position });
        }
        let displays = self.rich.iter_mut().filter_map(|rich| match &mut rich.output {
            Output::Display { parts } => parts.iter_mut().find(|part| part.is_plain() && units(&part.content) > limit),
            _ => None,
        });
        let long_displays: Vec<_> = displays.collect();
        let is_cut = !long_displays.is_empty() || self.budgets.iter().any(|budget| budget.exceeds(limit));
        let (full_output_path, file) = is_cut.then(|| self.full_text.keep()).unzip();
        let file = if self.is_abridged { file.map(FullOutput::abridged) } else { file };
        long_displays.into_iter().for_each(|part| shorten(part, limit, file.clone()));

        let [stdout, stderr, result, evalue, traceback] =
            self.budgets.each_ref().map(|budget| budget.finish(limit, file.as_ref()));
        let [result, evalue, traceback] =
            [result, evalue, traceback].map(|pieces| pieces.into_iter().reduce(Piece::followed_by).unwrap_or_default());
        let text_of = |pieces: &[Piece]| pieces.iter().map(|piece| piece.text.as_str()).collect();
        Captured {
            stdout: text_of(&stdout),
            stderr: text_of(&stderr),
            result: (!self.budgets[Field::Result as usize].is_empty()).then_some(result.text),
            result_cut: result.cut,
            result_parts: self.result_parts,
            evalue: evalue.text,
            traceback: traceback.text,
            traceback_cut: traceback.cut,
            outputs: in_order([stdout, stderr], self.rich),
            full_output_path: full_output_path.flatten(),
        }
    }
}

/// Cuts a display's text to `limit`.
fn shorten(part: &mut Part, limit: usize, file: Option<FullOutput>) {
    let whole = Excerpt::new(std::mem::take(&mut part.content), part.cut.take());
    // The marker's length depends on its count, so leave room for the highest count that it can have.
    let longest = Cut { at: 0, chars: whole.original_chars(0..whole.text().len()), file };
    let (head, chars, tail) = whole.ends(longest.room_without_marker(limit), Ends::Halves);
    let cut = Cut { at: units(head) + 1, chars, ..longest };
    part.content = [head, &cut.on_own_line(), tail].concat();
    part.cut = Some(cut);
}

/// Sorts all outputs by position, and merges neighbouring pieces of one stream.
fn in_order(streams: [Vec<Piece>; 2], rich: Vec<Rich>) -> Vec<Output> {
    let pieces = Stream::BOTH.into_iter().zip(streams).flat_map(|(name, pieces)| {
        pieces.into_iter().map(move |Piece { position, text, cut }| (position, Output::Stream { name, text, cut }))
    });
    let mut placed: Vec<_> = pieces.chain(rich.into_iter().map(|rich| (rich.position, rich.output))).collect();
    placed.sort_by_key(|&(position, _)| position);
    let mut outputs: Vec<Output> = Vec::new();
    for (_, output) in placed {
        match (outputs.last_mut(), output) {
            (Some(Output::Stream { name, text, cut }), Output::Stream { name: next, text: more, cut: later })
                if *name == next =>
            {
                *cut = cut.take().or_else(|| later.map(|cut| cut.after(text)));
                text.push_str(&more);
            }
            (_, output) => outputs.push(output),
        }
    }
    outputs
}
