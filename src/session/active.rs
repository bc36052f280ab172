//! A request that the kernel is working on, and that somebody waits for.

use std::time::Instant;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::request::Answer;
use super::stop::StopPolicy;
use crate::events::{Event, EventQueue, RequestId, notice_line};
use crate::output::{Capture, Display, Field, Stream};
use crate::runtime::clock::Moment;
use crate::types::NoticeKind;

const DEFAULT_OUTPUT_CHARS: usize = 65_536;
/// Well within the longest string that JavaScript engines allow.
const MAX_OUTPUT_CHARS: usize = 1 << 28;

/// What a cell may set for itself, and a provisioner for all its cells.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Limits {
    pub timeout_ms: Option<u64>,
    pub max_timeout_ms: Option<u64>,
    pub kill_after_ms: Option<u64>,
    pub max_output_chars: Option<usize>,
}

/// Which events of a cell somebody listens to.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Listeners {
    pub streams: bool,
    /// The streams undecoded, with a character for each byte.
    pub bytes: bool,
    pub displays: bool,
    pub events: bool,
    pub late_data: bool,
}

impl Limits {
    pub fn or(self, defaults: Self) -> Self {
        Self {
            timeout_ms: self.timeout_ms.or(defaults.timeout_ms),
            max_timeout_ms: self.max_timeout_ms.into_iter().chain(defaults.max_timeout_ms).min(),
            kill_after_ms: self.kill_after_ms.or(defaults.kill_after_ms),
            max_output_chars: self.max_output_chars.or(defaults.max_output_chars),
        }
    }

    /// The time limit that holds, if there is one.
    pub fn deadline_ms(&self) -> Option<u64> {
        self.timeout_ms.filter(|&ms| ms > 0).into_iter().chain(self.max_timeout_ms).min()
    }

    pub fn output_chars(&self) -> usize {
        self.max_output_chars.unwrap_or(DEFAULT_OUTPUT_CHARS).min(MAX_OUTPUT_CHARS)
    }
}

pub struct ActiveRequest {
    pub capture: Capture,
    pub stop: StopPolicy,
    pub started: Instant,
    /// The caller's request, unless this is work of our own.
    pub id: Option<RequestId>,
    pub listeners: Listeners,
    /// Set once the kernel has answered. Output is background again from then on.
    pub answer: Option<Answer>,
}

impl ActiveRequest {
    pub fn new(capture: Capture, limits: &Limits) -> Self {
        let (started, stop) = (Instant::now(), StopPolicy::new(limits, Moment::now()));
        let (id, listeners, answer) = Default::default();
        Self { capture, stop, started, id, listeners, answer }
    }

    /// `text` is what has been decoded, now that `bytes` have come.
    pub fn write(&mut self, events: &EventQueue, stream: Stream, bytes: &[u8], text: String) {
        if !text.is_empty() {
            self.capture.write(stream.into(), &text);
        }
        let text = if self.listeners.bytes { bytes.iter().copied().map(char::from).collect() } else { text };
        if let Some(id) = self.id.filter(|_| self.listeners.streams && !text.is_empty()) {
            let bytes = text.len();
            events.push(Event::Stream { id, name: stream, text }, bytes);
        }
    }

    /// Adds a line of ours to stderr.
    pub fn write_notice(&mut self, events: &EventQueue, kind: NoticeKind, line: &str) {
        let text = notice_line(line, self.capture.is_mid_line(Field::Stderr));
        self.capture.write_notice(&text);
        if let Some(id) = self.id.filter(|_| self.listeners.streams) {
            let bytes = text.len();
            events.push(Event::Notice { id, kind, text }, bytes);
        }
    }

    pub fn display(&mut self, events: &EventQueue, display: Display, is_result: bool) {
        display.notices.iter().for_each(|notice| self.write_notice(events, NoticeKind::Other, notice));
        if let Some(id) = self.id.filter(|_| self.listeners.displays && !is_result && !display.parts.is_empty()) {
            events.push(Event::Display { id, parts: display.parts.clone() }, display.bytes);
        }
        self.capture.display(display, is_result);
    }

    pub fn event(&self, events: &EventQueue, json: &[u8]) {
        if let Some(id) = self.id.filter(|_| self.listeners.events)
            && serde_json::from_slice::<IgnoredAny>(json).is_ok()
        {
            events.push(Event::CellEvent { id, json: String::from_utf8_lossy(json).into() }, json.len());
        }
    }
}
