//! One process from spawn to reaping: reads its channels, and gives its output to the request that it belongs to.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::timeout;

use super::active::Active;
use super::calls::OpenCalls;
use super::death::{Death, End, Exit};
use super::desk::Desk;
use super::outbox::Event;
use super::protocol::{Done, FromKernel, FromWarden, Sequence, ToKernel, ToWarden};
use super::request::RequestId;
use crate::frame::{Frame, FrameError};
use crate::output::{Capture, Decoder, Display, Field, Stream};
use crate::process::{Incoming, Peer, Process};

/// The warden bounds its own sweep to a little less.
const SWEEP_WAIT: Duration = Duration::from_millis(2500);
/// A dead kernel's last frames are in its socket already; this only bounds a child that still holds the other end.
const LAST_FRAMES_WAIT: Duration = Duration::from_millis(100);
/// How many answered cells are remembered for their late messages. `ts/engine/engine.ts` keeps as many callbacks.
const LATE_LISTENERS: usize = 256;

/// The warden's word on the kernel's exit.
struct Exited {
    status: i32,
    last_begun: Sequence,
    crash_report: Bytes,
}

pub struct Session {
    process: Process,
    desk: Arc<Desk>,
    pub pid: Option<u32>,
    pub active: Option<Active>,
    pub background: Capture,
    pub names: Vec<String>,
    pub calls: OpenCalls,
    late_listeners: VecDeque<(Sequence, RequestId)>,
    /// For stdout, stderr and background frames.
    decoders: [Decoder; 3],
    sequence: Sequence,
    /// Whether the kernel has yet to answer `sequence`.
    working: bool,
    /// Interrupts that may not have landed yet, and could hit the next request.
    interrupts_under_way: u32,
    exited: Option<Exited>,
    swept: bool,
}

/// What is left of a session.
pub struct Remains {
    pub death: Death,
    pub active: Option<Active>,
    pub background: Capture,
    /// Whether the kernel is known to have died before it began the last request.
    pub never_begun: bool,
}

impl Session {
    /// `handshake` gets what the interpreter writes until it is ready.
    pub fn new(process: Process, desk: Arc<Desk>, handshake: Active, background: Capture) -> Self {
        Self {
            process,
            calls: OpenCalls::new(desk.clone()),
            late_listeners: VecDeque::new(),
            desk,
            pid: None,
            active: Some(handshake),
            background,
            names: Vec::new(),
            decoders: Default::default(),
            sequence: 0,
            working: true,
            interrupts_under_way: 0,
            exited: None,
            swept: false,
        }
    }

    pub fn is_free(&self) -> bool {
        !self.working && self.interrupts_under_way == 0
    }

    pub fn begin(&mut self, active: Active, request: impl FnOnce(Sequence) -> Frame) {
        self.fence(true);
        self.sequence += 1;
        self.working = true;
        if let Some(id) = active.request.filter(|_| active.hears.late_messages) {
            self.late_listeners.truncate(LATE_LISTENERS - 1);
            self.late_listeners.push_front((self.sequence, id));
        }
        self.active = Some(active);
        self.process.send(Peer::Kernel, request(self.sequence));
    }

    pub fn interrupt(&mut self) {
        if self.working {
            self.interrupts_under_way += 1;
            self.process.send(Peer::Warden, Frame::new(&ToWarden::Interrupt { request: self.sequence }, ""));
        }
    }

    /// Stops waiting for the request. If it is still running, what it writes from now on is background.
    pub fn take_active(&mut self) -> Option<Active> {
        if self.working {
            self.fence(true);
        }
        self.active.take()
    }

    /// Deals with the next thing that the process sends. Cancel safe.
    pub async fn advance(&mut self) -> Result<(), End> {
        let held = self.desk.outbox.is_full();
        let incoming = tokio::select! {
            biased;
            (call, answer) = self.desk.inbox.next() => {
                let reply = self.calls.answer(call, answer, self.active.as_mut());
                self.reply(reply);
                return Ok(());
            }
            incoming = poll_fn(|context| self.process.poll_next(context, held)) => incoming,
            () = self.desk.outbox.emptied(), if held => return Ok(()),
        };
        self.receive(incoming)
    }

    fn receive(&mut self, incoming: Incoming) -> Result<(), End> {
        let corrupt = |error: FrameError| End::Corrupt(error.to_string());
        match incoming {
            Incoming::Output(stream, bytes) => self.output(stream, &bytes, false),
            Incoming::Frame(Peer::Kernel | Peer::Callers, frame) => {
                self.hear_kernel(frame.parse().map_err(corrupt)?, frame.body).map_err(corrupt)?;
            }
            Incoming::Frame(Peer::Warden, frame) => match frame.parse().map_err(corrupt)? {
                FromWarden::Interrupted => {
                    self.interrupts_under_way = self.interrupts_under_way.saturating_sub(1);
                    // Only now, so that the main thread hears of the abort once, from the signal.
                    let replies = self.calls.abort_those_of(self.sequence);
                    self.reply(replies);
                }
                FromWarden::Swept => self.swept = true,
                FromWarden::Exited { status, last_begun } => {
                    self.exited = Some(Exited { status, last_begun, crash_report: frame.body });
                    return Err(End::Died);
                }
            },
            Incoming::Corrupt(error) => return Err(corrupt(error)),
            Incoming::Closed => return Err(End::Died),
        }
        Ok(())
    }

