//! Collects a script's output, and turns it into the run's result.

use std::path::{Path, PathBuf};
use std::{fs, io};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::record::{Block, CallStatus, Details, Failure, ListedCall, Millis, RunResult};
use crate::output::{Cut, Ends, Excerpt, Image, Size, fit_images, units};
use crate::sys;

/// The limit on a script's whole output, in UTF-16 units.
pub const MAX_CHARS: usize = 16 << 20;
/// The limit on the number of texts, images and console writes together.
pub const MAX_ITEMS: usize = 100_000;
/// The message for either limit.
pub const OUTPUT_LIMIT_MESSAGE: &str = "The script's output is past the limit of 16 Mi characters or 100,000 items";
/// The output budget of a script without `max_output_tokens`.
pub const DEFAULT_TOKENS: usize = 10_000;
const CHARS_A_TOKEN: usize = 4;
/// Some clients refuse a result over 1 MB. The rest is for our own lines.
const MAX_RESULT_BYTES: usize = 980_000;
/// The most output that is shown, whatever the budget. With a failure's text it fits [`MAX_RESULT_BYTES`], or half of
/// that beside images.
const MAX_SHOWN: Size = Size { chars: usize::MAX, bytes: 920_000, newlines: 90_000 };
const MAX_SHOWN_BESIDE_IMAGES: Size = Size { bytes: 440_000, ..MAX_SHOWN };
/// Only the last images are shown. Earlier ones are only saved to files.
const MAX_IMAGES: usize = 20;
/// A failure has a budget of its own, so that no output can push it out.
const MAX_FAILURE_CHARS: usize = 8000;
const MAX_STACK_LINES: usize = 30;
const MAX_CALLS_NAMED: usize = 100;

/// A script's output so far. Its methods fail once the script has passed a limit.
#[derive(Default)]
pub struct Output {
    texts: Vec<String>,
    console: String,
    /// Each with its MIME type.
    images: Vec<(String, Vec<u8>)>,
    chars: usize,
    items: usize,
}

/// A result whose files have not been written yet.
pub struct Draft {
    body: String,
    /// What fits the budget, if not all of the body does.
    shortened: Option<String>,
    images: Vec<(String, Vec<u8>)>,
    calls: Vec<ListedCall>,
    is_error: bool,
}

impl Output {
    fn count(&mut self, text: &str, items: usize) -> Result<(), Failure> {
        self.chars += units(text);
        self.items += items;
        if self.chars > MAX_CHARS || self.items > MAX_ITEMS {
            Err(Failure::new("RangeError", OUTPUT_LIMIT_MESSAGE))
        } else {
            Ok(())
        }
    }

    /// Adds the text of one `text()` call.
    pub fn text(&mut self, text: &str) -> Result<(), Failure> {
        self.count(text, 1).map(|()| self.texts.push(text.into()))
    }

    /// Adds the text of `items` console calls.
    pub fn console(&mut self, text: &str, items: usize) -> Result<(), Failure> {
        self.count(text, items).map(|()| self.console.push_str(text))
    }

    /// Refuses a type that models do not take, and broken base64.
    pub fn image(&mut self, mime_type: String, base64: &str) -> Result<(), Failure> {
        self.count(base64, 1)?;
        let refuse = |cause: String| Failure::new("TypeError", format!("image() was given {cause}"));
        if !["image/png", "image/jpeg", "image/gif", "image/webp"].contains(&mime_type.as_str()) {
            return Err(refuse(format!("the type {mime_type}")));
        }
        let bytes = STANDARD.decode(base64).map_err(|error| refuse(format!("broken base64: {error}")))?;
        self.images.push((mime_type, bytes));
        Ok(())
    }

    /// Cuts the output to a budget of `tokens`.
    pub fn draft(self, failure: Option<&Failure>, calls: Vec<ListedCall>, tokens: usize) -> Draft {
        let count = self.texts.len();
        let head = |(number, text)| if count > 1 { format!("==> text {number}/{count} <==\n{text}") } else { text };
        let console =
            (!self.console.is_empty()).then(|| lines(["<console_output>", &self.console, "</console_output>"]));
        let items: Vec<String> = (1..).zip(self.texts).map(head).chain(console).collect();
        let output = lines(items.iter().map(String::as_str));
        let failure_text = failure.map(|failure| describe(failure, &calls)).unwrap_or_default();

        let body = lines([output.as_str(), &failure_text]);
        let most = if self.images.is_empty() { MAX_SHOWN } else { MAX_SHOWN_BESIDE_IMAGES };
        let room = most.min(Size::chars(tokens.saturating_mul(CHARS_A_TOKEN)));
        let shortened = (!Size::of(&body).fits(room))
            .then(|| lines([shorten(output, room).as_str(), &shorten(failure_text, Size::chars(MAX_FAILURE_CHARS))]))
            .filter(|shortened| *shortened != body);
        Draft { body, shortened, images: self.images, calls, is_error: failure.is_some() }
    }
}

impl Draft {
    /// Whether finishing it needs a folder.
    pub fn has_files(&self) -> bool {
        self.shortened.is_some() || !self.images.is_empty()
    }

