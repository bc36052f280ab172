//! One process from spawn to reaping: what is known of it, and the requests that are put to it.

mod ending;
mod listening;

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

pub use self::ending::Remains;
use super::active::Active;
use super::calls::OpenCalls;
use super::death::End;
use super::desk::Desk;
use super::protocol::{Done, Sequence, Task, ToKernel};
use super::request::RequestId;
use super::stop::Pause;
use crate::frame::Frame;
use crate::output::{Capture, Decoder, StderrLog};
use crate::process::{Peer, Process, ToSupervisor};
use crate::runtime::clock::{Moment, timeout};
use crate::snapshot::Keeper;

/// The supervisor confirms an interrupt at once, unless it is dead in all but name.
const SETTLE_WAIT: Duration = Duration::from_secs(5);
/// A host that leaves its events for longer than this is blocked or in a debugger, rather than slow.
const SLOWEST_READER: Duration = Duration::from_millis(100);
/// How long a report that the cell waits for its calls holds. Code that keeps the GIL stops the reports.
const WAITING_LEASE: Duration = Duration::from_secs(1);
/// How many answered cells are remembered for their late messages. `ts/kernel/engine.ts` keeps as many callbacks.
const LATE_LISTENERS: usize = 256;

/// The supervisor's word on the kernel's exit.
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
    /// Until when the running request is taken to be waiting for the calls that its threads and tasks have open.
    waits_until: Option<Moment>,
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
    /// The limit for which the supervisor has killed the kernel.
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
            waits_until: None,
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
        (self.working, self.was_interrupted, self.waits_until) = (true, false, None);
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

    /// Waits for the supervisor to confirm the interrupts of a request that has ended.
    pub async fn settle(&mut self) -> Result<(), End> {
        while !self.working && self.interrupts_under_way > 0 {
            timeout(SETTLE_WAIT, self.advance()).await.ok_or(End::HungUp)??;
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
            self.process.send(Peer::Supervisor, Frame::new(&ToSupervisor::Interrupt { request: self.sequence }, ""));
        }
    }

    /// Stops waiting for the request. If it is still running, what it writes from now on is background.
    pub fn take_active(&mut self) -> Option<Active> {
        if self.working {
            self.fence(true);
        }
        self.active.take()
    }

    /// Why the running request's time is not passing, if so, and when that may change although nothing arrives.
    pub fn pause(&self, now: Moment) -> (Option<Pause>, Option<Moment>) {
        let unread_from = self.desk.outbox.full_since().map(|since| since + SLOWEST_READER);
        let waits_until = self.waits_until.filter(|&until| now < until && self.calls.any_of(self.sequence));
        let pause = if unread_from.is_some_and(|from| from <= now) {
            Some(Pause::HostBlocked)
        } else {
            (waits_until.is_some() || self.calls.blocks(self.sequence)).then_some(Pause::HostCall)
        };
        (pause, unread_from.filter(|&from| now < from).into_iter().chain(waits_until).min())
    }
}
