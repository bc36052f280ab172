//! The little that we parse of a requirement string. uv does the rest.

use std::path::{Path, PathBuf, is_separator};

use crate::error::{Code, Problem};

/// uv treats a name with one of these extensions as a file.
const ARCHIVES: [&str; 13] = ["whl", "zip", "tar", "gz", "tgz", "bz2", "tbz", "xz", "txz", "lz", "tlz", "lzma", "zst"];

/// How an editable project begins, as `%pip` and uv both write it.
const EDITABLE: &str = "-e file://";

pub fn is_editable(requirement: &str) -> bool {
    requirement.starts_with(EDITABLE)
}

/// The local file or folder that it names, without extras.
pub fn path(requirement: &str) -> Option<PathBuf> {
    let location = requirement.split_once(" @ ").map_or(requirement, |(_, location)| location);
    let location = location.strip_suffix(']').and_then(|rest| rest.rsplit_once('[')).map_or(location, |(path, _)| path);
    match location.strip_prefix(EDITABLE).or(location.strip_prefix("file://")) {
        Some(path) => {
            // In a URL, a slash stands before the letter of a drive.
            let path = path.strip_prefix('/').filter(|rest| Path::new(rest).is_absolute()).unwrap_or(path);
            Some(path.replace("%20", " ").into())
        }
        None => (is_direct(location) && !location.contains("://")).then(|| location.into()),
    }
}

/// The requirement without the space around it, or why uv would take it for something else.
pub fn checked(text: &str) -> Result<String, Problem> {
    let text = text.trim();
    let cause = if text.is_empty() {
        "it is empty"
    } else if text.split_whitespace().skip(is_editable(text).into()).any(|word| word.starts_with('-')) {
        "it would be read as an option"
    } else if text.contains(char::is_control) || text.ends_with('\\') {
        "it is more than one line"
    } else if text.starts_with('#') {
        "it would be read as a comment"
    } else {
        return Ok(text.into());
    };
    Err(Problem::new(
        Code::InstallFailed,
        format!("Cannot install {text:?}: {cause}"),
        &["give one requirement in each string, such as `pandas>=2`"],
    ))
}

/// The distribution that it names, normalized as in PEP 503. Of bare paths and URLs, only a wheel's names one.
pub fn name(requirement: &str) -> Option<String> {
    let requirement = in_wheel(requirement).filter(|_| !requirement.contains('@')).unwrap_or(requirement);
    let end =
        requirement.find(|it: char| !it.is_ascii_alphanumeric() && !"-_.".contains(it)).unwrap_or(requirement.len());
    let is_name = requirement.starts_with(|it: char| it.is_ascii_alphanumeric())
        && !requirement[end..].starts_with(|it| is_separator(it) || matches!(it, ':' | '+'));
    let words: Vec<_> = requirement[..end].split(['-', '_', '.']).filter(|word| !word.is_empty()).collect();
    is_name.then(|| words.join("-").to_ascii_lowercase())
}

/// The version in `name==version`.
pub fn version(pin: &str) -> Option<&str> {
    pin.split_once("==").filter(|_| !is_direct(pin)).map(|(_, version)| version)
}

/// The distribution in the file name of a wheel.
fn in_wheel(requirement: &str) -> Option<&str> {
    requirement.strip_suffix(".whl")?.rsplit(is_separator).next()?.split_once('-').map(|(name, _)| name)
}

/// Whether it names a file, folder or URL, whose content can change while its text does not.
pub fn is_direct(requirement: &str) -> bool {
    let text = requirement.split(';').next().unwrap_or_default().trim();
    text.contains(|it| is_separator(it) || it == '@')
        || text.starts_with('.')
        || [".whl", ".tar.gz", ".zip"].iter().any(|end| text.ends_with(end))
}

/// Whether it is only a name, with extras, versions and markers. That rules out `${VARIABLE}`, which uv would expand.
pub fn is_by_name(requirement: &str) -> bool {
    let is_allowed = |each: char| each.is_ascii_alphanumeric() || "._-[],<>=!~*+;() '\"".contains(each);
    let first_word = requirement.split(['[', ';', ' ']).next().unwrap_or_default().to_ascii_lowercase();
    let is_archive = first_word.rsplit_once('.').is_some_and(|(_, ending)| ARCHIVES.contains(&ending));
    requirement.chars().all(is_allowed) && !is_direct(requirement) && !is_archive
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_uv_would_take_for_an_option_passes() {
        for text in ["-e .", " --index-url=x", "six\n--no-index", "six --hash=sha256:0", "six\\", "", "# six"] {
            assert!(checked(text).is_err(), "{text:?}");
        }
        assert_eq!(
            checked(" scikit-learn >= 1; os_name == 'posix'\n").unwrap(),
            "scikit-learn >= 1; os_name == 'posix'"
        );
    }

    #[test]
    fn names_are_normalized() {
        let names = [
            "Typing_Extensions>=4",
            "a.b[c]",
            "x @ file:///y",
            "./x",
            "git+file:///x",
            "dist/x.whl",
            "dist/A_b-1-py3-none-any.whl",
        ]
        .map(name);
        assert_eq!(
            names.each_ref().map(Option::as_deref),
            [Some("typing-extensions"), Some("a-b"), Some("x"), None, None, None, Some("a-b")]
        );
    }
}
