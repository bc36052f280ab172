//! The one path from the engine to the host, so that a request's output always arrives before its answer.

use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::Notify;

use super::calls::CallId;
use super::desk::Stage;
use super::request::RequestId;
use super::restore::RestoreReport;
use super::result::CellResult;
use super::undo::Undone;
use crate::error::Error;
use crate::output::{Part, Stream};
use crate::runtime::clock::Moment;
use crate::snapshot::{Checkpoint, Saved};

/// With this much waiting for the host, the kernel's output is left in its pipes.
const FULL_BYTES: usize = 64 << 10;

/// What any event counts for, so that a batch of small ones does not hold the event loop either.
const EVENT_BYTES: usize = 256;

#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Event {
    Stage {
        id: RequestId,
        stage: Stage,
    },
    /// A step within a stage.
    #[serde(rename = "stage")]
    Progress {
        id: RequestId,
        stage: String,
    },
    Stream {
        id: RequestId,
        name: Stream,
        text: String,
    },
    Display {
        id: RequestId,
        parts: Vec<Part>,
    },
    /// For `onEvent`.
    CellEvent {
        id: RequestId,
        json: String,
    },
    /// An agent message from a cell that has been answered.
    LateMessage {
        id: RequestId,
        json: String,
    },
    /// `id` is the cell that calls, unless it has been answered. `recovery_bytes` is what a recovery read may give.
    Call {
        call: CallId,
        id: Option<RequestId>,
        kind: String,
        payload: String,
        recovery_bytes: Option<usize>,
    },
    /// A start has succeeded, from this snapshot if there was one.
    Started {
        restore: Option<RestoreReport>,
    },
    /// For `process.emitWarning`.
    Warning {
        message: String,
    },
    CallCancelled {
        call: CallId,
    },
    Resolved {
        id: RequestId,
        value: Reply,
    },
    Rejected {
        id: RequestId,
        kind: &'static str,
        message: String,
    },
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Reply {
    Nothing,
    Names(Vec<String>),
    Json(String),
    Cell(Box<CellResult>),
    Saved(Box<Saved>),
    Checkpoints(Vec<Checkpoint>),
    Undone(Undone),
}

#[derive(Default)]
struct Waiting {
    events: Vec<Event>,
    bytes: usize,
    full_since: Option<Moment>,
}

pub struct Outbox {
    waiting: Mutex<Waiting>,
    /// Called when the first event arrives in an empty box.
    doorbell: Box<dyn Fn() + Send + Sync>,
    emptied: Notify,
}

impl Outbox {
    pub fn new(doorbell: Box<dyn Fn() + Send + Sync>) -> Self {
        Self { waiting: Mutex::default(), doorbell, emptied: Notify::new() }
    }

    /// `bytes` is how much of the kernel's output the event holds.
    pub fn push(&self, event: Event, bytes: usize) {
        let mut waiting = self.waiting.lock();
        let was_empty = waiting.events.is_empty();
        waiting.bytes += bytes + EVENT_BYTES;
        if waiting.bytes >= FULL_BYTES {
            waiting.full_since.get_or_insert_with(Moment::now);
        }
        match (waiting.events.last_mut(), event) {
            (Some(Event::Stream { id, name, text }), Event::Stream { id: next_id, name: next_name, text: more })
                if (*id, *name) == (next_id, next_name) =>
            {
                text.push_str(&more);
            }
            (_, event) => waiting.events.push(event),
        }
        drop(waiting);
        if was_empty {
            (self.doorbell)();
        }
    }

    pub fn settle(&self, id: RequestId, answer: Result<Reply, Error>) {
        let event = match answer {
            Ok(value) => Event::Resolved { id, value },
            Err(error) => Event::Rejected { id, kind: error.kind(), message: error.to_string() },
        };
        self.push(event, 0);
    }

    pub fn take(&self) -> Vec<Event> {
        let Waiting { events, full_since, .. } = std::mem::take(&mut *self.waiting.lock());
        if full_since.is_some() {
            self.emptied.notify_one();
        }
        events
    }

    pub fn full_since(&self) -> Option<Moment> {
        self.waiting.lock().full_since
    }

    /// Returns at some point after a full box has been emptied.
    pub async fn emptied(&self) {
        self.emptied.notified().await;
    }
}
