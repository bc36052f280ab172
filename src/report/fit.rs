//! Cuts the middle out of texts, at line ends where it can.

use crate::output::{fitting, units};

/// A section with less room than this would be mostly marker.
const LEAST_SHARE: usize = 500;

/// Joins the sections within `room`. The short ones stay whole, so that one flood cannot push out the rest.
pub fn all(sections: &[String], room: usize, marker: &mut impl FnMut(usize) -> String) -> String {
    let mut lengths: Vec<usize> = sections.iter().map(|section| units(section) + 1).collect();
    lengths.sort_unstable();
    let mut left = room + 1;
    for (index, &length) in lengths.iter().enumerate() {
        let share = left / (lengths.len() - index);
        if length <= share {
            left -= length;
        } else if share >= LEAST_SHARE {
            return sections.iter().map(|section| one(section, share - 1, marker)).collect::<Vec<_>>().join("\n");
        } else {
            break;
        }
    }
    one(&sections.join("\n"), room, marker)
}

/// Keeps more of the end than of the start, since that is where answers are.
pub fn one(text: &str, room: usize, marker: &mut impl FnMut(usize) -> String) -> String {
    if units(text) <= room {
        return text.into();
    }
    let longest_marker = units(&marker(original_units(text)));
    let Some(room) = room.checked_sub(longest_marker + 2) else {
        return text[..fitting(text.chars(), room)].into();
    };
    let head = &text[..fitting(text.chars(), room / 3)];
    let head = head.rfind('\n').filter(|&at| at >= head.len() / 2).map_or(head, |at| &head[..at]);
    let tail = &text[text.len() - fitting(text.chars().rev(), room - units(head))..];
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
            let (whole, text) = (sections.join("\n"), all(&sections, room, &mut |missing| format!("<{missing}>")));
            prop_assert!(units(&text) <= room);
            prop_assert_eq!(text == whole, units(&whole) <= room);
            prop_assert!(room < 30 || text.ends_with('z'));
        }
    }
}
