//! Shares the room of a report among its texts.

use crate::output::{Cut, Ends, Excerpt, FullOutput, Size};

/// A section with less room than this would be mostly marker.
pub const MIN_SHARE: Size = Size { chars: 500, bytes: 500, newlines: 10 };
const SHORT_MARKER: &str = "[...]";

/// Returns the file that holds the whole of a text which is about to be cut.
pub trait FileOf: FnMut(&Excerpt) -> FullOutput {}
impl<F: FnMut(&Excerpt) -> FullOutput> FileOf for F {}

/// The size of a text with the line end that follows it.
pub fn cost(text: &str) -> Size {
    if text.is_empty() { Size::default() } else { Size::of(text) + Size::NEWLINE }
}

/// Joins the sections within `room`. The short ones stay whole, so that one flood cannot push out the rest.
pub fn all(sections: &[Excerpt], room: Size, file_of: &mut impl FileOf) -> String {
    let mut long: Vec<Size> = sections.iter().map(|section| cost(section.text())).collect();
    let mut left = room + Size::NEWLINE;
    while !long.is_empty() {
        let (share, count) = (left / long.len(), long.len());
        left = left - long.extract_if(.., |size| size.fits(share)).sum();
        if long.len() < count {
            continue;
        }
        // One section may exceed its share in bytes and another in lines, so they may still fit together.
        if long.iter().copied().sum::<Size>().fits(left) || !MIN_SHARE.fits(share) {
            break;
        }
        let fitted: Vec<_> = sections.iter().map(|section| one(section, share - Size::NEWLINE, file_of)).collect();
        return fitted.join("\n");
    }
    one(&Excerpt::join(sections), room, file_of)
}

/// Cuts one text to `room`. The marker says how much is missing and names the file, if there is room for that.
pub fn one(excerpt: &Excerpt, room: Size, file_of: &mut impl FileOf) -> String {
    let text = excerpt.text();
    if Size::of(text).fits(room) {
        return text.into();
    }
    let longest = Cut { at: 0, chars: excerpt.original_chars(0..text.len()), file: Some(file_of(excerpt)) };
    let marker = Size::of(&longest.to_string());
    if !(marker + marker + Size::NEWLINE + Size::NEWLINE).fits(room) {
        return tightly(text, room);
    }
    cut_middle(excerpt, room, marker, |chars| Cut { chars, ..longest }.to_string())
}

/// Cuts a text to `room` around a bare `[...]`.
pub fn tightly(text: &str, room: Size) -> String {
    if Size::of(text).fits(room) || !Size::of("[...]\n[...]\n[...]").fits(room) {
        return text[..room.fitting(text.chars())].into();
    }
    cut_middle(&text.to_owned().into(), room, Size::of(SHORT_MARKER), |_| SHORT_MARKER.into())
}

/// Keeps more of the end than of the start, since a cell's answer usually comes last.
fn cut_middle(excerpt: &Excerpt, room: Size, longest_marker: Size, marker: impl FnOnce(usize) -> String) -> String {
    let (head, missing, tail) =
        excerpt.ends(room - longest_marker - Size::NEWLINE - Size::NEWLINE, Ends::Lines { head: room / 3 });
    let head = head.strip_suffix('\n').unwrap_or(head);
    format!("{head}\n{}\n{tail}", marker(missing)).trim_matches('\n').into()
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn sections_never_pass_their_room_and_keep_their_end(
            sections in vec("([aé😀]{0,40}\n){0,40}z{1,9}", 1..6),
            (chars, bytes, newlines) in (0usize..4000, 0usize..9000, 0usize..150),
        ) {
            let (whole, room) = (sections.join("\n"), Size { chars, bytes, newlines });
            let file: FullOutput = serde_json::from_str(r#"{"path":"all.txt"}"#).unwrap();
            let sections: Vec<Excerpt> = sections.into_iter().map(Into::into).collect();
            let text = all(&sections, room, &mut |_: &Excerpt| file.clone());
            prop_assert!(Size::of(&text).fits(room));
            prop_assert_eq!(text == whole, Size::of(&whole).fits(room));
            prop_assert!(chars < 30 || bytes < 30 || newlines < 2 || text.ends_with('z'));
        }
    }
}
