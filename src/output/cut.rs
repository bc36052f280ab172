//! Takes the middle out of a text. Every head-and-tail cut of the engine is chosen by [`middle`].
//!
//! A text may be cut twice: for a result, and again for a model. So each marker in a text comes with a [`Cut`], from
//! which the second cut takes the count and the file. No marker is parsed, so a cell that prints one changes nothing.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::full_text::FullOutput;
use super::size::Size;
use super::text::units;

/// How head and tail share their room.
#[derive(Clone, Copy)]
pub enum Ends {
    Halves,
    /// The head gets up to `head`, and the tail the rest. Each is cut at a line end if that loses less than half of it.
    Lines {
        head: Size,
    },
}

/// The range of bytes to remove so that the rest fits `room`. It includes the offset `gap`, where text is missing
/// already.
pub fn middle(text: &str, gap: Option<usize>, room: Size, ends: Ends) -> Range<usize> {
    let (head_room, at_lines) = match ends {
        Ends::Halves => (room / 2, false),
        Ends::Lines { head } => (head.min(room), true),
    };
    let head = &text[..head_room.fitting(text[..gap.unwrap_or(text.len())].chars())];
    let head = head.rfind('\n').filter(|&at| at_lines && at >= head.len() / 2).map_or(head, |at| &head[..=at]);
    let tail_room = room - if at_lines { Size::of(head) } else { head_room };
    let tail = &text[text.len() - tail_room.fitting(text[gap.unwrap_or(head.len())..].chars().rev())..];
    let tail = tail.find('\n').filter(|&at| at_lines && at < tail.len() / 2).map_or(tail, |at| &tail[at + 1..]);
    head.len()..text.len() - tail.len()
}

/// Describes the part that was removed from a text. `Display` gives the marker that replaces it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct Cut {
    /// Where the marker begins. Like `chars`, it is in UTF-16 units.
    pub at: usize,
    pub chars: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<FullOutput>,
}

impl Cut {
    /// The marker, with a line end before and after it.
    pub fn on_own_line(&self) -> String {
        format!("\n{self}\n")
    }

    /// This cut, with its offset moved for `text` being put in front.
    pub fn after(self, text: &str) -> Self {
        Self { at: units(text) + self.at, ..self }
    }

    /// The room for text when the marker and the text share `limit` characters. It is at least half of `limit`.
    pub(super) fn room_without_marker(&self, limit: usize) -> Size {
        Size::chars(limit.saturating_sub(units(&self.on_own_line())).max(limit / 2))
    }
}

impl fmt::Display for Cut {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.file {
            Some(file) => write!(out, "[... {} characters truncated; {file} ...]", self.chars),
            None => write!(out, "[... {} characters truncated ...]", self.chars),
        }
    }
}

/// A text, and what is known of the markers in it.
#[derive(Clone, Debug, Default)]
pub struct Excerpt {
    text: String,
    /// The bytes of each marker, in order, and how many characters it stands for.
    markers: Vec<(Range<usize>, usize)>,
    /// The file that holds the uncut text.
    pub file: Option<FullOutput>,
}

impl From<String> for Excerpt {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

impl Excerpt {
    /// `cut` describes the marker in `text`. If the text has been edited since, as a traceback is by folding, the
    /// marker is searched for.
    pub fn new(text: String, cut: Option<Cut>) -> Self {
        let Some(cut) = cut else { return text.into() };
        let (marker, at) = (cut.to_string(), Size::chars(cut.at).fitting(text.chars()));
        let at = text[at..].starts_with(&marker).then_some(at).or_else(|| text.find(&marker));
        let markers = at.map(|at| (at..at + marker.len(), cut.chars)).into_iter().collect();
        Self { text, markers, file: cut.file }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether a part of it is missing already.
    pub fn is_cut(&self) -> bool {
        !self.markers.is_empty()
    }

    /// The length that the bytes in `range` had before any cut, in UTF-16 units.
    pub fn original_chars(&self, range: Range<usize>) -> usize {
        let inside = self.markers.iter().filter(|(marker, _)| range.contains(&marker.start));
        inside.fold(units(&self.text[range.clone()]), |chars, (marker, missing)| {
            (chars - units(&self.text[marker.clone()])).saturating_add(*missing)
        })
    }

    /// Appends `other` as it is.
    pub fn push(&mut self, other: &Self) {
        if self.text.is_empty() {
            self.file.clone_from(&other.file);
        } else if !other.text.is_empty() && self.file != other.file {
            self.file = None;
        }
        let offset = self.text.len();
        let moved = other.markers.iter().map(|(bytes, chars)| (bytes.start + offset..bytes.end + offset, *chars));
        self.markers.extend(moved);
        self.text.push_str(&other.text);
    }

    /// Joins the parts, each starting on a new line.
    pub fn join<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        parts.into_iter().fold(Self::default(), |mut all, part| {
            all.end_line_before(&part.text);
            all.push(part);
            all
        })
    }

