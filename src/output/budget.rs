//! The head and tail of a text of any length. Lengths are in UTF-16 units, as JavaScript counts them.

use super::cut::{Cut, Ends, middle};
use super::full_text::FullOutput;
use super::text::units;

const MAX_BYTES_PER_UNIT: usize = 3;
/// The cursor does not move up if its line and the one above are longer than this. They are no progress bars.
const MAX_REDRAWN_BYTES: usize = 8 << 10;

/// A run of text, and its position among everything that the cell put out.
#[derive(Default)]
pub struct Piece {
    pub position: u64,
    pub text: String,
    pub cut: Option<Cut>,
}

impl Piece {
    /// Appends another piece of the same text.
    pub fn followed_by(mut self, next: Self) -> Self {
        self.cut = self.cut.or_else(|| next.cut.map(|cut| cut.after(&self.text)));
        self.text.push_str(&next.text);
        self
    }
}

/// Keeps the head and tail of a text as it is written. Its memory is a few times its limit, however long the text.
pub struct Budget {
    /// How many bytes are sure to be kept at each end.
    keep: usize,
    /// The head, directly followed by the tail.
    text: String,
    gap: Option<Gap>,
    /// The offset in `text` at which each [`Piece`] begins, and that piece's position.
    marks: Vec<(usize, u64)>,
    line: Line,
    /// How many lines [`Self::take_line`] may go up.
    loose_lines: usize,
}

/// What was dropped between head and tail.
#[derive(Clone, Copy)]
struct Gap {
    at: usize,
    units: usize,
}

/// The unfinished last line. A carriage return may yet erase it, as a progress bar does.
#[derive(Default)]
struct Line {
    start: usize,
    units_in_gap: usize,
    /// Whether the last character was a carriage return.
    returned: bool,
    /// Whether it has been erased at least once.
    redrawn: bool,
}

