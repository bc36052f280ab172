//! One attempt at a run, as a pure state machine: events in, actions out.
//!
//! Invariant: nothing takes effect before the journal has it. A call is launched only once it is committed, together
//! with the number of calls that the script had made when it went idle. A result is delivered only once it is
//! committed.
//!
//! A script is a function of its start and of its results in order. So a replay makes every call that an earlier
//! attempt can have launched, and the machine launches none until the replay has matched the whole record.
//!
//! What can still fail: a call that was committed but not yet launched counts as interrupted, since the journal cannot
//! tell the two apart.

mod history;
#[cfg(test)]
mod simulation;

use std::collections::HashSet;
use std::mem::take;

pub use history::History;

use super::record::{
    Call, CallId, CallResult, CallStatus, Failure, Kind, ListedCall, Millis, Record, Start, StoreChanges,
};

/// How a script ended: with its changes to the values that the conversation stores, or with a failure.
pub type Verdict = Result<StoreChanges, Failure>;

/// What the machine is told.
pub enum Event {
    /// The script has made a call.
    Issued {
        kind: Kind,
        name: String,
        args: Option<String>,
    },
    /// The script can go no further without another result. If it is stuck, none would help.
    Idle {
        is_stuck: bool,
    },
    Ended(Verdict),
    /// A launched call has its result.
    Finished(CallResult),
    /// The last commit is stored.
    Committed,
    /// A deadline, an abort, a limit or the death of the script's process.
    Stop(Failure),
}

/// What the machine wants done, in this order.
pub enum Action {
    /// Append these to the journal. No other commit follows until [`Event::Committed`].
    Commit {
        records: Vec<Record>,
        /// Whether they include a call of a tool that must not run twice, which is launched once they are stored.
        has_unsafe_call: bool,
    },
    Launch(Call),
    Deliver(CallResult),
    /// End the script's process, and abort the calls that are running.
    Halt,
    /// The last action.
    Conclude(Verdict),
}

enum Phase {
    /// Recorded results are being delivered.
    Replaying,
    Live,
    /// The verdict waits for a commit that is under way.
    Ending(Verdict),
    Over,
}

/// Pass it events with [`Self::handle`], and then call [`Self::decide`] for the actions.
pub struct Machine {
    phase: Phase,
    history: History,
    /// The tools that must not run twice.
    unsafe_tools: HashSet<String>,
    /// The tools that declare a return type, and so cannot resolve to the text of an error.
    structured_tools: HashSet<String>,
    clock: Millis,
    /// The calls that the script has made in this attempt.
    calls: Vec<Call>,
    /// How many calls have been queued for the journal, by this attempt or an earlier one.
    queued_calls: usize,
    /// How many results the script has been sent.
    delivered: usize,
    /// How many times the script has gone idle: once after its start, and once after each result.
    idles: usize,
    /// The records of calls and counts that await a commit.
    reports: Vec<Record>,
    /// The records of results that await a commit.
    results: Vec<Record>,
    committing: Option<Vec<Record>>,
    actions: Vec<Action>,
}

impl Machine {
    /// `now_unsafe` are the tools that are unsafe by today's definition, whatever they were at the start.
    pub fn new(start: &Start, history: History, now: Millis, now_unsafe: impl IntoIterator<Item = String>) -> Self {
        let tools = || start.catalogue.tools.iter();
        Self {
            phase: Phase::Replaying,
            unsafe_tools: tools().filter(|tool| !tool.safe).map(|tool| tool.name.clone()).chain(now_unsafe).collect(),
            structured_tools: tools().filter(|tool| tool.returns.is_some()).map(|tool| tool.name.clone()).collect(),
            clock: history.results.last().map_or(start.at, |result| result.at).max(now),
            queued_calls: history.calls.len(),
            history,
            calls: Vec::new(),
            delivered: 0,
            idles: 0,
            reports: Vec::new(),
            results: Vec::new(),
            committing: None,
            actions: Vec::new(),
        }
    }

    /// Takes one event. Once the script has ended, all but `Committed` are ignored.
    pub fn handle(&mut self, event: Event) {
        let is_running = matches!(self.phase, Phase::Replaying | Phase::Live);
        match event {
            Event::Committed => self.committed(),
            _ if !is_running => {}
            Event::Issued { kind, name, args } => self.calls.push(Call { id: self.calls.len() + 1, kind, name, args }),
            Event::Idle { is_stuck } => self.idle(is_stuck),
            Event::Ended(verdict) if matches!(self.phase, Phase::Replaying) => {
                let divergence = self.history.check_end(self.idles, &self.calls);
                self.end(divergence.and(verdict));
            }
            Event::Ended(verdict) => self.end(verdict),
            Event::Finished(result) if self.history.reserve_room(&result) => self.record_result(result),
            Event::Finished(result) => {
                // Listed as an error, since `cancelled` would hide that it ran.
                let error = Some("The call ran, but the run had no room for its result".into());
                self.history.note_finished(&CallResult { error, ..result });
                self.end(Err(Failure::new("RangeError", history::TOO_MANY_RESULTS)));
            }
            Event::Stop(failure) => self.end(Err(failure)),
        }
    }