    /// Writes its files, if it has any, into `folder`.
    pub fn finish(self, folder: &Path, elapsed: Millis) -> RunResult {
        let text = |text| Block::Text { text };
        let status = if self.is_error { "failed" } else { "completed" };
        let mut content =
            vec![text(format!("Script {status}\nWall time {:.1} seconds\nOutput:\n", elapsed as f64 / 1e3))];
        let mut full_output_path = None;
        if let Some(shortened) = self.shortened {
            let location = match save(folder, "output.txt", self.body.as_bytes()) {
                Ok(path) => format!("{} (read it in parts)", full_output_path.insert(path).display()),
                Err(error) => format!("it could not be saved in {}: {error}", folder.display()),
            };
            let tokens = units(&self.body).div_ceil(CHARS_A_TOKEN);
            let warning = format!("Warning: truncated output (about {tokens} tokens in all)");
            content.push(text(format!("{warning}\n{shortened}\n[Full output: {location}]")));
        } else if !self.body.is_empty() {
            content.push(text(self.body));
        }
        add_images(&mut content, self.images, folder);
        RunResult { content, is_error: self.is_error, details: Details { calls: self.calls, full_output_path } }
    }
}

/// Saves every image unchanged, and appends the last ones to `content`, shrunk to the room that is left.
fn add_images(content: &mut Vec<Block>, images: Vec<(String, Vec<u8>)>, folder: &Path) {
    let left_out = images.len().saturating_sub(MAX_IMAGES);
    if left_out > 0 {
        let (total, folder) = (images.len(), folder.display());
        let text = format!("[Only the last {MAX_IMAGES} of {total} images are shown. The rest are in {folder}]");
        content.push(Block::Text { text });
    }
    let (mut captions, mut shown) = (Vec::new(), Vec::new());
    for (number, (mime_type, bytes)) in (1..).zip(images) {
        let saved = save(folder, &format!("image-{number}.{}", &mime_type["image/".len()..]), &bytes);
        if number > left_out {
            let about = format!("({mime_type}, {} bytes)", bytes.len());
            captions.push(match saved {
                Ok(path) => format!("[Image saved to {} {about}]", path.display()),
                Err(error) => format!("[Image {about} could not be saved in {}: {error}]", folder.display()),
            });
            shown.push(Image { data: STANDARD.encode(bytes), mime_type });
        }
    }
    if shown.is_empty() {
        return;
    }
    let used = serde_json::to_vec(&(&content, &captions)).expect("texts are plain data").len();
    for (text, image) in captions.into_iter().zip(fit_images(&shown, MAX_RESULT_BYTES.saturating_sub(used))) {
        content.push(Block::Text { text });
        content.push(match image {
            Ok(Image { data, mime_type }) => Block::Image { data, mime_type },
            Err(cause) => Block::Text { text: format!("[image not shown: {cause}]") },
        });
    }
}

fn save(folder: &Path, name: &str, content: &[u8]) -> io::Result<PathBuf> {
    let path = folder.join(name);
    sys::create_private_folder(folder).and_then(|()| fs::write(&path, content)).map(|()| path)
}

fn describe(failure: &Failure, calls: &[ListedCall]) -> String {
    let name_call = |call: &ListedCall| match call.status {
        CallStatus::Ok => format!("{} (ok)", call.name),
        CallStatus::Error => format!("{} (error)", call.name),
        CallStatus::Cancelled => format!("{} (cancelled)", call.name),
    };
    // Name the last calls, since they show how far the script got.
    let earlier = calls.len().saturating_sub(MAX_CALLS_NAMED);
    let named: Vec<_> = (earlier > 0)
        .then(|| format!("{earlier} earlier ones"))
        .into_iter()
        .chain(calls[earlier..].iter().map(name_call))
        .collect();
    let made = format!("Tool calls made before the failure (they are not undone): {}", named.join(", "));
    let heading = format!("{}{}{}", failure.name, if failure.message.is_empty() { "" } else { ": " }, failure.message);
    let mut stack: Vec<_> = failure.stack.lines().collect();
    if stack.len() > MAX_STACK_LINES {
        stack.splice(MAX_STACK_LINES / 2..stack.len() - MAX_STACK_LINES / 2, ["  ..."]);
    }
    lines([heading.as_str()].into_iter().chain(stack).chain((!calls.is_empty()).then_some(made.as_str())))
}

/// Joins the parts that are not empty, each on a new line, without a final newline.
fn lines<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    let mut text = String::new();
    for part in parts.into_iter().filter(|part| !part.is_empty()) {
        text.extend([part, if part.ends_with('\n') { "" } else { "\n" }]);
    }
    text.truncate(text.trim_end_matches('\n').len());
    text
}

/// Cuts the middle out of a text that does not fit `room`. The marker does not count against `room`.
fn shorten(text: String, room: Size) -> String {
    if Size::of(&text).fits(room) {
        return text;
    }
    let whole = Excerpt::from(text);
    let (head, chars, tail) = whole.ends(room, Ends::Halves);
    lines([head, &Cut { chars, ..Cut::default() }.to_string(), tail])
}
