//! Reads a script's `@options` line.

use serde::Deserialize;

use super::record::{Failure, Language};

/// The fields are in snake case, as scripts write them.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScriptOptions {
    pub timeout_ms: Option<std::num::NonZeroU32>,
    pub max_output_tokens: Option<u32>,
}

/// Parses the first line that is not blank, if it is an `@options` comment.
pub fn options_of(source: &str, language: Language) -> Result<ScriptOptions, Failure> {
    let comment = if language == Language::Python { "#" } else { "//" };
    let first = source.lines().find(|line| !line.trim().is_empty()).unwrap_or_default().trim_start();
    let Some(json) = first.strip_prefix(comment).and_then(|rest| rest.trim_start().strip_prefix("@options:")) else {
        return Ok(ScriptOptions::default());
    };
    let object = serde_json::from_str::<serde_json::Map<_, _>>(json);
    object.and_then(|object| serde_json::from_value(object.into())).map_err(|error| {
        let example = format!(r#"{comment} @options: {{"timeout_ms": 60000, "max_output_tokens": 2000}}"#);
        Failure::new("SyntaxError", format!("Cannot read the @options line: {error}\nhint: write {example}"))
    })
}
