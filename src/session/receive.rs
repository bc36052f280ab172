//! Reads a session's channels, and gives what arrives to the request that it belongs to.

use std::future::poll_fn;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::poll_immediate;

use super::calls::receipt;
use super::protocol::{Done, FromKernel, Sequence};
use super::request::Answer;
use super::{End, Exited, FinishedCell, FrozenCopy, RunningCell, Session, StopReason, WAITING_LEASE};
use crate::events::{Event, notice_line};
use crate::frame::{Frame, FrameError};
use crate::output::{Display, Field, Stream};
use crate::process::{Incoming, Peer};
use crate::runtime;
use crate::runtime::clock::Moment;
use crate::types::{CellStatus, FromSupervisor, SystemExit, size};

impl Session {
    /// Deals with the next thing that the process sends. Cancel safe.
    pub async fn advance(&mut self) -> Result<(), End> {
        runtime::pace().await;
        // A cell that is being stopped is not held back, or it could not answer.
        let running = self.active.as_ref().filter(|active| active.answer.is_none() && active.stop.reason().is_none());
        let events = &self.host.events;
        let held = events.full_since().is_some() || running.and_then(|it| it.id).is_some_and(|id| events.is_held(id));
        let incoming = tokio::select! {
            biased;
            (call, answer) = self.host.replies.next() => {
                let reply = self.calls.answer(call, answer);
                self.reply(reply);
                return Ok(());
            }
            incoming = poll_fn(|context| self.process.poll_next(context, held)) => incoming,
            () = self.host.events.has_room(), if held => return Ok(()),
        };
        self.receive(incoming)
    }

    /// Deals with what the supervisor has said by now. Channels are read in turn, so the kernel's answer can overtake it.
    pub async fn catch_up_with_supervisor(&mut self) -> Result<(), End> {
        while let Some(incoming) =
            poll_immediate(poll_fn(|context| self.process.poll_channel(Peer::Supervisor, context))).await
        {
            self.receive(incoming)?;
        }
        Ok(())
    }

    /// For a session with no kernel. Deals with one report of the supervisor's, and says whether there was one.
    pub fn poll_supervisor(&mut self, context: &mut Context<'_>) -> bool {
        let Poll::Ready(incoming) = self.process.poll_channel(Peer::Supervisor, context) else { return false };
        // The only errors are reasons to end the kernel.
        let _ = self.receive(incoming);
        true
    }

    pub(super) fn receive(&mut self, incoming: Incoming) -> Result<(), End> {
        let corrupt = |error: FrameError| End::Corrupt(error.to_string());
        match incoming {
            Incoming::Output(stream, bytes) => self.output(stream, &bytes, false),
            Incoming::Frame(Peer::Kernel | Peer::Callers, frame) => {
                self.receive_from_kernel(frame.parse().map_err(corrupt)?, frame.body).map_err(corrupt)?;
            }
            Incoming::Frame(Peer::Supervisor, frame) => match frame.parse().map_err(corrupt)? {
                FromSupervisor::Interrupted => {
                    self.interrupts_under_way = self.interrupts_under_way.saturating_sub(1);
                    // Not before the signal, or a cell that waits for a call would be interrupted twice.
                    let replies = self.calls.abort_those_of(self.sequence);
                    self.reply(replies);
                }
                FromSupervisor::OverLimit { request } => _ = self.stop_cell(request, StopReason::Memory),
                FromSupervisor::TooManyProcesses { request, limit } => {
                    if !self.stop_cell(request, StopReason::Processes(limit)) {
                        self.note(&format!("Child processes were killed: there were more than the limit of {limit}."));
                    }
                }
                FromSupervisor::Killing { limit, is_kernel: true, .. } => self.killed_for = Some(limit),
                FromSupervisor::Killing { limit, pid, .. } => {
                    tracing::info!(pid, limit, "a child process was killed for the memory limit");
                    let limit = size(limit);
                    self.note(&format!(
                        "Process {pid} was killed: the kernel's processes were past their limit of {limit}."
                    ));
                }
                FromSupervisor::Revived { pid } => self.revival = Some(Ok(pid)),
                FromSupervisor::NotRevived { tie } => self.revival = Some(Err(tie)),
                FromSupervisor::Retired { is_done } => {
                    self.retirements_under_way = self.retirements_under_way.saturating_sub(1);
                    self.has_survivors = !is_done;
                }
                FromSupervisor::Measured { bytes } => self.snapshots.note_measurement(bytes),
                FromSupervisor::Swept => self.is_swept = true,
                FromSupervisor::Exited { status, last_begun } => {
                    self.exited = Some(Exited { status, last_begun, crash_report: frame.body });
                    return Err(End::Died);
                }
            },
            Incoming::Corrupt(error) => return Err(corrupt(error)),
            Incoming::Closed => return Err(End::Died),
        }
        Ok(())
    }

