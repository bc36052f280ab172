//! Reads a display frame: a MIME bundle, some of whose parts may be data for the host.

use base64::Engine;
use bytes::Bytes;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::cut::Cut;
use super::text::units;
use crate::frame::FrameError;

const MAX_IMAGE_CHARS: usize = 10_000_000;
const PLAIN: &str = "text/plain";

/// Announces one part of a frame's body.
#[derive(Deserialize)]
pub struct PartHeader {
    mime: String,
    kind: Kind,
    bytes: usize,
    gap: Option<Gap>,
}

/// Where the kernel has cut a text that was too long to send.
#[derive(Clone, Copy, Deserialize)]
struct Gap {
    /// An offset in bytes.
    at: usize,
    chars: usize,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Text,
    Json,
    Binary,
    /// Too large for a frame, and not in this one.
    Omitted,
}

/// The content of a bundle under one MIME type.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct Part {
    pub mime: String,
    /// Binary content is base64.
    pub content: String,
    pub is_json: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cut: Option<Cut>,
}

/// A part of a type that the host has claimed. It is passed on, and never shown as output.
#[derive(Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Data {
    pub mime: String,
    pub json: String,
}

/// What a frame does to the output that its cell has so far.
#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    #[default]
    Add,
    /// Adds a display that has this id.
    AddAs(String),
    /// Replaces each display that has this id, or is added if there is none.
    Update(String),
    /// Removes the displays and the streams' text.
    Clear,
    /// Does that just before the next of either.
    ClearLater,
}

/// All that one frame holds.
#[derive(Default)]
pub struct Display {
    pub change: Change,
    /// Empty, or a bundle that has plain text.
    pub parts: Vec<Part>,
    pub data: Vec<Data>,
    /// Lines for stderr about what was left out.
    pub notices: Vec<String>,
    /// The size of its content, in bytes.
    pub bytes: usize,
}

impl Part {
    pub fn is_plain(&self) -> bool {
        self.mime == PLAIN
    }
}

impl Display {
    /// A part that is too large, or is not what its type says, is left out with a notice.
    pub fn read(headers: Vec<PartHeader>, mut body: Bytes, data_types: &[String]) -> Result<Self, FrameError> {
        let mut display = Self::default();
        let has_data = headers.iter().any(|part| data_types.contains(&part.mime));
        for PartHeader { mime, kind, bytes, gap } in headers {
            let added = match kind {
                Kind::Omitted => Err(format!("its {bytes} bytes are past the limit of a display")),
                _ if bytes > body.len() => return Err(FrameError::Garbage),
                _ if data_types.contains(&mime) => display.add_data(&mime, &body.split_to(bytes)),
                _ => display.add(&mime, kind, &body.split_to(bytes), gap),
            };
            display.notices.extend(added.err().map(|cause| format!("An output of type {mime} was dropped: {cause}.")));
        }
        // Drop the plain text that accompanies data, as a fallback for front ends that do not know its type.
        if has_data && display.parts.iter().all(Part::is_plain) {
            display.parts.clear();
        }
        if let Some(first) = display.parts.first().filter(|_| display.plain_text().is_none()) {
            display.parts.push(Part {
                mime: PLAIN.into(),
                content: format!("<{}>", first.mime),
                is_json: false,
                cut: None,
            });
        }
        Ok(display)
    }

    fn add(&mut self, mime: &str, kind: Kind, data: &[u8], gap: Option<Gap>) -> Result<(), String> {
        let mut content = match kind {
            Kind::Binary => base64::engine::general_purpose::STANDARD.encode(data),
            _ => String::from_utf8_lossy(data).into_owned(),
        };
        let cut = gap.filter(|gap| kind == Kind::Text && content.is_char_boundary(gap.at)).map(|gap| {
            let cut = Cut { at: units(&content[..gap.at]) + 1, chars: gap.chars, file: None };
            content.insert_str(gap.at, &cut.on_own_line());
            cut
        });
        let bytes = content.len();
        match kind {
            Kind::Json => check_json(&content)?,
            Kind::Binary if bytes > MAX_IMAGE_CHARS => {
                return Err(format!("its {bytes} base64 characters are past the limit of 10,000,000"));
            }
            _ => {}
        }
        self.parts.push(Part { mime: mime.into(), content, is_json: kind == Kind::Json, cut });
        self.bytes += bytes;
        Ok(())
    }

    fn add_data(&mut self, mime: &str, bytes: &[u8]) -> Result<(), String> {
        let json = String::from_utf8_lossy(bytes).into_owned();
        check_json(&json)?;
        self.bytes += json.len();
        self.data.push(Data { mime: mime.into(), json });
        Ok(())
    }

    pub fn plain_text(&self) -> Option<&str> {
        self.parts.iter().find(|part| part.is_plain()).map(|part| part.content.as_str())
    }
}

fn check_json(json: &str) -> Result<(), String> {
    serde_json::from_str::<IgnoredAny>(json).map(drop).map_err(|error| error.to_string())
}
