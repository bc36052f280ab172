//! A request that the kernel is working on, and that somebody waits for.

use std::time::Instant;

use serde::de::IgnoredAny;

use super::calls::Recovery;
use super::desk::Desk;
use super::options::{CellOptions, Hears, Limits};
use super::outbox::Event;
use super::protocol::Done;
use super::request::RequestId;
use super::result::notice_line;
use super::stop::Ladder;
use crate::output::{Capture, Display, Field, Stream};
use crate::runtime::clock::Moment;

pub struct Active {
    pub capture: Capture,
    pub ladder: Ladder,
    pub started: Instant,
    /// The caller's cell, unless this is work of our own.
    pub request: Option<RequestId>,
    pub hears: Hears,
    /// Present if the cell may make recovery reads.
    pub recovery: Option<Recovery>,
    pub notices: Vec<String>,
    /// Set once the kernel has answered. Output is background again from then on.
    pub done: Option<Done>,
}

impl Active {
    pub fn new(capture: Capture, limits: &Limits) -> Self {
        let (started, ladder) = (Instant::now(), Ladder::new(limits, Moment::now()));
        let (request, hears, recovery, notices, done) = Default::default();
        Self { capture, ladder, started, request, hears, recovery, notices, done }
    }

    pub fn on_behalf_of(self, id: RequestId, options: &CellOptions) -> Self {
        let recovery = options.native_recovery.then(Recovery::default);
        Self { request: Some(id), hears: options.hears, recovery, ..self }
    }

    pub fn write(&mut self, desk: &Desk, stream: Stream, text: String) {
        self.capture.write(stream.into(), &text);
        if let Some(id) = self.request.filter(|_| self.hears.streams) {
            let bytes = text.len();
            desk.outbox.push(Event::Stream { id, name: stream, text }, bytes);
        }
    }

    /// Adds a line of ours to stderr, and to the result's `notices`.
    pub fn notice(&mut self, desk: &Desk, line: &str) {
        self.remark(desk, line);
        self.notices.push(line.into());
    }

    fn remark(&mut self, desk: &Desk, line: &str) {
        self.write(desk, Stream::Stderr, notice_line(line, self.capture.is_mid_line(Field::Stderr)));
    }

    pub fn display(&mut self, desk: &Desk, display: Display, is_result: bool) {
        display.notices.iter().for_each(|notice| self.remark(desk, notice));
        if let Some(id) = self.request.filter(|_| self.hears.displays && !is_result && !display.parts.is_empty()) {
            desk.outbox.push(Event::Display { id, parts: display.parts.clone() }, display.bytes);
        }
        self.capture.display(display, is_result);
    }

    pub fn event(&self, desk: &Desk, json: &[u8]) {
        if let Some(id) = self.request.filter(|_| self.hears.events)
            && serde_json::from_slice::<IgnoredAny>(json).is_ok()
        {
            desk.outbox.push(Event::CellEvent { id, json: String::from_utf8_lossy(json).into() }, json.len());
        }
    }
}
