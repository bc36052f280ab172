//! Measures and shortens texts.

/// The length of `text` in UTF-16 units, as JavaScript counts it.
pub fn units(text: &str) -> usize {
    if text.is_ascii() {
        return text.len();
    }
    text.chars().count() + text.bytes().filter(|&byte| byte >= 0xf0).count()
}

/// The first `chars` characters, and `...` if there are more.
pub fn shortened(text: &str, chars: usize) -> String {
    text.char_indices().nth(chars).map_or_else(|| text.into(), |(at, _)| format!("{}...", &text[..at]))
}
