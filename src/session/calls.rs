//! Calls from Python to the host. Each gets exactly one reply, and values pass through as JSON and bytes that we never read.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use bytes::Bytes;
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

/// A value, or an error's message.
pub type CallReply = Result<Bytes, String>;

const MAX_REPLY_BYTES: usize = MAX_FRAME_BYTES - 256;

/// The host's answers, on their way to the session.
#[derive(Default)]
pub struct CallReplies {
    answers: Mutex<VecDeque<(CallId, CallReply)>>,
    arrived: Notify,
    last_id: AtomicU32,
    /// The raw bytes of open calls, until the host takes them.
    bytes: Mutex<BTreeMap<CallId, Bytes>>,
}

impl CallReplies {
    pub fn push(&self, call: CallId, answer: CallReply) {
        self.answers.lock().push_back((call, answer));
        self.arrived.notify_one();
    }

    pub fn take_bytes(&self, call: CallId) -> Option<Bytes> {
        self.bytes.lock().remove(&call)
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
    work: Option<AbortOnDropHandle<()>>,
    /// The payload of an install, while the host is asked whether it approves of these requirements.
    approval: Option<(String, Vec<String>)>,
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

fn reply(call: u64, outcome: CallOutcome, body: impl Into<Bytes>) -> Frame {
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

    /// Passes a call on to the host, unless the engine answers its kind. `id` is the running request, if the call is its own.
    pub fn open(
        &mut self,
        number: u64,
        kind: String,
        cell: Sequence,
        blocks_cell: bool,
        body: Bytes,
        id: Option<RequestId>,
    ) {
        let call = self.host.replies.last_id.fetch_add(1, Ordering::Relaxed);
        let end = memchr::memchr(0, &body);
        let payload: String = String::from_utf8_lossy(&body[..end.unwrap_or(body.len())]).into();
        let mut approval = None;
        let work = if kind == INSTALL_CALL
            && let Some(requirements) = self.host.installer.to_approve(&payload)
        {
            let question = serde_json::json!({ "requirements": requirements }).to_string();
            self.host.events.push(Event::Call { call, id, kind, payload: question, has_bytes: false }, 0);
            approval = Some((payload, requirements));
            None
        } else if kind == INSTALL_CALL {
            Some(self.answer_with(call, self.host.installer.clone().answer(payload)))
        } else if kind == READ_CALL {
            let folder = self.host.output_folder.clone();
            Some(self.answer_with(call, runtime::blocking(move || folder.answer_read(&payload))))
        } else {
            self.host.replies.bytes.lock().extend(end.map(|end| (call, body.slice(end + 1..))));
            self.host.events.push(Event::Call { call, id, kind, payload, has_bytes: end.is_some() }, body.len());
            None
        };
        self.calls.insert(call, Call { number, cell, work, approval });
        self.ids.insert(number, call);
        self.blocking = blocks_cell.then_some(call).or(self.blocking);
        *self.counts.entry(cell).or_default() += 1;
    }

    fn answer_with(
        &self,
        call: CallId,
        answer: impl Future<Output = Result<String, String>> + Send + 'static,
    ) -> AbortOnDropHandle<()> {
        let host = self.host.clone();
        AbortOnDropHandle::new(tokio::spawn(async move {
            host.replies.push(call, runtime::catching(answer).await.flatten().map(Bytes::from))
        }))
    }

    fn close(&mut self, id: CallId) -> Option<Call> {
        let call = self.calls.remove(&id)?;
        self.ids.remove(&call.number);
        self.host.replies.take_bytes(id);
        if let Some(count) = self.counts.remove(&call.cell).filter(|&count| count > 1) {
            self.counts.insert(call.cell, count - 1);
        }
        Some(call)
    }

    /// Gives nothing for a late answer, nor for a verdict on an install, which goes on to the installer.
    pub fn answer(&mut self, id: CallId, answer: CallReply) -> Option<Frame> {
        if let (Some((payload, requirements)), Ok(verdict)) = (self.calls.get_mut(&id)?.approval.take(), &answer) {
            if verdict == "true" {
                self.host.installer.approve(requirements);
            }
            self.calls.get_mut(&id)?.work = Some(self.answer_with(id, self.host.installer.clone().answer(payload)));
            return None;
        }
        let Call { number, .. } = self.close(id)?;
        let bytes = answer.as_ref().map_or_else(String::len, Bytes::len);
        if bytes > MAX_REPLY_BYTES {
            let message = format!("the host's reply is {bytes} bytes, past the limit of 64 MiB");
            return Some(reply(number, CallOutcome::Error, message));
        }
        Some(match answer {
            Err(message) => reply(number, CallOutcome::Error, message),
            Ok(value) => reply(number, CallOutcome::Value, value),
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
