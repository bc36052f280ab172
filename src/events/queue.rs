//! The one path from the engine to the host, so that a request's output always arrives before its answer.

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Event, Reply, RequestId};
use crate::error::Error;
use crate::runtime::clock::Moment;

/// With this much waiting for the host, the kernel's output is left in its pipes.
const FULL_BYTES: usize = 64 << 10;

/// What any event counts for, so that a batch of small ones does not hold the event loop either.
const EVENT_BYTES: usize = 256;

#[derive(Default)]
struct Waiting {
    events: Vec<Event>,
    bytes: usize,
    full_since: Option<Moment>,
}

pub struct EventQueue {
    waiting: Mutex<Waiting>,
    /// Called when the first event arrives in an empty queue.
    notify: Box<dyn Fn() + Send + Sync>,
    /// The request whose listener has asked for no more output for now.
    held: Mutex<Option<RequestId>>,
    room: Notify,
}

impl EventQueue {
    pub fn new(notify: Box<dyn Fn() + Send + Sync>) -> Self {
        Self { waiting: Mutex::default(), notify, held: Mutex::default(), room: Notify::new() }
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
            (self.notify)();
        }
    }

    pub fn answer(&self, id: RequestId, answer: Result<Reply, Error>) {
        let event = match answer {
            Ok(value) => Event::Resolved { id, value },
            Err(error) => Event::Rejected { id, error: error.into() },
        };
        self.push(event, 0);
    }

    pub fn take(&self) -> Vec<Event> {
        let Waiting { events, full_since, .. } = std::mem::take(&mut *self.waiting.lock());
        if full_since.is_some() {
            self.room.notify_one();
        }
        events
    }

    pub fn full_since(&self) -> Option<Moment> {
        self.waiting.lock().full_since
    }

    pub fn hold(&self, id: RequestId) {
        *self.held.lock() = Some(id);
    }

    pub fn release(&self, id: RequestId) {
        if self.held.lock().take_if(|held| *held == id).is_some() {
            self.room.notify_one();
        }
    }

    pub fn is_held(&self, id: RequestId) -> bool {
        *self.held.lock() == Some(id)
    }

    /// Returns at some point after a full queue has been emptied, or a request released.
    pub async fn has_room(&self) {
        self.room.notified().await;
    }
}
