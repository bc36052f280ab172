//! Puts a cell's result into words and images for a model.
//!
//! One budget covers the whole text. What a model must know to act (the status, the error, what became of its
//! variables) is served first, and the output shares what is left.

mod files;
mod fit;
mod images;
mod plain;
mod state;
mod traceback;

use std::sync::Arc;

use fit::cost;
use images::Gallery;
use serde::{Deserialize, Serialize};

use crate::output::{Cut, Excerpt, FullText, Image, OutputFolder, Size};
use crate::types::{CellError, CellStatus, Changes, FileChange, NoticeKind, Restart, UndoneFiles};

const NO_OUTPUT: &str = "(no output)";
const BACKGROUND: &str = "[background output (unattributed)]";

/// A cell's result, as far as a report needs it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Cell {
    status: CellStatus,
    items: Vec<Item>,
    error: Option<CellError>,
    notices: Vec<String>,
    notice_kinds: Vec<NoticeKind>,
    traceback_cut: Option<Cut>,
    never_ran: bool,
    timed_out: bool,
    still_running: bool,
    rolled_back: bool,
    inexact_reason: Option<String>,
    restart: Option<Restart>,
    changes: Option<Changes>,
    files: Vec<FileChange>,
    rolled_back_files: Option<UndoneFiles>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct Item {
    kind: Kind,
    text: String,
    cut: Option<Cut>,
    image: Option<Image>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(test, derive(ts_rs::TS))]
enum Kind {
    Stdout,
    Stderr,
    Value,
    Background,
}

/// How the caller wants it put.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Style {
    /// For the text.
    room: Size,
    /// For all images together, as base64.
    max_image_bytes: usize,
    /// Whether stderr, the error and figures are marked as opencode's tools do.
    sections: bool,
}

/// What a model is shown of a cell.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Report {
    text: String,
    images: Vec<Image>,
}

/// If output has to be cut and no file holds it yet, one is made in `folder`.
pub fn format(mut cell: Cell, style: &Style, folder: &Arc<OutputFolder>) -> Report {
    let candidates = cell.items.iter_mut().map(|item| item.image.take()).collect();
    let Gallery { images, captions, notice } = images::choose(candidates, style.max_image_bytes, style.sections);
    let (sections, whole) = output_of(&cell, &captions, style);
    let opening = cell.restart.as_ref().map(state::reset_block).unwrap_or_default();
    let closing =
        join(state::notices(&cell).chain(state::of_variables(&cell)).chain(files::of_files(&cell)).chain(notice));

    let mut own_file = None;
    let mut file_of = |excerpt: &Excerpt| {
        excerpt.file.clone().filter(|file| !file.is_gone()).unwrap_or_else(|| {
            let file = own_file.get_or_insert_with(|| FullText::of(folder.clone(), &whole).keep().1).clone();
            if excerpt.is_cut() { file.abridged() } else { file }
        })
    };
    let error = Excerpt::new(error_of(&cell, style), cell.traceback_cut.clone());
    // Even in a tiny budget, long lists of names must leave the error some room, and it them.
    let for_state = style.room + Size::NEWLINE - cost(error.text()).min(style.room / 2);
    let for_closing = for_state - cost(&opening).min(for_state / 2);
    let closing = fit::tightly(&closing, for_closing - Size::NEWLINE);
    let opening = fit::tightly(&opening, for_state - cost(&closing) - Size::NEWLINE);
    let room = style.room - cost(&opening) - cost(&closing);
    // An error that is too long anyway leaves the output enough to say where it is.
    let kept_back = if Size::of(error.text()).fits(room) {
        Size::default()
    } else {
        sections.iter().map(|section| cost(section.text())).sum::<Size>().min(fit::MIN_SHARE).min(room / 4)
    };
    let error = fit::one(&error, room - kept_back, &mut file_of);
    let output = fit::all(&sections, room - cost(&error), &mut file_of);

    let text = join([opening, output, error, closing]);
    let text = if text.is_empty() { NO_OUTPUT } else { &text };
    Report { text: fit::tightly(text, style.room), images }
}

/// The sections of the output as a model should see them, and all of the cell's text as it was.
fn output_of(cell: &Cell, captions: &[Option<String>], style: &Style) -> (Vec<Excerpt>, String) {
    // One file holds all that the cell put out, and another all of the background.
    let own_items = cell.items.iter().filter(|item| item.kind != Kind::Background);
    let own_file = own_items.filter_map(|item| item.cut.as_ref()?.file.clone()).next();
    let mut runs: Vec<(Kind, Excerpt)> = Vec::new();
    for (item, caption) in cell.items.iter().zip(captions) {
        let mut text = caption.as_ref().unwrap_or(&item.text).clone();
        if item.kind == Kind::Stderr {
            // These are told where nothing can cut them.
            cell.notices.iter().for_each(|notice| text = text.replacen(&format!("[{notice}]\n"), "", 1));
        }
        let mut excerpt = Excerpt::new(text, item.cut.clone());
        if item.kind != Kind::Background {
            excerpt.file = excerpt.file.or_else(|| own_file.clone());
        }
        match runs.last_mut() {
            Some((kind, run)) if *kind == item.kind && *kind != Kind::Value => run.push(&excerpt),
            _ if excerpt.text().is_empty() => {}
            _ => runs.push((item.kind, excerpt)),
        }
    }
    let mut is_in_stderr = false;
    let sections = runs.iter().filter_map(|(kind, run)| {
        let section = Some(run.rewritten(plain::readable)).filter(|section| !section.text().is_empty())?;
        let follows_stderr = std::mem::replace(&mut is_in_stderr, *kind == Kind::Stderr);
        Some(section.headed(match kind {
            Kind::Background => BACKGROUND,
            Kind::Stderr if style.sections => "[stderr]",
            Kind::Stdout if style.sections && follows_stderr => "[stdout]",
            _ => "",
        }))
    });
    let sections = sections.collect();
    let traceback = cell.error.iter().map(|error| error.traceback.clone());
    (sections, join(runs.iter().map(|(_, run)| run.text().into()).chain(traceback)))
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
