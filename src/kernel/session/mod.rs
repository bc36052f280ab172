//! One process from spawn to reaping: reads its channels, and gives its output to the request that it belongs to.

mod ending;

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::time::timeout;

pub use self::ending::Remains;
use super::active::Active;
use super::calls::{OpenCalls, receipt};
use super::death::End;
use super::desk::Desk;
use super::outbox::Event;
use super::protocol::{Done, FromKernel, FromWarden, Sequence, Task, ToKernel, ToWarden};
use super::request::RequestId;
use super::result::{CellStatus, notice_line};
use super::stop::StopReason;
use crate::confinement;
use crate::frame::{Frame, FrameError};
use crate::output::{Capture, Decoder, Display, Field, StderrLog, Stream};
use crate::process::{Incoming, Peer, Process};
use crate::runtime;
use crate::snapshot::Keeper;

/// The warden confirms an interrupt at once, unless it is dead in all but name.
const SETTLE_WAIT: Duration = Duration::from_secs(5);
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
    /// The user's variables, underscore names included.
    pub names: Vec<String>,
    pub keeper: Keeper,
    /// The number and source of the cell that the kernel is working on, even if nobody waits for it.
    pub running_cell: Option<(u64, Bytes)>,
    pub has_run_cells: bool,
    pub stderr_log: Option<StderrLog>,
    was_interrupted: bool,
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
    /// The limit for which the warden has killed the kernel.
    pub killed_for: Option<u64>,
}

impl Session {
    /// `handshake` gets what the interpreter writes until it is ready.
    pub fn new(
        process: Process,
        keeper: Keeper,
        calls: OpenCalls,
        desk: Arc<Desk>,
        handshake: Active,
        background: Capture,
    ) -> Self {
        Self {
            process,
            calls,
            late_listeners: VecDeque::new(),
            desk,
            pid: None,
            active: Some(handshake),
            background,
            names: Vec::new(),
            keeper,
            running_cell: None,
            has_run_cells: false,
            stderr_log: None,
            was_interrupted: false,
            decoders: Default::default(),
            sequence: 0,
            working: true,
            interrupts_under_way: 0,
            exited: None,
            swept: false,
            killed_for: None,
        }
    }

    pub fn is_elsewhere(&self) -> bool {
        self.process.is_elsewhere()
    }

    pub fn local_pid(&self) -> Option<u32> {
        self.process.local_pid(self.pid?)
    }

    pub fn is_free(&self) -> bool {
        !self.working && self.interrupts_under_way == 0
    }

    pub fn begin(&mut self, active: Active, task: &Task<'_>, freeze: bool, body: impl Into<Bytes>) {
        self.fence(true);
        self.sequence += 1;
        (self.working, self.was_interrupted) = (true, false);
        if let Some(id) = active.request.filter(|_| active.hears.late_messages) {
            self.late_listeners.truncate(LATE_LISTENERS - 1);
            self.late_listeners.push_front((self.sequence, id));
        }
        self.active = Some(active);
        self.process.send(Peer::Kernel, Frame::new(&ToKernel { id: self.sequence, freeze, task }, body));
    }

    /// Sends part of a blob that the active request announced, and waits until it has gone out.
    pub async fn send_chunk(&mut self, content: Vec<u8>) {
        self.process.send(Peer::Kernel, Frame { header: Bytes::new(), body: content.into() });
        poll_fn(|context| self.process.poll_sent(Peer::Kernel, context)).await;
    }

    /// Ends a request of our own, and gives its answer if it has one. What was written meanwhile is background.
    pub fn finish_step(&mut self) -> Option<Done> {
        let Active { capture, done, .. } = self.take_active()?;
        capture.pass_to(&mut self.background);
        done
    }

    /// Waits for the warden to confirm the interrupts of a request that has ended.
    pub async fn settle(&mut self) -> Result<(), End> {
        while !self.working && self.interrupts_under_way > 0 {
            timeout(SETTLE_WAIT, self.advance()).await.map_err(|_| End::HungUp)??;
        }
        Ok(())
    }

    /// Waits for every save that is running or due.
    pub async fn finish_saving(&mut self) -> Result<(), End> {
        while self.keeper.is_busy() {
            self.advance().await?;
        }
        Ok(())
    }

    pub fn public_names(&self) -> impl Iterator<Item = &String> {
        self.names.iter().filter(|name| !name.starts_with('_'))
    }

    pub fn interrupt(&mut self) {
        if self.working {
            self.interrupts_under_way += 1;
            self.was_interrupted = true;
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
        runtime::pace().await;
        for pid in self.keeper.discarded.drain(..) {
            self.process.send(Peer::Warden, Frame::new(&ToWarden::Discard { pid }, ""));
        }
        let held = self.desk.outbox.is_full();
        let incoming = tokio::select! {
            biased;
            (call, answer) = self.desk.inbox.next() => {
                let reply = self.calls.answer(call, answer, self.active.as_mut());
                self.reply(reply);
                return Ok(());
            }
            () = self.keeper.advance() => return Ok(()),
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
                FromWarden::OverLimit { request } => {
                    let is_running = request == self.sequence && self.running_cell.is_some();
                    if let Some(active) = self.active.as_mut().filter(|_| is_running) {
                        active.ladder.stop(StopReason::Memory, Instant::now());
                    }
                }
                FromWarden::Killing { limit, is_kernel: true, .. } => self.killed_for = Some(limit),
                FromWarden::Killing { limit, pid, .. } => {
                    let limit = confinement::size(limit);
                    let line =
                        format!("Process {pid} was killed: the kernel's processes were past their limit of {limit}.");
                    self.background
                        .write(Field::Stdout, &notice_line(&line, self.background.is_mid_line(Field::Stdout)));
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
            FromKernel::Display { cell, is_result, parts, call } => {
                self.display(cell, is_result, Display::read(parts, body)?);
                self.reply(call.map(receipt));
            }
            FromKernel::Event { call } => {
                self.fence(false);
                if let Some(active) = &self.active {
                    active.note(&self.desk, &body);
                }
                self.reply(call.map(receipt));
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
        if let Some((cell, code)) = self.running_cell.take() {
            let status = match (self.was_interrupted, &done.ename) {
                _ if done.freed.is_some() => CellStatus::Error,
                (true, _) => CellStatus::Aborted,
                (false, Some(_)) => CellStatus::Error,
                (false, None) => CellStatus::Ok,
            };
            self.has_run_cells = true;
            self.keeper.cell_finished(cell, &code, status, done.copy.take());
        }
        match &mut self.active {
            Some(active) => active.done = Some(done),
            None => self.keeper.discarded.extend(done.copy),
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
        if let (Stream::Stderr, Some(log)) = (stream, &mut self.stderr_log) {
            log.append(bytes);
        }
        let text = self.decoders[stream as usize].decode(bytes, last);
        match &mut self.active {
            _ if text.is_empty() => {}
            Some(active) if active.done.is_none() => active.write(&self.desk, stream, text),
            _ => self.background.write(Field::Stdout, &text),
        }
    }
}
