//! Follows the terminal codes that move the cursor up, with which nested progress bars redraw themselves.
//!
//! A [`Budget`] can only change its last line. So moving up takes that line out of it, and the next line end puts it
//! back, to be drawn over.

use super::budget::Budget;

/// How far up the cursor can go. A code that would go further does nothing.
const MAX_LINES: usize = 100;
const ESCAPE: char = '\x1b';

#[derive(Default)]
pub struct Cursor {
    /// The lines under the cursor, the nearest last.
    below: Vec<String>,
    /// The start of a code whose end has not been written yet.
    unfinished: String,
}

enum Code {
    Up { lines: usize, to_start: bool, bytes: usize },
    Unfinished,
    Other,
}

/// Reads the code at the start of `text`, which begins with [`ESCAPE`].
fn read_code(text: &str) -> Code {
    let Some(rest) = text[1..].strip_prefix('[') else {
        return if text.len() == 1 { Code::Unfinished } else { Code::Other };
    };
    let digits = rest.bytes().take(3).take_while(u8::is_ascii_digit).count();
    match rest.as_bytes().get(digits) {
        Some(&letter @ (b'A' | b'F')) => {
            Code::Up { lines: rest[..digits].parse().unwrap_or(1).max(1), to_start: letter == b'F', bytes: digits + 3 }
        }
        Some(_) => Code::Other,
        None => Code::Unfinished,
    }
}

impl Cursor {
    /// Appends `text` to `budget` as a terminal would show it.
    pub fn write(&mut self, budget: &mut Budget, position: u64, text: &str) {
        let joined;
        let text = if self.unfinished.is_empty() {
            text
        } else {
            joined = std::mem::take(&mut self.unfinished) + text;
            &joined
        };
        let mut from = 0;
        for (at, _) in text.match_indices(ESCAPE) {
            match read_code(&text[at..]) {
                Code::Other => {}
                Code::Unfinished => {
                    self.unfinished = text[at..].into();
                    return self.draw(budget, position, &text[from..at]);
                }
                Code::Up { lines, to_start, bytes } => {
                    self.draw(budget, position, &text[from..at]);
                    self.go_up(budget, position, lines, to_start);
                    from = at + bytes;
                }
            }
        }
        self.draw(budget, position, &text[from..]);
    }

    fn go_up(&mut self, budget: &mut Budget, position: u64, lines: usize, to_start: bool) {
        let is_at_start = to_start || !budget.is_mid_line();
        let room = MAX_LINES - self.below.len();
        self.below.extend((0..lines.min(room)).map_while(|_| budget.take_line()));
        if is_at_start {
            budget.append_as_terminal(position, "\r");
        }
    }

    fn draw(&mut self, budget: &mut Budget, position: u64, mut text: &str) {
        while !self.below.is_empty()
            && let Some(newline) = text.find('\n')
        {
            budget.append_as_terminal(position, &text[..=newline]);
            if let Some(line) = self.below.pop().filter(|line| !line.trim().is_empty()) {
                budget.append_as_terminal(position, &format!("\r{line}\r"));
            }
            text = &text[newline + 1..];
        }
        budget.append_as_terminal(position, text);
    }

    /// Gives `budget` all that is held here, and keeps the cursor from going back up into what it has.
    pub fn settle(&mut self, budget: &mut Budget, position: u64) {
        let Self { below, unfinished } = std::mem::take(self);
        budget.append_as_terminal(position, &unfinished);
        for line in below.iter().rev().filter(|line| !line.trim().is_empty()) {
            budget.append_as_terminal(position, &format!("\n{line}"));
        }
        budget.fix_lines();
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn shown(writes: impl IntoIterator<Item = impl AsRef<str>>, limit: usize) -> String {
        let (mut cursor, mut budget) = (Cursor::default(), Budget::new(limit));
        (0..).zip(writes).for_each(|(position, text)| cursor.write(&mut budget, position, text.as_ref()));
        cursor.settle(&mut budget, u64::MAX);
        budget.finish(limit, None).into_iter().map(|piece| piece.text).collect()
    }

    #[test]
    fn lines_are_redrawn_however_the_text_is_divided() {
        for (text, expected) in [
            ("\ra 0\n\rb 0\x1b[A\n\rb 1\x1b[A\ra 1", "a 1\nb 1"),
            ("\ra 0\n\rb 0\x1b[A\n\r   \x1b[A\ra 1\ndone\n", "a 1\ndone\n"),
            ("top\na 0\nb 0\n\x1b[2Aa 1\nb 1\n", "top\na 1\nb 1\n"),
            ("a 0\nb 0\x1b[Fa 1\n\n", "a 1\nb 0\n"),
            ("\x1b[31mred\x1b[0m\x1b[", "\x1b[31mred\x1b[0m\x1b["),
        ] {
            assert_eq!(shown([text], 100), expected);
            assert_eq!(shown(text.chars().map(String::from), 100), expected);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_limit_holds(writes in vec("(é{1,90}|a|\n|\r|\x1b\\[[0-9]?[AF]){0,30}", 0..30)) {
            prop_assert!(shown(writes, 100).encode_utf16().count() <= 100);
        }
    }
}
