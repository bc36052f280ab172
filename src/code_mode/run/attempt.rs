//! One attempt at a run: performs the state machine's actions, and feeds it events from the guest, the host and the
//! clock.

use std::collections::{BTreeSet, HashSet};
use std::future::poll_fn;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{Fuse, FusedFuture};
use tokio::sync::mpsc::UnboundedReceiver;

use super::RunMessage;
use crate::code_mode::engine::Shared;
use crate::code_mode::guest::{Guest, GuestEvent};
use crate::code_mode::host::{self, RequestId};
use crate::code_mode::journal::{Commit, Fence, Journal};
use crate::code_mode::machine::{Action, Event, Machine, Verdict};
use crate::code_mode::output::Output;
use crate::code_mode::protocol::{FromGuest, Limits, Script, ScriptTool, ToGuest};
use crate::code_mode::record::{Call, CallId, CallResult, Failure, Kind, Millis, Start, now};
use crate::error::Error;
use crate::runtime::clock::{Moment, sleep_until};

/// A result, with its error and our header, must fit in one frame of 64 MiB.
const MAX_RESULT_BYTES: usize = 32 << 20;
/// A run's calls are kept in the host's memory, where the script's heap limit does not apply, and its result lists them
/// in one string.
const MAX_CALL_BYTES: usize = 128 << 20;
/// What each call counts for, besides its name and arguments.
const MIN_CALL_BYTES: usize = 256;

/// The failure of a run whose `AbortSignal` has fired.
pub fn aborted() -> Failure {
    Failure::new("AbortError", "The script was aborted")
}

/// Dropping an attempt kills its guest, and aborts its open calls.
pub struct Attempt<'a> {
    shared: &'a Shared,
    request: RequestId,
    start: &'a Start,
    guest: Guest,
    machine: &'a mut Machine,
    output: &'a mut Output,
    timers: BTreeSet<(Millis, CallId)>,
    steps: HashSet<CallId>,
    call_bytes: usize,
    /// The start of the script's current stretch of computing, which `busy_limit_ms` bounds.
    busy_since: Moment,
    /// The run's deadline, on a clock that stands still while the host is paused.
    deadline: Option<Moment>,
    is_halted: bool,
}

impl<'a> Attempt<'a> {
    /// `guest` must be ready, and not yet have a script.
    pub fn new(
        shared: &'a Shared,
        request: RequestId,
        start: &'a Start,
        guest: Guest,
        machine: &'a mut Machine,
        output: &'a mut Output,
    ) -> Self {
        let (timers, steps, call_bytes, is_halted) = Default::default();
        let busy_since = Moment::now();
        let deadline = start.deadline.map(|at| busy_since + Duration::from_millis(at.saturating_sub(now())));
        Self {
            shared,
            request,
            start,
            guest,
            machine,
            output,
            timers,
            steps,
            call_bytes,
            busy_since,
            deadline,
            is_halted,
        }
    }

    /// Runs the script to its verdict. Fails only if the journal cannot be written.
    pub async fn run(
        mut self,
        journal: &Journal,
        fence: &Fence,
        mut inbox: UnboundedReceiver<RunMessage>,
    ) -> Result<Verdict, Error> {
        self.send_script();
        let (mut commit, mut batch) = (std::pin::pin!(Fuse::terminated()), Vec::new());
        // Reset the timer only when it would fire too late. Most iterations move the deadline later, and an early
        // wake-up is harmless.
        let (mut alarm, mut alarm_at) = (std::pin::pin!(sleep_until(None)), None);
        loop {
            for action in self.machine.decide() {
                match action {
                    Action::Commit { records, has_unsafe_call } => {
                        let sync = has_unsafe_call && self.shared.options.syncs;
                        commit.set(journal.append(Commit::of(fence, records, sync)).fuse());
                    }
                    Action::Launch(call) => self.launch(&call),
                    Action::Deliver(result) => self.deliver(result),
                    Action::Halt => self.halt(),
                    Action::Conclude(verdict) => return Ok(verdict),
                }
            }
            if let Some(due) = self.next_alarm().filter(|&due| alarm_at.is_none_or(|at| due < at)) {
                alarm_at = Some(due);
                alarm.set(sleep_until(alarm_at));
            }
            tokio::select! {
                biased;
                committed = &mut commit, if !commit.is_terminated() => {
                    committed?;
                    self.machine.handle(Event::Committed);
                }
                () = &mut alarm, if alarm_at.is_some() => {
                    alarm_at = None;
                    self.check_clock();
                }
                1.. = inbox.recv_many(&mut batch, usize::MAX) => batch.drain(..).for_each(|message| self.on_host_message(message)),
                event = poll_fn(|context| self.guest.poll_next(context)) => {
                    if let Err(failure) = self.on_guest_event(event).await {
                        self.machine.handle(Event::Stop(failure));
                    }
                    // Yield now and then, or a guest that floods us would starve the other runs.
                    tokio::task::consume_budget().await;
                }
            }
        }
    }

