//! Measures and cuts texts.

/// Its length in UTF-16 units, as JavaScript counts it.
pub fn units(text: &str) -> usize {
    if text.is_ascii() {
        return text.len();
    }
    text.chars().count() + text.bytes().filter(|&byte| byte >= 0xf0).count()
}

/// The length in bytes of as many of `characters` as fit in `room` units.
pub fn fitting(characters: impl Iterator<Item = char>, mut room: usize) -> usize {
    let fits = |character: &char| room.checked_sub(character.len_utf16()).map(|left| room = left).is_some();
    characters.take_while(fits).map(char::len_utf8).sum()
}

/// The first so many characters, and `...` if there are more.
pub fn shortened(text: &str, chars: usize) -> String {
    text.char_indices().nth(chars).map_or_else(|| text.into(), |(at, _)| format!("{}...", &text[..at]))
}
