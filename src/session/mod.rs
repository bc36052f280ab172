//! One kernel process, from its spawn to its reaping: the requests that are put to it, and all that it sends back.

mod active;
mod calls;
mod copies;
mod end;
mod protocol;
mod receive;
mod request;
mod revival;
mod stop;

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

pub use active::{ActiveRequest, Limits, Listeners};
use bytes::Bytes;
use calls::OpenCalls;
pub use calls::{CallReplies, CallReply};
pub use copies::{FrozenCopy, SnapshotChannel};
pub use end::{End, SessionEnd};
use protocol::Sequence;
pub use protocol::{Done, Edit, FailureKind, FromKernel, SaveOrder, StateStep, SuspectValue, Task};
pub use request::{Fault, Progress};
pub use revival::ForkedProcess;
use stop::Pause;
pub use stop::{Step, StopPolicy, StopReason};

use crate::events::EventQueue;
use crate::frame::Frame;
use crate::output::{Capture, Decoder, OutputFolder, StderrLog};
use crate::packages::Installer;
use crate::process::{Peer, Process};
use crate::runtime::clock::{Moment, timeout};
use crate::sys::Socket;
use crate::types::ToSupervisor;
use crate::types::{CellStatus, Tie};

/// The supervisor confirms an interrupt at once. One that takes longer than this is as good as dead.
const CONFIRMATION_WAIT: Duration = Duration::from_secs(5);
/// A host that leaves its events unread for longer than this is blocked or in a debugger, rather than slow.
const SLOWEST_READER: Duration = Duration::from_millis(100);
/// How long a report that the cell waits for its calls holds. Code that keeps the GIL stops the reports.
const WAITING_LEASE: Duration = Duration::from_secs(1);

/// What the sessions of one provisioner need of the host.
pub struct Host {
    /// The MIME types that a display carries as data for the host, rather than as output.
    pub data_types: Vec<String>,
    pub events: Arc<EventQueue>,
    pub replies: Arc<CallReplies>,
    pub installer: Installer,
    pub output_folder: Arc<OutputFolder>,
}

/// A cell that is over, for the history.
pub struct FinishedCell {
    pub number: u64,
    pub code: Bytes,
    pub status: CellStatus,
    pub copy: Option<FrozenCopy>,
    /// The variables that it may have changed. Empty unless it was watched.
    pub changed: Vec<String>,
    /// Those of them that it bound to other objects.
    pub assigned: Vec<String>,
}

impl FinishedCell {
    /// One that left no copy, and of whose changes nothing is known.
    pub fn new(number: u64, code: Bytes, status: CellStatus) -> Self {
        Self { number, code, status, copy: None, changed: Vec::new(), assigned: Vec::new() }
    }
}

/// The cell that the kernel is working on, even if nobody waits for it.
pub struct RunningCell {
    pub number: u64,
    pub code: Bytes,
    /// Whether the kernel has been asked what it changes.
    pub is_watched: bool,
}

/// The supervisor's report of the kernel's exit.
struct Exited {
    status: i32,
    last_begun: Sequence,
    crash_report: Bytes,
}

pub struct Session {
    process: Process,
    host: Arc<Host>,
    pub snapshots: Arc<SnapshotChannel>,
    /// The kernel's own number for itself, once it is ready.
    pub pid: Option<u32>,
    pub active: Option<ActiveRequest>,
    /// Output that belongs to no running cell.
    pub background: Capture,
    /// The user's variables, underscore names included.
    pub names: Vec<String>,
    pub running_cell: Option<RunningCell>,
    /// It must be taken before the next cell begins.
    pub finished_cell: Option<FinishedCell>,
    pub stderr_log: Option<StderrLog>,
    /// The memory limit for which the supervisor has killed the kernel.
    pub killed_for: Option<u64>,
    was_interrupted: bool,
    calls: OpenCalls,
    /// Until when the running request is taken to be waiting for the calls that its threads and tasks have open.
    waits_until: Option<Moment>,
    /// For stdout, stderr and background frames.
    decoders: [Decoder; 3],
    sequence: Sequence,
    /// Whether the kernel has yet to answer `sequence`.
    is_working: bool,
    /// Interrupts that may not have landed yet, and could hit the next request.
    interrupts_under_way: u32,
    exited: Option<Exited>,
    /// Whether the supervisor has reported that none of its descendants is left.
    is_swept: bool,
    /// The supervisor's answer to the last order to revive a frozen copy.
    revival: Option<Result<u32, Tie>>,
    retirements_under_way: u32,
    /// Whether a process has outlived the last of those.
    has_survivors: bool,
}

