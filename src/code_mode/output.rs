//! What a script puts out, and the result that is made of it.

use std::path::{Path, PathBuf};
use std::{fs, io};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::record::{Block, CallStatus, Details, Failure, ListedCall, Millis, RunResult};
use crate::output::{fitting, units};
use crate::sys;

/// Of all that one script puts out, in UTF-16 units.
pub const MAX_CHARS: usize = 16 << 20;
/// Texts, images and writes to the console together.
pub const MAX_ITEMS: usize = 100_000;
/// The message for either limit.
pub const TOO_MUCH: &str = "The script's output is past the limit of 16 Mi characters or 100,000 items";
/// The budget of a script that names none.
pub const USUAL_TOKENS: usize = 10_000;
const CHARS_A_TOKEN: usize = 4;
/// Whatever the budget, with room to spare for our own lines and the failure.
const MAX_SHOWN_BYTES: usize = 980 << 10;
const MAX_SHOWN_LINES: usize = 90_000;
/// A failure has a budget of its own, so that no output can push it out.
const MAX_FAILURE_CHARS: usize = 8000;
const MAX_STACK_LINES: usize = 30;
const MAX_CALLS_NAMED: usize = 100;

/// Its methods fail once the script is past a limit.
#[derive(Default)]
pub struct Output {
    texts: Vec<String>,
    console: String,
    /// Each with its MIME type.
    images: Vec<(String, Vec<u8>)>,
    chars: usize,
    items: usize,
}

/// A result, but for its files.
pub struct Draft {
    body: String,
    /// What fits the budget, if not all of the body does.
    shortened: Option<String>,
    images: Vec<(String, Vec<u8>)>,
    calls: Vec<ListedCall>,
    is_error: bool,
}

impl Output {
    fn admit(&mut self, text: &str, items: usize) -> Result<(), Failure> {
        self.chars += units(text);
        self.items += items;
        if self.chars > MAX_CHARS || self.items > MAX_ITEMS {
            Err(Failure::new("RangeError", TOO_MUCH))
        } else {
            Ok(())
        }
    }

    /// Adds an item of its own.
    pub fn text(&mut self, text: &str) -> Result<(), Failure> {
        self.admit(text, 1).map(|()| self.texts.push(text.into()))
    }

    /// Adds what so many calls have printed.
    pub fn console(&mut self, text: &str, items: usize) -> Result<(), Failure> {
        self.admit(text, items).map(|()| self.console.push_str(text))
    }

    /// Refuses a type that models do not take, and broken base64.
    pub fn image(&mut self, mime_type: String, base64: &str) -> Result<(), Failure> {
        self.admit(base64, 1)?;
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

        let (body, budget) = (lines([output.as_str(), &failure_text]), tokens.saturating_mul(CHARS_A_TOKEN));
        let cuts = [(&output, budget), (&failure_text, MAX_FAILURE_CHARS)]
            .map(|(text, chars)| (text.as_str(), without_middle(text, chars)));
        let shortened = (!fits(&body, budget) && cuts.iter().any(|(_, cut)| cut.is_some()))
            .then(|| lines(cuts.iter().map(|(text, cut)| cut.as_deref().unwrap_or(text))));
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
            let whereabouts = match save(folder, "output.txt", self.body.as_bytes()) {
                Ok(path) => format!("{} (read it in parts)", full_output_path.insert(path).display()),
                Err(error) => format!("it could not be saved in {}: {error}", folder.display()),
            };
            let tokens = units(&self.body).div_ceil(CHARS_A_TOKEN);
            let warning = format!("Warning: truncated output (about {tokens} tokens in all)");
            content.push(text(format!("{warning}\n{shortened}\n[Full output: {whereabouts}]")));
        } else if !self.body.is_empty() {
            content.push(text(self.body));
        }
        for (number, (mime_type, bytes)) in (1..).zip(self.images) {
            let about = format!("({mime_type}, {} bytes)", bytes.len());
            content.push(text(
                match save(folder, &format!("image-{number}.{}", &mime_type["image/".len()..]), &bytes) {
                    Ok(path) => format!("[Image saved to {} {about}]", path.display()),
                    Err(error) => format!("[Image {about} could not be saved in {}: {error}]", folder.display()),
                },
            ));
            content.push(Block::Image { data: STANDARD.encode(bytes), mime_type });
        }
        RunResult { content, is_error: self.is_error, details: Details { calls: self.calls, full_output_path } }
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
    // The last ones, since they tell how far the script got.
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

/// Starts a line with each part. No newline trails.
fn lines<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    let mut text = String::new();
    for part in parts.into_iter().filter(|part| !part.is_empty()) {
        text.extend([part, if part.ends_with('\n') { "" } else { "\n" }]);
    }
    text.truncate(text.trim_end_matches('\n').len());
    text
}

fn fits(text: &str, chars: usize) -> bool {
    text.len() <= MAX_SHOWN_BYTES && units(text) <= chars && text.matches('\n').count() <= MAX_SHOWN_LINES
}

/// Nothing if all of `text` fits.
fn without_middle(text: &str, chars: usize) -> Option<String> {
    if fits(text, chars) {
        return None;
    }
    let half = |characters: &mut dyn Iterator<Item = char>| {
        let (mut bytes, mut newlines) = (0, 0);
        let is_within = |character: &char| {
            (bytes, newlines) = (bytes + character.len_utf8(), newlines + usize::from(*character == '\n'));
            bytes <= MAX_SHOWN_BYTES / 2 && newlines < MAX_SHOWN_LINES / 2
        };
        fitting(characters.take_while(is_within), chars / 2)
    };
    let (head, rest) = text.split_at(half(&mut text.chars()));
    let (middle, tail) = rest.split_at(rest.len() - half(&mut rest.chars().rev()));
    Some(lines([head, &format!("[... {} characters truncated ...]", units(middle)), tail]))
}
