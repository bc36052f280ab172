//! Calls from Python to the host. Each gets exactly one reply, and values pass through as JSON text that we never read.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use super::Host;
use super::protocol::{CallOutcome, Sequence, ToCaller};
use crate::events::{CallId, Event, RequestId};
use crate::frame::{Frame, MAX_FRAME_BYTES};
use crate::output::READ_CALL;
use crate::packages::INSTALL_CALL;
use crate::runtime;

/// JSON, or an error's message.
type CallReply = Result<String, String>;

const MAX_REPLY_BYTES: usize = MAX_FRAME_BYTES - 256;

/// The host's answers, on their way to the session.
#[derive(Default)]
pub struct CallReplies {
    answers: Mutex<VecDeque<(CallId, CallReply)>>,
    arrived: Notify,
    last_id: AtomicU32,
}

impl CallReplies {
    pub fn push(&self, call: CallId, answer: CallReply) {
        self.answers.lock().push_back((call, answer));
        self.arrived.notify_one();
    }

    /// Cancel safe.
    pub async fn next(&self) -> (CallId, CallReply) {
        loop {
            if let Some(next) = self.answers.lock().pop_front() {
                return next;
            }
            self.arrived.notified().await;
        }
    }
}

struct Call {
    /// Python's own number for it.
    number: u64,
    cell: Sequence,
    /// Present if we answer it ourselves. The work stops when the call is closed.
    _work: Option<AbortOnDropHandle<()>>,
}

/// Methods give the frames that are to go to the callers.
pub struct OpenCalls {
    host: Arc<Host>,
    calls: BTreeMap<CallId, Call>,
    ids: BTreeMap<u64, CallId>,
    /// How many each request has open.
    counts: BTreeMap<Sequence, usize>,
    /// The call that the kernel's main thread is blocked in.
    blocking: Option<CallId>,
}

fn reply(call: u64, outcome: CallOutcome, body: String) -> Frame {
    Frame::new(&ToCaller { call, outcome }, body)
}

/// Answers a frame that was sent as a call only to keep it in order.
pub fn receipt(call: u64) -> Frame {
    reply(call, CallOutcome::Value, String::new())
}

impl OpenCalls {
    pub fn new(host: Arc<Host>) -> Self {
        Self { host, calls: BTreeMap::new(), ids: BTreeMap::new(), counts: BTreeMap::new(), blocking: None }
    }

    pub fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    pub fn any_of(&self, cell: Sequence) -> bool {
        self.counts.contains_key(&cell)
    }

    /// Whether `cell` itself is blocked in a call.
    pub fn blocks(&self, cell: Sequence) -> bool {
        self.blocking.and_then(|id| self.calls.get(&id)).is_some_and(|call| call.cell == cell)
    }

    /// Passes a call on to the host, unless the engine answers its kind. `id` is the running cell, if the call is that cell's.
    pub fn open(
        &mut self,
        number: u64,
        kind: String,
        cell: Sequence,
        blocks_cell: bool,
        payload: &[u8],
        id: Option<RequestId>,
    ) {
        let call = self.host.replies.last_id.fetch_add(1, Ordering::Relaxed);
        let (bytes, payload) = (payload.len(), String::from_utf8_lossy(payload).into());
        let work = if kind == INSTALL_CALL {
            Some(self.answer_with(call, self.host.installer.clone().answer(payload)))
        } else if kind == READ_CALL {
            let folder = self.host.output_folder.clone();
            Some(self.answer_with(call, runtime::blocking(move || folder.answer_read(&payload))))
        } else {
            self.host.events.push(Event::Call { call, id, kind, payload }, bytes);
            None
        };
        self.calls.insert(call, Call { number, cell, _work: work });
        self.ids.insert(number, call);
        self.blocking = blocks_cell.then_some(call).or(self.blocking);
        *self.counts.entry(cell).or_default() += 1;
    }

    fn answer_with(
        &self,
        call: CallId,
        answer: impl Future<Output = CallReply> + Send + 'static,
    ) -> AbortOnDropHandle<()> {
        let host = self.host.clone();
        AbortOnDropHandle::new(tokio::spawn(async move {
            host.replies.push(call, runtime::catching(answer).await.flatten())
        }))
    }

    fn close(&mut self, id: CallId) -> Option<Call> {
        let call = self.calls.remove(&id)?;
        self.ids.remove(&call.number);
        if let Some(count) = self.counts.remove(&call.cell).filter(|&count| count > 1) {
            self.counts.insert(call.cell, count - 1);
        }
        Some(call)
    }

    /// Gives nothing for a late answer.
    pub fn answer(&mut self, id: CallId, answer: CallReply) -> Option<Frame> {
        let Call { number, .. } = self.close(id)?;
        let (Ok(text) | Err(text)) = &answer;
        if text.len() > MAX_REPLY_BYTES {
            let message = format!("the host's reply is {} bytes, past the limit of 64 MiB", text.len());
            return Some(reply(number, CallOutcome::Error, message));
        }
        Some(match answer {
            Err(message) => reply(number, CallOutcome::Error, message),
            Ok(json) => reply(number, CallOutcome::Value, json),
        })
    }

    fn abort(&mut self, id: CallId) -> Option<Frame> {
        let call = self.close(id)?;
        self.host.events.push(Event::CallCancelled { call: id }, 0);
        Some(reply(call.number, CallOutcome::Aborted, String::new()))
    }

    pub fn cancel(&mut self, number: u64) -> Option<Frame> {
        self.abort(*self.ids.get(&number)?)
    }

    pub fn abort_those_of(&mut self, cell: Sequence) -> Vec<Frame> {
        let ids: Vec<_> = self.calls.iter().filter(|(_, call)| call.cell == cell).map(|(&id, _)| id).collect();
        ids.into_iter().filter_map(|id| self.abort(id)).collect()
    }

    /// The kernel is gone.
    pub fn cancel_all(&mut self) {
        while let Some((&id, _)) = self.calls.first_key_value() {
            self.abort(id);
        }
    }
}