    fn send_script(&mut self) {
        let Start { source, at, seed, catalogue, store, language, .. } = self.start;
        let tools = (catalogue.tools.iter())
            .map(|tool| ScriptTool {
                name: &tool.name,
                identifier: tool.identifier(*language),
                description: &tool.description,
            })
            .collect();
        let limits = Limits::new(self.shared.options.memory_limit_bytes);
        let script = Script { source, at: *at, seed: *seed, tools, globals: &catalogue.globals, store, limits };
        let json = serde_json::to_vec(&script).expect("a script is plain data");
        if json.len() > MAX_RESULT_BYTES {
            let message = "The script and the descriptions of its tools are past the limit of 32 MiB";
            return self.machine.handle(Event::Stop(Failure::new("RangeError", message)));
        }
        self.guest.send(&ToGuest::Start, json);
    }

    fn launch(&mut self, call: &Call) {
        match call.kind {
            Kind::Tool | Kind::Global => self.shared.host.emit(&host::Event::Call { request: self.request, call }),
            Kind::Timer => {
                self.timers.insert((call.args.as_deref().and_then(|at| at.parse().ok()).unwrap_or(0), call.id));
            }
            Kind::Step => {
                self.steps.insert(call.id);
                self.busy_since = Moment::now();
                self.guest.send(&ToGuest::Perform { id: call.id }, "");
            }
        }
    }

    fn deliver(&mut self, CallResult { id, at, value, error, resolves, .. }: CallResult) {
        self.busy_since = Moment::now();
        let error = error.as_deref().filter(|_| !resolves);
        self.guest.send(&ToGuest::Result { id, at, error }, value.unwrap_or_default());
    }

    fn halt(&mut self) {
        if !std::mem::replace(&mut self.is_halted, true) {
            // The verdict is fixed by now, so passing the output limit only drops this text.
            let _ = self.output.console(&self.guest.take_printed(), 0);
            self.guest.end();
            self.shared.host.emit(&host::Event::Halt { request: self.request });
        }
    }

    fn finish(&mut self, mut result: CallResult) {
        // An error travels in the frame's JSON header, where one control character takes six bytes.
        let bytes = result.value.as_ref().map_or(0, String::len) + 6 * result.error.as_ref().map_or(0, String::len);
        if bytes > MAX_RESULT_BYTES {
            let error = Some("The call ran, but its result is past the limit of 32 MiB".into());
            result = CallResult { value: None, error, resolves: false, ..result };
        }
        self.machine.handle(Event::Finished(CallResult { at: now(), ..result }));
    }

    fn on_host_message(&mut self, message: RunMessage) {
        match message {
            RunMessage::Finished(result) => self.finish(result),
            RunMessage::Aborted => self.machine.handle(Event::Stop(aborted())),
        }
    }