    fn hear_kernel(&mut self, message: FromKernel, body: Bytes) -> Result<(), FrameError> {
        match message {
            FromKernel::Ready { pid } => {
                self.pid.get_or_insert(pid);
                self.answered(Done::default());
            }
            FromKernel::Text { field } => {
                self.fence(false);
                self.text(field, &body);
            }
            FromKernel::Background => {
                let text = self.decoders[2].decode(&body, false);
                self.background.write(Field::Stdout, &text);
            }
            FromKernel::Display { cell, is_result, parts } => {
                self.display(cell, is_result, Display::read(parts, body)?)
            }
            FromKernel::Event => {
                self.fence(false);
                if let Some(active) = &self.active {
                    active.note(&self.desk, &body);
                }
            }
            FromKernel::Call { call, kind, cell } => {
                self.fence(false);
                let caller = self.active.as_mut().filter(|active| cell == self.sequence && active.done.is_none());
                let refusal = self.calls.open(call, kind, cell, &body, caller);
                self.reply(refusal);
            }
            FromKernel::Cancel { call } => {
                let reply = self.calls.cancel(call);
                self.reply(reply);
            }
            FromKernel::Done(done) => {
                self.answered(done);
                self.text(Field::Result, &body);
            }
        }
        Ok(())
    }

    fn reply(&mut self, replies: impl IntoIterator<Item = Frame>) {
        replies.into_iter().for_each(|frame| self.process.send(Peer::Callers, frame));
    }

    /// Whether the request that the kernel is working on has a call open.
    pub fn waits_on_host(&self) -> bool {
        self.calls.any_of(self.sequence)
    }

    fn display(&mut self, cell: Sequence, is_result: bool, display: Display) {
        self.fence(false);
        if let Some(active) = self.active.as_mut().filter(|active| cell == self.sequence && active.done.is_none()) {
            return active.display(&self.desk, display, is_result);
        }
        if let Some(text) = display.plain_text() {
            self.background.write(Field::Stdout, &format!("{text}\n"));
        }
        let listener = self.late_listeners.iter().find(|&&(sequence, _)| sequence == cell);
        if let (Some(&(_, id)), Some(json)) = (listener, display.agent_message) {
            let bytes = json.len();
            self.desk.outbox.push(Event::LateMessage { id, json }, bytes);
        }
    }

    fn text(&mut self, field: Field, body: &[u8]) {
        if let Some(active) = self.active.as_mut().filter(|_| !body.is_empty()) {
            active.capture.write(field, &String::from_utf8_lossy(body));
        }
    }

    fn answered(&mut self, mut done: Done) {
        self.fence(true);
        self.working = false;
        if let Some(names) = done.names.take() {
            self.names = names;
        }
        if let Some(active) = &mut self.active {
            active.done = Some(done);
        }
    }

    /// Takes in all that has been written so far. At a `boundary` between owners, a split character is not held back.
    fn fence(&mut self, boundary: bool) {
        for stream in Stream::BOTH {
            let bytes = self.process.fence(stream);
            self.output(stream, &bytes, boundary);
        }
    }

    fn output(&mut self, stream: Stream, bytes: &[u8], last: bool) {
        let text = self.decoders[stream as usize].decode(bytes, last);
        match &mut self.active {
            _ if text.is_empty() => {}
            Some(active) if active.done.is_none() => active.write(&self.desk, stream, text),
            _ => self.background.write(Field::Stdout, &text),
        }
    }

    /// Asks an idle kernel to exit by itself, which runs `atexit` and flushes its files.
    pub fn ask_to_exit(&mut self) {
        self.process.send(Peer::Kernel, Frame::new(&ToKernel::Exit, ""));
    }

    /// Waits up to `patience` for the kernel's process to end.
    pub async fn wait_for_exit(&mut self, patience: Duration) {
        self.drain_while(patience, |session| session.exited.is_none() && session.process.is_open(Peer::Warden)).await;
    }

    async fn drain_while(&mut self, patience: Duration, more: impl Fn(&Self) -> bool) {
        let drain = async {
            while more(self) {
                // The outbox is ignored: a cell that is this close to its end cannot add much to it.
                let incoming = poll_fn(|context| self.process.poll_next(context, false)).await;
                let _ = self.receive(incoming);
            }
        };
        let _ = timeout(patience, drain).await;
    }

    /// Ends every process of the session, and collects the last of their output.
    pub async fn close(mut self, end: End) -> Remains {
        self.process.send(Peer::Warden, Frame::new(&ToWarden::End, ""));
        // Without a handshake there may be no warden to listen.
        if self.pid.is_some() {
            self.drain_while(SWEEP_WAIT, |session| session.process.is_open(Peer::Warden)).await;
            self.drain_while(LAST_FRAMES_WAIT, |session| session.process.is_open(Peer::Kernel)).await;
        }
        self.fence(true);
        self.calls.cancel_all();
        let warden_status = self.process.reap(self.swept).await;
        let exited = self.exited.as_ref();
        let death = Death {
            end,
            exit: Exit::from_status(exited.map(|exited| exited.status).or(warden_status)),
            crash_report: exited.map(|exited| String::from_utf8_lossy(&exited.crash_report).into()).unwrap_or_default(),
            names: self.names,
        };
        let never_begun = exited.is_some_and(|exited| exited.last_begun < self.sequence);
        Remains { death, active: self.active, background: self.background, never_begun }
    }
}
