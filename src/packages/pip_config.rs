//! Reads pip's settings, which uv does not, and gives them the names of uv's variables.
//!
//! Without them, a name that was meant for a company's own index would be asked of PyPI, where anyone can publish it.

use std::fs;
use std::path::{Path, PathBuf};

use super::context::InstallContext;
use crate::sys::{self, NULL_DEVICE};
use crate::types::Variables;

/// Each variable of pip's, and uv's names for it. It is passed under the first, unless the user has set any of them.
const TO_UV: [(&str, &[&str]); 9] = [
    ("PIP_INDEX_URL", &["UV_DEFAULT_INDEX", "UV_INDEX_URL"]),
    ("PIP_EXTRA_INDEX_URL", &["UV_EXTRA_INDEX_URL"]),
    ("PIP_FIND_LINKS", &["UV_FIND_LINKS"]),
    ("PIP_CONSTRAINT", &["UV_CONSTRAINT"]),
    ("PIP_TRUSTED_HOST", &["UV_INSECURE_HOST"]),
    ("PIP_PROXY", &["ALL_PROXY", "all_proxy"]),
    ("PIP_CLIENT_CERT", &["SSL_CLIENT_CERT"]),
    ("PIP_CERT", &["SSL_CERT_FILE"]),
    ("REQUESTS_CA_BUNDLE", &["SSL_CERT_FILE"]),
];

/// pip's configuration files, in rising order of precedence. `prefix` is the interpreter's installation.
pub fn files(context: &InstallContext, prefix: Option<&Path>) -> Vec<PathBuf> {
    if context.variables.get("PIP_CONFIG_FILE").is_some_and(|named| named == NULL_DEVICE) {
        return Vec::new();
    }
    let named = context.path_in("PIP_CONFIG_FILE");
    let [mut folders, users] = sys::pip_config_folders(&context.variables, &context.cwd);
    if !named.as_deref().is_some_and(Path::exists) {
        folders.extend(users);
    }
    folders.extend(prefix.map(PathBuf::from));
    folders.into_iter().map(|folder| folder.join(sys::PIP_CONFIG_NAME)).chain(named).collect()
}

/// The settings in `files` that apply to `pip install`, as `PIP_*` variables.
pub fn read(files: &[PathBuf]) -> Variables {
    let texts: Vec<_> = files.iter().filter_map(|file| fs::read(file).ok()).collect();
    let texts: Vec<_> = texts.iter().map(|bytes| String::from_utf8_lossy(bytes)).collect();
    ["global", "install"].into_iter().flat_map(|name| texts.iter().flat_map(move |text| section(text, name))).collect()
}

/// The options of one section of an INI file. A line that is indented further goes on with the option before it.
fn section(text: &str, wanted: &str) -> Vec<(String, String)> {
    let (mut options, mut is_wanted, mut option_indent) = (Vec::<(String, String)>::new(), false, None);
    for whole in text.trim_start_matches('\u{feff}').lines() {
        let (line, indent) = (whole.trim(), whole.len() - whole.trim_start().len());
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        if option_indent.is_some_and(|first| indent > first) {
            if let Some((_, value)) = options.last_mut().filter(|_| is_wanted) {
                *value = format!("{value} {line}").trim().into();
            }
        } else if let Some((name, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            (is_wanted, option_indent) = (name == wanted, None);
        } else if let Some((key, value)) = line.split_once(['=', ':']) {
            let name = key.trim().trim_start_matches('-').replace('-', "_").to_uppercase();
            options.extend(is_wanted.then(|| (format!("PIP_{name}"), value.trim().into())));
            option_indent = Some(indent);
        }
    }
    options
}

/// Adds uv's variables for those of pip's that are there.
pub fn translate(variables: &mut Variables, cwd: &Path) {
    let home = sys::home(variables).unwrap_or_default();
    let expand = |word: &str| word.strip_prefix("~/").map_or(word.into(), |rest| home.join(rest).display().to_string());
    for (pips, uvs) in TO_UV {
        let Some(value) = variables.get(pips).filter(|_| !uvs.iter().any(|name| variables.contains_key(*name))) else {
            continue;
        };
        let value = if pips == "PIP_FIND_LINKS" {
            // pip passes over a folder that is missing, where uv would fail.
            let is_there = |link: &String| link.contains("://") || cwd.join(link).exists();
            value.split_whitespace().map(expand).filter(is_there).collect::<Vec<_>>().join(",")
        } else {
            expand(&value.replace('\n', " "))
        };
        if !value.is_empty() {
            variables.insert(uvs[0].into(), value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_section_is_read_as_pip_reads_it() {
        let text = "\u{feff}[global]\r\n  index-url: http://a/?b=c\r\n  ; no-index = 1\r\n  Find_Links =\r\n    one\r\n\r\n    \
                    http://two\r\n[download]\r\nindex-url = other\r\n  more\r\n";
        let expected = [("PIP_INDEX_URL", "http://a/?b=c"), ("PIP_FIND_LINKS", "one http://two")];
        assert_eq!(section(text, "global"), expected.map(|(name, value)| (name.into(), value.into())));
    }
}
