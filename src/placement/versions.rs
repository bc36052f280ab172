//! Tells an interpreter's version without running it.

use std::env::consts::EXE_SUFFIX;
use std::path::Path;

pub const OLDEST_PYTHON: (u32, u32) = (3, 10);
/// Only bounds the search for a program by its name.
const LAST_MINOR: u32 = 30;

/// The major and minor version at the start of a text such as `3.12.1`.
pub fn parse(text: &str) -> Option<(u32, u32)> {
    let mut numbers = text.split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

/// Goes by the name of the file behind any links, such as `python3.9`. False if that name has no version.
pub fn is_too_old(python: &Path) -> bool {
    let real = python.canonicalize().unwrap_or_default();
    let version = real.file_name().and_then(|name| parse(name.to_str()?.strip_prefix("python")?));
    version.is_some_and(|version| version < OLDEST_PYTHON)
}

/// The names that a supported interpreter has beside `python3`, newest first.
pub fn program_names() -> impl Iterator<Item = String> {
    (OLDEST_PYTHON.1..=LAST_MINOR).rev().map(|minor| format!("python3.{minor}{EXE_SUFFIX}"))
}