impl Session {
    /// Its first request is the handshake, which gets whatever the interpreter writes until it is ready.
    pub fn new((process, snapshots): (Process, Socket), host: Arc<Host>, background: Capture) -> Self {
        let mut session = Self {
            process,
            calls: OpenCalls::new(host.clone()),
            host,
            snapshots: SnapshotChannel::new(snapshots),
            pid: None,
            active: None,
            background,
            names: Vec::new(),
            running_cell: None,
            finished_cell: None,
            stderr_log: None,
            killed_for: None,
            was_interrupted: false,
            waits_until: None,
            decoders: Default::default(),
            sequence: 0,
            is_working: true,
            interrupts_under_way: 0,
            exited: None,
            is_swept: false,
            revival: None,
            retirements_under_way: 0,
            has_survivors: false,
        };
        session.active = Some(session.new_request(&Limits::default()));
        session
    }

    pub fn is_remote(&self) -> bool {
        self.process.is_remote()
    }

    pub fn local_pid(&self) -> Option<u32> {
        self.process.local_pid(self.pid?)
    }

    pub fn has_supervisor(&self) -> bool {
        self.process.is_open(Peer::Supervisor)
    }

    /// For the process of a fork, whose last request had that number.
    pub fn numbering_from(self, sequence: Sequence) -> Self {
        Self { sequence, ..self }
    }

    pub fn owns(&self, copy: &FrozenCopy) -> bool {
        Arc::ptr_eq(&self.snapshots, &copy.channel)
    }

    /// Whether anybody has a handle on one of its frozen copies.
    pub fn has_copies(&self) -> bool {
        Arc::strong_count(&self.snapshots) > 1
    }

    /// For after a wait that does not stop at the kernel's exit.
    pub fn check_alive(&self) -> Result<(), End> {
        if self.exited.is_none() && self.has_supervisor() { Ok(()) } else { Err(End::Died) }
    }

    pub fn installs(&self) -> u64 {
        self.host.installer.install_count()
    }

    pub fn has_packages(&self) -> bool {
        self.host.installer.has_packages()
    }

    pub fn has_open_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    /// Whether the next request may begin.
    pub fn is_free(&self) -> bool {
        !self.is_working && self.interrupts_under_way == 0
    }

    pub fn public_names(&self) -> impl Iterator<Item = &String> {
        self.names.iter().filter(|name| !name.starts_with('_'))
    }

    /// Sends part of a blob that the active request announced, and waits until it has gone out.
    pub async fn send_chunk(&mut self, content: Vec<u8>) {
        self.process.send(Peer::Kernel, Frame { header: Bytes::new(), body: content.into() });
        poll_fn(|context| self.process.poll_sent(Peer::Kernel, context)).await;
    }

    pub fn interrupt(&mut self) {
        if self.is_working {
            self.interrupts_under_way += 1;
            self.was_interrupted = true;
            self.process.send(Peer::Supervisor, Frame::new(&ToSupervisor::Interrupt { request: self.sequence }, ""));
        }
    }

    /// Waits for the supervisor to confirm the interrupts of a request that has ended.
    pub async fn await_interrupts(&mut self) -> Result<(), End> {
        while !self.is_working && self.interrupts_under_way > 0 {
            timeout(CONFIRMATION_WAIT, self.advance()).await.ok_or(End::HungUp)??;
        }
        Ok(())
    }

    /// Why the running request's time is not passing, if so, and when that may change although nothing arrives.
    fn pause(&self, now: Moment) -> (Option<Pause>, Option<Moment>) {
        let unread_from = self.host.events.full_since().map(|since| since + SLOWEST_READER);
        let waits_until = self.waits_until.filter(|&until| now < until && self.calls.any_of(self.sequence));
        let pause = if unread_from.is_some_and(|from| from <= now) {
            Some(Pause::HostBlocked)
        } else {
            (waits_until.is_some() || self.calls.blocks(self.sequence)).then_some(Pause::HostCall)
        };
        (pause, unread_from.filter(|&from| now < from).into_iter().chain(waits_until).min())
    }
}