    async fn on_guest_event(&mut self, event: GuestEvent) -> Result<(), Failure> {
        match event {
            GuestEvent::Message(message, body) => self.on_script_message(message, &body),
            GuestEvent::Printed(text) => self.output.console(&text, 0),
            GuestEvent::Malformed(what) => Err(Failure::new("CrashError", format!("The script's process sent {what}"))),
            GuestEvent::Exited => {
                tracing::warn!(request = self.request, "a script's process ended unexpectedly");
                self.output.console(&self.guest.take_printed(), 0)?;
                Err(self.guest.failure().await)
            }
        }
    }

    fn on_script_message(&mut self, message: FromGuest, body: &Bytes) -> Result<(), Failure> {
        let text = String::from_utf8_lossy(body);
        let malformed =
            |error| Failure::new("CrashError", format!("The script's process sent a broken message: {error}"));
        match message {
            FromGuest::Call { kind, name } => {
                self.call_bytes += text.len() + name.len() + MIN_CALL_BYTES;
                if self.call_bytes > MAX_CALL_BYTES {
                    let message =
                        "The script's calls are past the limit of 128 MiB, at 256 bytes and its arguments for each";
                    return Err(Failure::new("RangeError", message));
                }
                self.machine.handle(Event::Issued { kind, name, args: (!text.is_empty()).then(|| text.into()) });
            }
            FromGuest::Idle { is_stuck } => {
                self.busy_since = Moment::now();
                self.machine.handle(Event::Idle { is_stuck });
            }
            FromGuest::Ask => {
                let question = serde_json::from_str(&text).map_err(malformed)?;
                let answer = self.start.catalogue.answer(&question, self.start.language);
                self.guest.send(&ToGuest::Answer, serde_json::to_vec(&answer).expect("an answer is plain data"));
            }
            FromGuest::Text => self.output.text(&text)?,
            FromGuest::Console => self.output.console(&text, 1)?,
            FromGuest::Image { mime_type } => self.output.image(mime_type, &text)?,
            FromGuest::Performed { id } if self.steps.remove(&id) => {
                self.busy_since = Moment::now();
                self.finish(CallResult { id, value: Some(text.into()), ..CallResult::default() });
            }
            FromGuest::End { failure } => {
                self.output.console(&self.guest.take_printed(), 0)?;
                let verdict = match failure {
                    Some(failure) => Err(failure),
                    None => Ok(serde_json::from_str(&text).map_err(malformed)?),
                };
                self.machine.handle(Event::Ended(verdict));
            }
            FromGuest::Ready { .. } | FromGuest::Performed { .. } => {}
        }
        Ok(())
    }

    fn busy_until(&self) -> Option<Moment> {
        let limit = Duration::from_millis(self.shared.options.busy_limit_ms);
        ((self.machine.is_busy() || !self.steps.is_empty()) && !limit.is_zero()).then(|| self.busy_since + limit)
    }

    fn next_alarm(&self) -> Option<Moment> {
        // Timers are on the wall clock, which can jump, so they are looked at again every second.
        let wait_ms = self.timers.first().map(|&(at, _)| at.saturating_sub(now()).min(1000));
        let timer = wait_ms.map(|ms| Moment::now() + Duration::from_millis(ms));
        [timer, self.deadline, self.busy_until()].into_iter().flatten().min().filter(|_| !self.is_halted)
    }

    fn check_clock(&mut self) {
        let timeout = |message| Event::Stop(Failure::new("TimeoutError", message));
        if let Some(deadline) = self.start.deadline.filter(|_| self.deadline <= Some(Moment::now())) {
            self.machine
                .handle(timeout(format!("The script timed out after {} ms", deadline.saturating_sub(self.start.at))));
        } else if self.busy_until().is_some_and(|until| until <= Moment::now()) {
            let limit = self.shared.options.busy_limit_ms;
            self.machine
                .handle(timeout(format!("The script timed out: it ran for {limit} ms without waiting for a call")));
        }
        while let Some(&(_, id)) = self.timers.first().filter(|&&(at, _)| at <= now()) {
            self.timers.pop_first();
            self.finish(CallResult { id, ..CallResult::default() });
        }
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        self.halt();
    }
}