    fn end_line_before(&mut self, next: &str) {
        if !(next.is_empty() || self.text.is_empty() || self.text.ends_with('\n')) {
            self.text.push('\n');
        }
    }

    fn push_line(&mut self, text: &str) {
        self.end_line_before(text);
        self.text.push_str(text);
    }

    /// Puts the line `heading` above the text, unless it is empty.
    pub fn headed(self, heading: &str) -> Self {
        Self::join([&Self { text: heading.into(), markers: Vec::new(), file: self.file.clone() }, &self])
    }

    /// Rewrites the text between the markers.
    pub fn rewritten(&self, rewrite: impl Fn(&str) -> String) -> Self {
        let (mut new, mut from) = (Self { file: self.file.clone(), ..Self::default() }, 0);
        for (marker, chars) in &self.markers {
            new.push_line(&rewrite(&self.text[from..marker.start]));
            new.push_line(&self.text[marker.clone()]);
            new.markers.push((new.text.len() - marker.len()..new.text.len(), *chars));
            from = marker.end;
        }
        new.push_line(&rewrite(&self.text[from..]));
        new
    }

    /// The head and tail that fit `room`, and the number of characters between them. No marker is split.
    pub fn ends(&self, room: Size, ends: Ends) -> (&str, usize, &str) {
        let mut gone = middle(&self.text, None, room, ends);
        for (marker, _) in &self.markers {
            if marker.start < gone.end && gone.start < marker.end {
                gone = gone.start.min(marker.start)..gone.end.max(marker.end);
            }
        }
        (&self.text[..gone.start], self.original_chars(gone.clone()), &self.text[gone.end..])
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_ends_fit_every_measure(
            text in "[aé😀\"\\x01\n]{0,300}",
            (chars, bytes, newlines) in (0usize..300, 0usize..600, 0usize..40),
            ends in prop_oneof![Just(true), Just(false)],
        ) {
            let room = Size { chars, bytes, newlines };
            let gone = middle(&text, None, room, if ends { Ends::Halves } else { Ends::Lines { head: room / 3 } });
            let kept = [&text[..gone.start], &text[gone.end..]].concat();
            prop_assert!(kept.encode_utf16().count() <= chars && kept.matches('\n').count() <= newlines);
            prop_assert!(serde_json::to_string(&kept).unwrap().len() - 2 <= bytes);
        }

        #[test]
        fn a_second_cut_counts_the_first_and_not_its_lookalike(
            before in "[aé😀\n]{0,60}",
            after in "[aé😀\n]{0,60}",
            room in 0usize..200,
        ) {
            let mut cut = Cut { chars: 5000, ..Cut::default() };
            let (marker, before) = (cut.to_string(), format!("{before}{cut}\n"));
            cut.at = units(&before);
            let excerpt = Excerpt::new(format!("{before}{marker}{after}"), Some(cut));
            let (head, missing, tail) = excerpt.ends(Size::chars(room), Ends::Halves);
            let is_shown = head.len() > before.len() || tail.len() > after.len();
            let shown = units(head) + units(tail) + if is_shown { 5000 - marker.len() } else { 0 };
            prop_assert_eq!(shown + missing, units(&before) + 5000 + units(&after));
        }
    }
}
