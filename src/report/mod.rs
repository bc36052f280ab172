//! Puts a cell's result into words and images for a model.
//!
//! One budget covers the whole text. What a model must know to act (the status, the error, what became of its
//! variables) is served first, and the output shares what is left.

mod fit;
mod images;
mod plain;
mod state;
mod traceback;

use std::path::PathBuf;
use std::sync::Arc;

pub use images::Image;
use serde::{Deserialize, Serialize};
pub use state::Changes;

use crate::kernel::{CellError, CellStatus, Restart};
use crate::output::{FullText, OutputFolder, units};

const NO_OUTPUT: &str = "(no output)";
const BACKGROUND: &str = "[background output (unattributed)]";
/// What is kept back for the output from an error that is too long anyway: enough to say where it is.
const MIN_OUTPUT_CHARS: usize = 500;

/// The `cell` that `format` builds in `ts/report/format.ts`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Cell {
    status: CellStatus,
    items: Vec<Item>,
    error: Option<CellError>,
    notices: Vec<String>,
    full_output_path: Option<PathBuf>,
    never_ran: bool,
    timed_out: bool,
    still_running: bool,
    rolled_back: bool,
    restart: Option<Restart>,
    changes: Option<Changes>,
}

#[derive(Deserialize)]
struct Item {
    kind: Kind,
    text: String,
    image: Option<Image>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Stdout,
    Stderr,
    Value,
    Background,
}

/// How the caller wants it put.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Style {
    max_chars: usize,
    /// Whether stderr, the error and figures are marked as opencode's tools do.
    sections: bool,
}

/// What a model is shown of a cell.
#[derive(Serialize)]
pub struct Report {
    text: String,
    images: Vec<Image>,
}

/// If output has to be cut and no file holds it yet, one is made in `folder`.
pub fn format(mut cell: Cell, style: &Style, folder: &Arc<OutputFolder>) -> Report {
    let gallery = images::choose(cell.items.iter_mut().map(|item| item.image.take()).collect(), style.sections);
    let (sections, whole) = output_of(&cell, &gallery.captions, style);
    let opening = cell.restart.as_ref().map(state::reset_block).unwrap_or_default();
    let closing = join(state::notices(&cell).chain(state::of_variables(&cell)).chain(gallery.notice));

    let mut own_file = None;
    let mut marker = |text: &str, missing: usize| {
        // The engine's file is only sure to hold a text that the engine cut. It may be the background's, for instance.
        let engines = cell.full_output_path.as_ref().map(|path| path.display().to_string());
        let place = match engines.filter(|path| text.contains(path)) {
            Some(path) => format!("full output: {path}"),
            None => own_file.get_or_insert_with(|| FullText::of(folder.clone(), &whole).keep().1).clone(),
        };
        format!("[... {missing} characters truncated; {place} ...]")
    };
    let cost = |text: &str| units(text) + usize::from(!text.is_empty());
    let mut error = error_of(&cell, style);
    // Even in a tiny budget, long lists of names must leave the error some room, and it them.
    let for_state = (style.max_chars + 1).saturating_sub(cost(&error).min(style.max_chars / 2));
    let for_closing = for_state - cost(&opening).min(for_state / 2);
    let closing = fit::tightly(&closing, for_closing.saturating_sub(1));
    let opening = fit::tightly(&opening, for_state.saturating_sub(cost(&closing) + 1));
    let room = style.max_chars.saturating_sub(cost(&opening) + cost(&closing));
    if units(&error) > room {
        let kept_back = sections.iter().map(|section| cost(section)).sum::<usize>().min(MIN_OUTPUT_CHARS);
        error = fit::one(&error, room - kept_back.min(room / 4), &mut marker);
    }
    let output = fit::all(&sections, room.saturating_sub(cost(&error)), &mut marker);

    let text = join([opening, output, error, closing]);
    let text = if text.is_empty() { NO_OUTPUT } else { &text };
    Report { text: fit::tightly(text, style.max_chars), images: gallery.images }
}

/// The sections of the output as a model should see them, and all of the cell's text as it was.
fn output_of(cell: &Cell, captions: &[Option<String>], style: &Style) -> (Vec<String>, String) {
    let mut runs: Vec<(Kind, String)> = Vec::new();
    for (item, caption) in cell.items.iter().zip(captions) {
        let mut text = caption.as_ref().unwrap_or(&item.text).clone();
        if item.kind == Kind::Stderr {
            // These are told where nothing can cut them.
            cell.notices.iter().for_each(|notice| text = text.replacen(&format!("[{notice}]\n"), "", 1));
        }
        match runs.last_mut() {
            Some((kind, run)) if *kind == item.kind && *kind != Kind::Value => run.push_str(&text),
            _ if text.is_empty() => {}
            _ => runs.push((item.kind, text)),
        }
    }
    let mut is_in_stderr = false;
    let sections = runs.iter().filter_map(|(kind, text)| {
        let text = Some(plain::readable(text)).filter(|text| !text.is_empty())?;
        let follows_stderr = std::mem::replace(&mut is_in_stderr, *kind == Kind::Stderr);
        let heading = match kind {
            Kind::Background => BACKGROUND,
            Kind::Stderr if style.sections => "[stderr]",
            Kind::Stdout if style.sections && follows_stderr => "[stdout]",
            _ => "",
        };
        Some(join([heading.into(), text]))
    });
    let sections = sections.collect();
    let traceback = cell.error.iter().map(|error| error.traceback.clone());
    (sections, join(runs.into_iter().map(|(_, text)| text).chain(traceback)))
}

fn error_of(cell: &Cell, style: &Style) -> String {
    let folded = cell.error.as_ref().map(traceback::fold);
    let text = match (cell.status, folded) {
        (CellStatus::Aborted, folded) => {
            // Our own interrupt is no news, but where it landed is.
            let is_ours = cell.error.as_ref().is_some_and(|error| error.ename == "KeyboardInterrupt");
            let rest = folded.map(|folded| if is_ours { folded.frames } else { folded.to_string() });
            join([state::why_stopped(cell), rest.unwrap_or_default()])
        }
        (_, Some(folded)) => folded.to_string(),
        (_, None) => return String::new(),
    };
    join([if style.sections { "[ERROR]".into() } else { String::new() }, text])
}

/// Puts each text on lines of its own.
fn join(texts: impl IntoIterator<Item = String>) -> String {
    texts.into_iter().filter(|text| !text.is_empty()).fold(String::new(), |all, text| {
        if all.is_empty() || all.ends_with('\n') { all + &text } else { all + "\n" + &text }
    })
}
