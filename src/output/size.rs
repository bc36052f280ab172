//! Measures a text in characters, bytes and lines, since different harnesses limit each of these.

use std::iter::Sum;
use std::ops::{Add, Div, Sub};

use serde::Deserialize;

use super::text::units;

/// The size of a text, or the room for one. Its arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Size {
    /// UTF-16 units, as JavaScript counts them.
    pub chars: usize,
    /// Bytes of UTF-8 after JSON escaping, since a result is sent as JSON.
    pub bytes: usize,
    pub newlines: usize,
}

impl Size {
    pub const NEWLINE: Self = Self { chars: 1, bytes: 2, newlines: 1 };

    /// Room that only the number of characters limits.
    pub const fn chars(chars: usize) -> Self {
        Self { chars, bytes: usize::MAX, newlines: usize::MAX }
    }

    pub fn of(text: &str) -> Self {
        let mut size = Self { chars: units(text), bytes: text.len(), newlines: 0 };
        for byte in text.as_bytes() {
            match byte {
                b'\n' => (size.bytes, size.newlines) = (size.bytes + 1, size.newlines + 1),
                b'"' | b'\\' | b'\r' | b'\t' => size.bytes += 1,
                ..b' ' => size.bytes += 5,
                _ => {}
            }
        }
        size
    }

    pub fn fits(self, room: Self) -> bool {
        self.chars <= room.chars && self.bytes <= room.bytes && self.newlines <= room.newlines
    }

    /// The lesser in each measure.
    pub fn min(self, other: Self) -> Self {
        self.zip(other, usize::min)
    }

    /// The length in bytes of as many of `characters` as fit in this room.
    pub fn fitting(self, characters: impl Iterator<Item = char>) -> usize {
        let mut used = Self::default();
        let fits = |&character: &char| {
            used = used + Self::of(character.encode_utf8(&mut [0; 4]));
            used.fits(self)
        };
        characters.take_while(fits).map(char::len_utf8).sum()
    }

    fn zip(self, other: Self, combine: impl Fn(usize, usize) -> usize) -> Self {
        Self {
            chars: combine(self.chars, other.chars),
            bytes: combine(self.bytes, other.bytes),
            newlines: combine(self.newlines, other.newlines),
        }
    }
}

impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, usize::saturating_add)
    }
}

impl Sub for Size {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.zip(other, usize::saturating_sub)
    }
}

impl Div<usize> for Size {
    type Output = Self;

    fn div(self, parts: usize) -> Self {
        self.zip(self, |measure, _| measure / parts)
    }
}

impl Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), Add::add)
    }
}