    /// The actions for the events so far. Events that are handled before one call of this share a commit.
    pub fn decide(&mut self) -> Vec<Action> {
        if self.committing.is_none() {
            match std::mem::replace(&mut self.phase, Phase::Over) {
                Phase::Ending(verdict) => self.actions.push(Action::Conclude(verdict)),
                Phase::Over => {}
                running => {
                    self.phase = running;
                    self.commit();
                }
            }
        }
        take(&mut self.actions)
    }

    /// Whether the script is computing, rather than waiting for a result.
    pub fn is_busy(&self) -> bool {
        self.idles <= self.delivered
    }

    fn commit(&mut self) {
        // Hold back calls and counts while the script is busy, since it is about to add more or to end. Results are
        // committed at once.
        let is_due = matches!(self.phase, Phase::Live) && !self.is_busy();
        let mut records = if is_due { take(&mut self.reports) } else { Vec::new() };
        records.append(&mut self.results);
        if records.is_empty() {
            return;
        }
        let has_unsafe_call = records.iter().any(|record| matches!(record, Record::Call(call) if self.is_unsafe(call)));
        self.committing = Some(records.clone());
        self.actions.push(Action::Commit { records, has_unsafe_call });
    }

    fn committed(&mut self) {
        let records = self.committing.take().unwrap_or_default();
        if !matches!(self.phase, Phase::Live) {
            return;
        }
        // A commit lists calls before results. So calls are launched before a delivery could let the script end.
        for record in records {
            match record {
                Record::Call(call) => self.actions.push(Action::Launch(call)),
                Record::Result(result) => self.deliver(result),
                _ => {}
            }
        }
    }

    fn deliver(&mut self, result: CallResult) {
        self.delivered += 1;
        self.actions.push(Action::Deliver(result));
    }

    fn is_unsafe(&self, call: &Call) -> bool {
        call.kind == Kind::Tool && self.unsafe_tools.contains(&call.name)
    }

    fn record_result(&mut self, result: CallResult) {
        // The script's clock never goes back, whatever the system's does.
        self.clock = self.clock.max(result.at);
        self.history.note_finished(&result);
        self.results.push(Record::Result(CallResult { at: self.clock, ..result }));
    }

    fn idle(&mut self, is_stuck: bool) {
        if !self.is_busy() {
            return;
        }
        let after = self.idles;
        self.idles += 1;
        let count = Record::Count { after, calls: self.calls.len() };
        if matches!(self.phase, Phase::Replaying) {
            if let Err(divergence) = self.replay(after) {
                return self.end(Err(divergence));
            }
            if self.is_busy() {
                return self.reports.extend((!self.history.has_count(after)).then_some(count));
            }
            self.phase = Phase::Live;
        }
        if is_stuck {
            let message = "The script waits for something that can never happen: it has no call open";
            return self.end(Err(Failure::new("Error", message)));
        }
        self.reports.extend(self.calls[self.queued_calls..].iter().cloned().map(Record::Call));
        self.queued_calls = self.calls.len();
        self.reports.extend((!self.history.has_count(after)).then_some(count));
        self.history.take_unfinished().into_iter().for_each(|id| self.resume_call(id));
    }

    /// Checks a replay that has gone idle after `after` results, and delivers each recorded result whose call it has
    /// made again.
    fn replay(&mut self, after: usize) -> Result<(), Failure> {
        self.history.check_count(after, self.calls.len())?;
        while let Some(result) = self.history.take_result(self.delivered, &self.calls) {
            self.deliver(result);
        }
        if self.is_busy() { Ok(()) } else { self.history.check_stalled(after, &self.calls) }
    }

    /// Handles a call that was running when the last attempt ended: a safe one runs again, and an unsafe one fails.
    fn resume_call(&mut self, id: CallId) {
        let call = &self.calls[id - 1];
        if !self.is_unsafe(call) {
            return self.actions.push(Action::Launch(call.clone()));
        }
        let error = format!("Tool {} was interrupted and may have partially run", call.name);
        let value = (!self.structured_tools.contains(&call.name)).then(|| serde_json::json!(error).to_string());
        self.record_result(CallResult { id, value, error: Some(error), ..CallResult::default() });
    }

    fn end(&mut self, verdict: Verdict) {
        self.actions.clear();
        self.actions.push(Action::Halt);
        self.phase = Phase::Ending(verdict);
    }

    /// Every call of a tool, by any attempt. Where a replay diverged, the recorded call is listed, since that is the
    /// one that ran.
    pub fn listed_calls(&self) -> Vec<ListedCall> {
        let calls = self.history.calls.iter().chain(self.calls.iter().skip(self.history.calls.len()));
        let list = |call: &Call| {
            let (status, duration_ms, error) = match self.history.finished.get(&call.id) {
                None => (CallStatus::Cancelled, None, None),
                Some((duration_ms, None)) => (CallStatus::Ok, *duration_ms, None),
                Some((duration_ms, error)) => (CallStatus::Error, *duration_ms, error.clone()),
            };
            let args = call.args.clone().unwrap_or_default();
            ListedCall { id: call.id, name: call.name.clone(), args, status, duration_ms, error }
        };
        calls.filter(|call| call.kind == Kind::Tool).map(list).collect()
    }
}