    /// Says whether `request` is a cell that is running, and that somebody waits for.
    fn stop_cell(&mut self, request: Sequence, reason: StopReason) -> bool {
        let is_running = request == self.sequence && self.running_cell.is_some();
        self.active.as_mut().filter(|_| is_running).map(|active| active.stop.stop(reason, Moment::now())).is_some()
    }

    /// Adds a line of ours to the background output.
    fn note(&mut self, line: &str) {
        self.background.write(Field::Stdout, &notice_line(line, self.background.is_mid_line(Field::Stdout)));
    }

    fn receive_from_kernel(&mut self, message: FromKernel, body: Bytes) -> Result<(), FrameError> {
        match message {
            FromKernel::Ready { pid, names } => {
                self.pid.get_or_insert(pid);
                self.answered(Done { names: Some(names), ..Done::default() });
            }
            FromKernel::Text { field } => {
                self.fence(false);
                self.text(field, &body);
            }
            FromKernel::Background => {
                let text = self.decoders[2].decode(&body, false);
                self.background.write(Field::Stdout, &text);
            }
            FromKernel::Display { cell, is_result, parts, change, call } => {
                let display = Display::read(parts, body, &self.host.data_types)?;
                self.display(cell, is_result, Display { change: change.unwrap_or_default(), ..display });
                self.reply(call.map(receipt));
            }
            FromKernel::Event { call } => {
                self.fence(false);
                if let Some(active) = &self.active {
                    active.event(&self.host.events, &body);
                }
                self.reply(call.map(receipt));
            }
            FromKernel::Call { call, kind, cell, blocks_cell } => {
                self.fence(false);
                // The first report comes a moment after the call.
                self.waits_until.get_or_insert_with(|| Moment::now() + WAITING_LEASE);
                let caller = self.active.as_ref().filter(|active| cell == self.sequence && active.answer.is_none());
                self.calls.open(call, kind, cell, blocks_cell, body, caller.and_then(|active| active.id));
            }
            FromKernel::Waiting { is_waiting } => {
                self.waits_until = Some(Moment::now() + if is_waiting { WAITING_LEASE } else { Duration::ZERO });
            }
            FromKernel::Cancel { call } => {
                let reply = self.calls.cancel(call);
                self.reply(reply);
            }
            FromKernel::Installed(offer) => self.host.installer.confirm(offer),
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

    fn display(&mut self, cell: Sequence, is_result: bool, display: Display) {
        self.fence(false);
        if let Some(active) = self.active.as_mut().filter(|active| cell == self.sequence && active.answer.is_none()) {
            return active.display(&self.host.events, display, is_result);
        }
        if let Some(text) = display.plain_text() {
            self.background.write(Field::Stdout, &format!("{text}\n"));
        }
        for data in display.data {
            let bytes = data.json.len();
            self.host.events.push(Event::LateData { sequence: cell, data }, bytes);
        }
    }

    fn text(&mut self, field: Field, body: &[u8]) {
        if let Some(active) = self.active.as_mut().filter(|_| !body.is_empty()) {
            active.capture.write(field, &String::from_utf8_lossy(body));
        }
    }

    fn answered(&mut self, mut done: Done) {
        self.fence(true);
        self.is_working = false;
        if let Some(names) = done.names.take() {
            self.names = names;
        }
        let (tie, installs) = (done.tie.take(), self.installs());
        let mut copy = done.copy.map(|pid| FrozenCopy {
            pid,
            channel: self.snapshots.clone(),
            tie,
            taken: Instant::now(),
            installs,
        });
        if let Some(RunningCell { number, code, is_watched }) = self.running_cell.take() {
            let status = match (self.was_interrupted, &done.ename) {
                _ if done.freed.is_some() => CellStatus::Error,
                (true, _) => CellStatus::Aborted,
                (false, Some(_)) if !done.system_exit.as_ref().is_some_and(SystemExit::is_success) => CellStatus::Error,
                (false, _) => CellStatus::Ok,
            };
            let changed = match &done.changes {
                Some(changes) => [&changes.added[..], &changes.changed, &changes.unknown].concat(),
                // The kernel could not tell.
                None if is_watched => self.names.clone(),
                None => Vec::new(),
            };
            let assigned = done.changes.as_ref().map(|changes| changes.assigned.clone()).unwrap_or_default();
            self.finished_cell = Some(FinishedCell { number, code, status, copy: copy.take(), changed, assigned });
        }
        if let Some(active) = &mut self.active {
            active.answer = Some(Answer { done, copy });
        }
    }

    /// Reads all that the pipes hold, so that it comes before the frame in hand. At a `boundary` between two requests,
    /// half a character is not held back.
    pub(super) fn fence(&mut self, boundary: bool) {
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
            Some(active) if active.answer.is_none() => active.write(&self.host.events, stream, bytes, text),
            _ if text.is_empty() => {}
            _ => self.background.write(stream.into(), &text),
        }
    }
}