impl Budget {
    /// `limit` is the largest that [`Self::finish`] will be given.
    pub fn new(limit: usize) -> Self {
        let keep = limit.saturating_mul(MAX_BYTES_PER_UNIT);
        Self { keep, text: String::new(), gap: None, marks: Vec::new(), line: Line::default(), loose_lines: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// Whether its last line has no end yet.
    pub fn is_mid_line(&self) -> bool {
        self.line.start < self.text.len()
    }

    /// Appends text as a terminal would show it: a line that is drawn again replaces itself. CRLF is a line end.
    pub fn append_as_terminal(&mut self, position: u64, text: &str) {
        for (index, part) in text.split('\r').enumerate() {
            self.line.returned |= index > 0;
            if part.is_empty() {
                continue;
            }
            if std::mem::take(&mut self.line.returned) {
                if !part.starts_with('\n') {
                    self.erase_line();
                } else if !self.line.redrawn {
                    self.append(position, "\r");
                }
            }
            self.append(position, part);
        }
    }

    /// Appends text as it is.
    pub fn append(&mut self, position: u64, text: &str) {
        if self.marks.last().is_none_or(|&(_, last)| last != position) {
            self.marks.push((self.text.len(), position));
        }
        if let Some(newline) = memchr::memrchr(b'\n', text.as_bytes()) {
            self.line = Line { start: self.text.len() + newline + 1, ..Line::default() };
            self.loose_lines += memchr::memchr_iter(b'\n', text.as_bytes()).count();
        }
        self.text.push_str(text);
        if self.text.len() / 4 > self.keep + 2 {
            self.drop_middle();
        }
    }

    /// Removes the last line and the line end before it, unless either line is long, cut or fixed.
    pub fn take_line(&mut self) -> Option<String> {
        let end = self.line.start.checked_sub(1).filter(|_| self.loose_lines > 0)?;
        let from = self.text.len().saturating_sub(MAX_REDRAWN_BYTES).max(self.gap.map_or(0, |gap| gap.at));
        let above = memchr::memrchr(b'\n', self.text.as_bytes().get(from..end)?);
        let start = above.map(|at| from + at + 1).or((from == 0 && self.gap.is_none()).then_some(0))?;
        let line = self.text.split_off(self.line.start);
        self.text.truncate(end);
        self.marks.truncate(self.marks.partition_point(|&(start, _)| start < end));
        self.line = Line { start, redrawn: true, ..Line::default() };
        self.loose_lines -= 1;
        Some(line)
    }

    /// Keeps [`Self::take_line`] from going back into the lines that have ended.
    pub fn fix_lines(&mut self) {
        self.loose_lines = 0;
    }

    /// Forgets the text.
    pub fn clear(&mut self) {
        *self = Self { keep: self.keep, ..Self::new(0) };
    }

    fn erase_line(&mut self) {
        self.text.truncate(self.line.start);
        self.marks.truncate(self.marks.partition_point(|&(start, _)| start < self.line.start));
        let in_gap = std::mem::take(&mut self.line.units_in_gap);
        self.gap = self.gap.map(|gap| Gap { units: gap.units - in_gap, ..gap }).filter(|gap| gap.units > 0);
        self.line.redrawn = true;
    }

    fn drop_middle(&mut self) {
        let boundary = |near: usize| (near..).find(|&at| self.text.is_char_boundary(at)).unwrap_or(near);
        let gap = self.gap.unwrap_or_else(|| Gap { at: boundary(self.keep), units: 0 });
        let end = boundary(self.text.len() - self.keep - MAX_BYTES_PER_UNIT);
        let moved = |offset: usize| if offset <= gap.at { offset } else { gap.at + offset.saturating_sub(end) };

        self.gap = Some(Gap { units: gap.units + units(&self.text[gap.at..end]), ..gap });
        self.line.units_in_gap += units(&self.text[self.line.start.clamp(gap.at, end)..end]);
        self.line.start = moved(self.line.start);
        self.marks.iter_mut().for_each(|(start, _)| *start = moved(*start));
        self.marks.dedup_by(|later, earlier| (later.0 == earlier.0).then(|| *earlier = *later).is_some());
        self.text.drain(gap.at..end);
    }

    /// Whether [`Self::finish`] would cut anything.
    pub fn exceeds(&self, limit: usize) -> bool {
        self.gap.is_some() || (self.text.len() > limit && units(&self.text) > limit)
    }

    /// The text, cut to `limit` around a marker that names `file`. The marker counts, but takes at most half.
    pub fn finish(&self, limit: usize, file: Option<&FullOutput>) -> Vec<Piece> {
        if !self.exceeds(limit) {
            return self.pieces(0, self.text.len()).collect();
        }
        let total = units(&self.text) + self.gap.map_or(0, |gap| gap.units);
        let mut cut = Cut { at: 1, chars: total, file: file.cloned() };
        let gone = middle(&self.text, self.gap.map(|gap| gap.at), cut.room_without_marker(limit), Ends::Halves);
        cut.chars -= units(&self.text[..gone.start]) + units(&self.text[gone.end..]);

        let mut pieces: Vec<_> = self.pieces(0, gone.start).collect();
        let position = pieces.last().map_or(0, |piece| piece.position);
        pieces.push(Piece { position, text: cut.on_own_line(), cut: Some(cut) });
        pieces.extend(self.pieces(gone.end, self.text.len()));
        pieces
    }

    fn pieces(&self, from: usize, to: usize) -> impl Iterator<Item = Piece> {
        let ends = self.marks.iter().skip(1).map(|&(start, _)| start).chain([self.text.len()]);
        self.marks.iter().zip(ends).filter_map(move |(&(start, position), end)| {
            let range = start.max(from)..end.min(to);
            (!range.is_empty()).then(|| Piece { position, text: self.text[range].to_owned(), cut: None })
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn kept(writes: &[impl AsRef<str>], limit: usize) -> (Budget, String, Option<Cut>) {
        let mut budget = Budget::new(limit);
        (0..).zip(writes).for_each(|(position, text)| budget.append_as_terminal(position, text.as_ref()));
        let Piece { text, cut, .. } = budget.finish(limit, None).into_iter().fold(Piece::default(), Piece::followed_by);
        (budget, text, cut)
    }

    /// What an unbounded screen would show.
    fn shown(text: &str) -> String {
        let show = |line: &str| {
            let (body, end) = line.strip_suffix('\n').map_or((line, ""), |body| (body, "\n"));
            let drawn = body.trim_end_matches('\r');
            let crlf = !end.is_empty() && drawn.len() < body.len() && !drawn.contains('\r');
            format!("{}{}{end}", drawn.rsplit('\r').next().unwrap(), if crlf { "\r" } else { "" })
        };
        text.split_inclusive('\n').map(show).collect()
    }

    fn writes(alphabet: &'static [char]) -> impl Strategy<Value = Vec<String>> {
        let run = (proptest::sample::select(alphabet), prop_oneof![9 => 1usize..3, 1 => 1usize..400]);
        vec(
            vec(run.prop_map(|(character, count)| character.to_string().repeat(count)), 0..8)
                .prop_map(|runs| runs.concat()),
            0..24,
        )
    }

    #[test]
    fn a_progress_bar_leaves_its_last_drawing() {
        assert_eq!(kept(&["done\n", "\r1/3", "\r2/3", "\r3/3\n"], 100).1, "done\n3/3\n");
        assert_eq!(kept(&["1/2\r", "2/2\r", "\n"], 100).1, "2/2\n");
        assert_eq!(kept(&["a,b\r", "\nc,d\r\n"], 100).1, "a,b\r\nc,d\r\n");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn head_marker_and_tail_account_for_the_whole_text(
            writes in writes(&['a', 'é', '€', '😀', '\n', '\r']),
            limit in 80usize..200,
        ) {
            let (whole, (budget, text, cut)) = (shown(&writes.concat()), kept(&writes, limit));
            prop_assert!(units(&text) <= limit);
            prop_assert!(budget.text.len() <= 4 * (budget.keep + 3) && budget.marks.len() <= budget.text.len() + 1);
            match cut {
                None => prop_assert_eq!(text, whole),
                Some(cut) => {
                    let (head, tail) = text.split_once(&cut.on_own_line()).unwrap();
                    prop_assert!(whole.starts_with(head) && whole.ends_with(tail));
                    prop_assert_eq!((cut.at, units(head) + cut.chars + units(tail)), (units(head) + 1, units(&whole)));
                }
            }
        }

        #[test]
        fn the_limit_is_used_in_full(writes in writes(&['a', '€', '😀', '\n']), limit in 80usize..200) {
            let (whole, text) = (writes.concat(), kept(&writes, limit).1);
            if units(&whole) <= limit {
                prop_assert_eq!(text, whole);
            } else {
                prop_assert!(units(&text) + 5 >= limit);
            }
        }
    }
}
