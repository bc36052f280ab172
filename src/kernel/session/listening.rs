//! Reads a session's channels, and gives what arrives to the request that it belongs to.

use std::future::poll_fn;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::poll_immediate;

use super::{Exited, Session, WAITING_LEASE};
use crate::frame::{Frame, FrameError};
use crate::kernel::calls::receipt;
use crate::kernel::death::End;
use crate::kernel::outbox::Event;
use crate::kernel::protocol::{Done, FromKernel, Sequence};
use crate::kernel::result::{CellStatus, notice_line};
use crate::kernel::stop::StopReason;
use crate::output::{Display, Field, Stream};
use crate::process::{FromSupervisor, Incoming, Peer, ToSupervisor};
use crate::runtime;
use crate::runtime::clock::Moment;

impl Session {
    /// Deals with the next thing that the process sends. Cancel safe.
    pub async fn advance(&mut self) -> Result<(), End> {
        runtime::pace().await;
        for pid in self.keeper.discarded.drain(..) {
            self.process.send(Peer::Supervisor, Frame::new(&ToSupervisor::Discard { pid }, ""));
        }
        let held = self.desk.outbox.full_since().is_some();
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

    /// Deals with what the supervisor has said by now. Channels are read in turn, so the kernel's answer can overtake it.
    pub async fn catch_up_with_supervisor(&mut self) -> Result<(), End> {
        while let Some(incoming) =
            poll_immediate(poll_fn(|context| self.process.poll_channel(Peer::Supervisor, context))).await
        {
            self.receive(incoming)?;
        }
        Ok(())
    }

    pub(super) fn receive(&mut self, incoming: Incoming) -> Result<(), End> {
        let corrupt = |error: FrameError| End::Corrupt(error.to_string());
        match incoming {
            Incoming::Output(stream, bytes) => self.output(stream, &bytes, false),
            Incoming::Frame(Peer::Kernel | Peer::Callers, frame) => {
                self.hear_kernel(frame.parse().map_err(corrupt)?, frame.body).map_err(corrupt)?;
            }
            Incoming::Frame(Peer::Supervisor, frame) => match frame.parse().map_err(corrupt)? {
                FromSupervisor::Interrupted => {
                    self.interrupts_under_way = self.interrupts_under_way.saturating_sub(1);
                    // Only now, so that the main thread hears of the abort once, from the signal.
                    let replies = self.calls.abort_those_of(self.sequence);
                    self.reply(replies);
                }
                FromSupervisor::OverLimit { request } => {
                    let is_running = request == self.sequence && self.running_cell.is_some();
                    if let Some(active) = self.active.as_mut().filter(|_| is_running) {
                        active.ladder.stop(StopReason::Memory, Moment::now());
                    }
                }
                FromSupervisor::Killing { limit, is_kernel: true, .. } => self.killed_for = Some(limit),
                FromSupervisor::Killing { limit, pid, .. } => {
                    let limit = crate::types::size(limit);
                    let line =
                        format!("Process {pid} was killed: the kernel's processes were past their limit of {limit}.");
                    self.background
                        .write(Field::Stdout, &notice_line(&line, self.background.is_mid_line(Field::Stdout)));
                }
                FromSupervisor::Swept => self.swept = true,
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
                    active.event(&self.desk, &body);
                }
                self.reply(call.map(receipt));
            }
            FromKernel::Call { call, kind, cell, blocks_cell } => {
                self.fence(false);
                // The first report comes a moment after the call.
                self.waits_until.get_or_insert_with(|| Moment::now() + WAITING_LEASE);
                let caller = self.active.as_mut().filter(|active| cell == self.sequence && active.done.is_none());
                let refusal = self.calls.open(call, kind, cell, blocks_cell, &body, caller);
                self.reply(refusal);
            }
            FromKernel::Waiting { is_waiting } => {
                self.waits_until = Some(Moment::now() + if is_waiting { WAITING_LEASE } else { Duration::ZERO });
            }
            FromKernel::Cancel { call } => {
                let reply = self.calls.cancel(call);
                self.reply(reply);
            }
            FromKernel::Installed(offer) => self.calls.installer.confirm(offer),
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
            _ if text.is_empty() => {}
            Some(active) if active.done.is_none() => active.write(&self.desk, stream, text),
            _ => self.background.write(stream.into(), &text),
        }
    }
}
