//! Reads a display frame: a MIME bundle, or what a skill emits for a field of the result.

use base64::Engine;
use bytes::Bytes;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::cut::Cut;
use super::text::units;
use crate::frame::FrameError;

const MAX_IMAGE_CHARS: usize = 10_000_000;
const PLAIN: &str = "text/plain";
const DIFF: &str = "application/vnd.prime-agent.diff+json";
const ATTACHMENT: &str = "application/vnd.prime-agent.attachment+json";
const AGENT_MESSAGE: &str = "application/vnd.prime-agent.agent-message+json";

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
pub struct Part {
    pub mime: String,
    /// Binary content is base64.
    pub content: String,
    pub is_json: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cut: Option<Cut>,
}

/// An edit that a skill has made to a file.
#[derive(Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all(serialize = "camelCase"))]
pub struct Diff {
    path: String,
    old_str: String,
    new_str: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    start_line: Option<u32>,
}

/// An image that a skill hands to the model.
#[derive(Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all(serialize = "camelCase"))]
pub struct Attachment {
    mime_type: String,
    data: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<String>,
}

/// Parsed only to validate it. The host gets the message as it was sent.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(dead_code, reason = "parsing is the check")]
struct AgentMessage {
    id: String,
    message: String,
    delivery_status: String,
    target: IgnoredAny,
}

/// All that one frame holds.
#[derive(Default)]
pub struct Display {
    /// Empty, or a bundle that has plain text.
    pub parts: Vec<Part>,
    pub diff: Option<Diff>,
    pub attachment: Option<Attachment>,
    pub agent_message: Option<String>,
    /// Lines for stderr about what was left out.
    pub notices: Vec<String>,
    /// The size of its content, in bytes.
    pub bytes: usize,
}

impl Part {
    /// Whether it is `text/plain`.
    pub fn is_plain(&self) -> bool {
        self.mime == PLAIN
    }
}

impl Display {
    /// A part that is too large, or is not what its type says, is left out with a notice.
    pub fn read(headers: Vec<PartHeader>, mut body: Bytes) -> Result<Self, FrameError> {
        let mut display = Self::default();
        let is_for_a_field = headers.iter().any(|part| [DIFF, ATTACHMENT, AGENT_MESSAGE].contains(&part.mime.as_str()));
        for PartHeader { mime, kind, bytes, gap } in headers {
            let added = match kind {
                Kind::Omitted => Err(format!("its {bytes} bytes are past the limit of a display")),
                _ if bytes > body.len() => return Err(FrameError::Garbage),
                _ => display.add(&mime, kind, &body.split_to(bytes), gap),
            };
            display.notices.extend(added.err().map(|cause| format!("An output of type {mime} was dropped: {cause}.")));
        }
        // Drop the plain text that a skill adds as a fallback for front ends that do not know its types.
        if is_for_a_field && display.parts.iter().all(Part::is_plain) {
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
        let within_limit = |chars| match chars {
            ..=MAX_IMAGE_CHARS => Ok(()),
            _ => Err(format!("its {chars} base64 characters are past the limit of 10,000,000")),
        };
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
        match mime {
            DIFF => self.diff = Some(parse(&content)?),
            ATTACHMENT => {
                let attachment: Attachment = parse(&content)?;
                within_limit(attachment.data.len())?;
                self.attachment = Some(attachment);
            }
            AGENT_MESSAGE => self.agent_message = Some(parse::<AgentMessage>(&content).map(|_| content)?),
            _ => {
                match kind {
                    Kind::Json => _ = parse::<IgnoredAny>(&content)?,
                    Kind::Binary => within_limit(bytes)?,
                    _ => {}
                }
                self.parts.push(Part { mime: mime.into(), content, is_json: kind == Kind::Json, cut });
            }
        }
        self.bytes += bytes;
        Ok(())
    }

    /// Its `text/plain` part.
    pub fn plain_text(&self) -> Option<&str> {
        self.parts.iter().find(|part| part.is_plain()).map(|part| part.content.as_str())
    }
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, String> {
    serde_json::from_str(json).map_err(|error| error.to_string())
}
