//! The events that code mode sends to the host, and the calls to the host's store that await an answer.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use serde::Serialize;
use serde_json::Value;
use tokio::sync::oneshot;

use super::record::{Call, RunResult};
use crate::error::Rejection;

/// Chosen by the host, and given back with every event of that request.
pub type RequestId = u32;

/// All that the engine tells the host.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Event<'a> {
    /// Run this tool or global.
    Call {
        request: RequestId,
        call: &'a Call,
    },
    /// Abort the calls of this run that have not finished.
    Halt {
        request: RequestId,
    },
    /// Call this method of the host's own store.
    Store {
        ticket: u32,
        method: &'a str,
        #[cfg_attr(test, ts(type = "unknown[]"))]
        args: Value,
    },
    Resolved {
        request: RequestId,
        value: Answer,
    },
    Rejected {
        request: RequestId,
        error: Rejection,
    },
}

/// What a request resolves to.
#[derive(Serialize)]
#[serde(untagged)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Answer {
    Nothing,
    Result(RunResult),
    RunIds(Vec<String>),
}

/// The engine's connection to the host. It is used only on the engine's thread.
pub struct Host {
    /// Gets each event as JSON, and must not block.
    listener: Box<dyn Fn(String)>,
    last_ticket: Cell<u32>,
    pending_store_calls: RefCell<HashMap<u32, oneshot::Sender<Result<String, String>>>>,
}

impl Host {
    pub fn new(listener: Box<dyn Fn(String)>) -> Self {
        Self { listener, last_ticket: Cell::default(), pending_store_calls: RefCell::default() }
    }

    /// Sends an event to the host, without waiting.
    pub fn emit(&self, event: &Event<'_>) {
        (self.listener)(serde_json::to_string(event).expect("events are plain data"));
    }

    /// Calls a method of the host's store. Returns its result as JSON, or the message of what it threw.
    pub async fn ask_store(&self, method: &str, args: Value) -> Result<String, String> {
        let (ticket, (sender, answer)) = (self.last_ticket.get().wrapping_add(1), oneshot::channel());
        self.last_ticket.set(ticket);
        self.pending_store_calls.borrow_mut().insert(ticket, sender);
        self.emit(&Event::Store { ticket, method, args });
        answer.await.map_err(|error| error.to_string())?
    }

    /// Completes the [`Self::ask_store`] that has this ticket.
    pub fn answered(&self, ticket: u32, answer: Result<String, String>) {
        if let Some(sender) = self.pending_store_calls.borrow_mut().remove(&ticket) {
            // The receiver is gone if its run has been suspended meanwhile.
            let _ = sender.send(answer);
        }
    }
}
