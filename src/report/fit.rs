//! Cuts the middle out of texts, at line ends where it can.

use crate::output::{fitting, units};

/// A section with less room than this would be mostly marker.
const MIN_SHARE: usize = 500;
const SHORT_MARKER: &str = "[...]";

/// Gives the line that stands for so many characters of this text.
pub trait Marker: FnMut(&str, usize) -> String {}
impl<F: FnMut(&str, usize) -> String> Marker for F {}

/// Joins the sections within `room`. The short ones stay whole, so that one flood cannot push out the rest.
pub fn all(sections: &[String], room: usize, marker: &mut impl Marker) -> String {
    let mut lengths: Vec<usize> = sections.iter().map(|section| units(section) + 1).collect();
    lengths.sort_unstable();
    let mut left = room + 1;
    for (index, &length) in lengths.iter().enumerate() {
        let share = left / (lengths.len() - index);
        if length <= share {
            left -= length;
        } else if share >= MIN_SHARE {
            return sections.iter().map(|section| one(section, share - 1, marker)).collect::<Vec<_>>().join("\n");
        } else {
            break;
        }
    }
    one(&sections.join("\n"), room, marker)
}

/// Keeps more of the end than of the start, since that is where answers are.
pub fn one(text: &str, room: usize, marker: &mut impl Marker) -> String {
    if units(text) <= room {
        return text.into();
    }
    let longest_marker = units(&marker(text, original_units(text)));
    if longest_marker * 2 > room {
        return tightly(text, room);
    }
    cut(text, room, longest_marker, |missing| marker(text, missing))
}

/// Spends no room on saying where the rest is.
pub fn tightly(text: &str, room: usize) -> String {
    if units(text) <= room || room < SHORT_MARKER.len() * 3 {
        return text[..fitting(text.chars(), room)].into();
    }
    cut(text, room, SHORT_MARKER.len(), |_| SHORT_MARKER.into())
}

fn cut(text: &str, room: usize, longest_marker: usize, marker: impl FnOnce(usize) -> String) -> String {
    let head = &text[..fitting(text.chars(), room / 3)];
    let head = head.rfind('\n').filter(|&at| at >= head.len() / 2).map_or(head, |at| &head[..at]);
    let left = room.saturating_sub(units(head) + longest_marker + 2);
    let tail = &text[text.len() - fitting(text.chars().rev(), left)..];
    let tail = tail.find('\n').filter(|&at| at < tail.len() / 2).map_or(tail, |at| &tail[at + 1..]);
    let missing = original_units(&text[head.len()..text.len() - tail.len()]);
    format!("{head}\n{}\n{tail}", marker(missing)).trim_matches('\n').into()
}

/// Counts what the engine's own markers in `text` stand for, too.
fn original_units(text: &str) -> usize {
    let cut_earlier = |line: &str| line.strip_prefix("[... ")?.split_once(" characters truncated; ")?.0.parse().ok();
    text.lines().filter_map(cut_earlier).fold(units(text), usize::saturating_add)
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
            room in 0usize..4000,
        ) {
            let (whole, text) = (sections.join("\n"), all(&sections, room, &mut |_: &str, missing: usize| format!("<{missing}>")));
            prop_assert!(units(&text) <= room);
            prop_assert_eq!(text == whole, units(&whole) <= room);
            prop_assert!(room < 30 || text.ends_with('z'));
        }
    }
}
