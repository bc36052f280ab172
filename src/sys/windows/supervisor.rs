//! The supervisor: a thread that interrupts the kernel, reports its exit and polls its memory.
//!
//! Elsewhere that is a process, `prelude/supervisor/`, and this one answers the same orders. It need not outlive the
//! host, since the job does the killing then.
//!
//! Invariant: an interrupt ends only processes of the job that the interrupted request started. What can still fail:
//! the clock ticks every 16 ms, so one that the cell before started in its last moment may count as this cell's.

use std::collections::BTreeSet;
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use serde::de::DeserializeOwned;
use tokio_util::codec::{Decoder, Encoder};
use windows_sys::Win32::Foundation::STATUS_CONTROL_C_EXIT;
use windows_sys::Win32::System::Threading::WaitForMultipleObjects;

use super::job::{self, Job, Process};
use super::memory_monitor::MemoryMonitor;
use super::named_pipe::End;
use super::shared_status::{Mark, SharedStatus};
use super::win32;
use crate::frame::{Frame, FrameCodec};
use crate::types::{Action, FromSupervisor, SnapshotCommand, ToSupervisor};

const WAKE_UP_PERIOD: Duration = Duration::from_millis(10);
const MAX_WAKE_UPS: u32 = 100;
/// Python also reports exceptions that a library goes on to handle, so only the end of the last request's is kept.
const MAX_CRASH_REPORT_BYTES: usize = 32 << 10;

/// The events that the kernel turns into signals, as `prelude/sys/windows/signals.py` explains.
pub struct Signals {
    pub interrupt: OwnedHandle,
    pub wake_up: OwnedHandle,
}

/// A pipe, and what has come from it so far.
struct Inbox {
    pipe: End,
    received: BytesMut,
    is_open: bool,
}

impl Inbox {
    fn fill(&mut self) {
        match self.pipe.read_waiting() {
            Ok(bytes) => self.received.extend(bytes),
            Err(_) => self.is_open = false,
        }
    }

    fn take<T: DeserializeOwned>(&mut self) -> Option<T> {
        FrameCodec.decode(&mut self.received).ok()??.parse().ok()
    }
}

pub struct Supervisor {
    job: Arc<Job>,
    /// `None` once its exit has been reported.
    kernel: Option<Arc<Process>>,
    status: SharedStatus,
    signals: Signals,
    host: Inbox,
    snapshots: Inbox,
    crash_report: Inbox,
    /// The request during which that text came.
    crash_report_request: u64,
    monitor: Option<MemoryMonitor>,
    wake_ups_left: u32,
    wake_up_due: Instant,
}

impl Supervisor {
    /// The `pipes` are the channels for supervision and for snapshots, and the one for a crash report.
    pub fn new(
        job: Arc<Job>,
        kernel: Arc<Process>,
        status: SharedStatus,
        signals: Signals,
        pipes: [End; 3],
        memory_bytes: Option<u64>,
    ) -> Self {
        let [host, snapshots, crash_report] =
            pipes.map(|pipe| Inbox { pipe, received: BytesMut::new(), is_open: true });
        let (kernel, monitor) = (Some(kernel), memory_bytes.map(MemoryMonitor::new));
        let (wake_ups_left, wake_up_due) = (0, Instant::now());
        Self {
            job,
            kernel,
            status,
            signals,
            host,
            snapshots,
            crash_report,
            crash_report_request: 0,
            monitor,
            wake_ups_left,
            wake_up_due,
        }
    }

    /// Returns when the host says to end, or closes its channel.
    pub fn run(mut self) {
        while self.obey() {
            self.report_exit();
            let due = [self.wake_kernel(), self.check_memory()].into_iter().flatten().min();
            self.wait(due);
        }
        if self.kill_all() {
            self.report(&FromSupervisor::Swept, &[]);
        }
    }

    fn wait(&mut self, until: Option<Instant>) {
        let mut handles: Vec<_> = self.kernel.iter().map(|kernel| kernel.handle.as_raw_handle()).collect();
        for inbox in [&mut self.host, &mut self.snapshots, &mut self.crash_report] {
            if inbox.is_open {
                match inbox.pipe.readable() {
                    Ok(event) => handles.push(event.as_raw_handle()),
                    Err(_) => return inbox.is_open = false,
                }
            }
        }
        let timeout = win32::milliseconds(until.map(|until| until - Instant::now()));
        // SAFETY: `self` keeps all of them open.
        unsafe { WaitForMultipleObjects(handles.len() as u32, handles.as_ptr(), 0, timeout) };
    }

    /// Says whether to go on.
    fn obey(&mut self) -> bool {
        self.read_crash_report();
        self.snapshots.fill();
        while let Some(SnapshotCommand { action, .. }) = self.snapshots.take() {
            // The other actions are for frozen copies.
            if matches!(action, Action::Interrupt) {
                win32::set(&self.signals.interrupt);
            }
        }
        self.host.fill();
        while let Some(order) = self.host.take() {
            match order {
                ToSupervisor::Interrupt { request } => self.interrupt(request),
                ToSupervisor::Retire { .. } => {
                    let is_done = self.kill_all();
                    self.report(&FromSupervisor::Retired { is_done }, &[]);
                }
                ToSupervisor::End => return false,
            }
        }
        self.host.is_open
    }

    fn interrupt(&mut self, request: u64) {
        if self.kernel.is_some() {
            self.status.set(Mark::Stop, request);
            self.status.set(Mark::Undelivered, 1);
            // Listed before the signal is sent, so that what the cell starts while it cleans up is spared.
            let started = if self.status.get(Mark::Begun) == request { self.started_by_request() } else { Vec::new() };
            win32::set(&self.signals.interrupt);
            // Ctrl+C would reach every process of the console, so these get the end that it would have given them.
            started.iter().for_each(|process| process.kill(STATUS_CONTROL_C_EXIT));
            (self.wake_ups_left, self.wake_up_due) = (MAX_WAKE_UPS, Instant::now() + WAKE_UP_PERIOD);
        }
        self.report(&FromSupervisor::Interrupted, &[]);
    }

    /// The processes that are younger than the request, except those of a server that an earlier cell left running.
    fn started_by_request(&self) -> Vec<Process> {
        let (kernel, begun_at) = (self.status.get(Mark::Kernel) as u32, self.status.get(Mark::BegunAt));
        let mut others = self.job.processes();
        others.sort_by_cached_key(Process::birth);
        // What is older than the kernel has started it, or is its console.
        others.drain(..others.iter().position(|process| process.pid == kernel).map_or(others.len(), |at| at + 1));
        let parents = if others.is_empty() { Default::default() } else { job::parents() };
        let mut spared = BTreeSet::new();
        others.retain(|process| {
            let is_spared =
                process.birth() < begun_at || parents.get(&process.pid).is_some_and(|it| spared.contains(it));
            spared.extend(is_spared.then_some(process.pid));
            !is_spared
        });
        others
    }

    /// Wakes the kernel until it has raised the latest interrupt. Returns when to call this again.
    fn wake_kernel(&mut self) -> Option<Instant> {
        let is_undelivered =
            self.status.get(Mark::Undelivered) != 0 && self.status.get(Mark::Begun) <= self.status.get(Mark::Stop);
        if self.wake_ups_left == 0 || self.kernel.is_none() || !is_undelivered {
            return None;
        }
        if Instant::now() >= self.wake_up_due {
            win32::set(&self.signals.wake_up);
            (self.wake_ups_left, self.wake_up_due) = (self.wake_ups_left - 1, Instant::now() + WAKE_UP_PERIOD);
        }
        Some(self.wake_up_due)
    }

    fn check_memory(&mut self) -> Option<Instant> {
        let monitor = self.monitor.as_mut().filter(|_| self.kernel.is_some())?;
        Some(monitor.check(&self.job, &self.status, |report| _ = send(&mut self.host.pipe, report, &[])))
    }

    fn read_crash_report(&mut self) {
        let request = self.status.get(Mark::Begun);
        if std::mem::replace(&mut self.crash_report_request, request) != request {
            self.crash_report.received.clear();
        }
        self.crash_report.fill();
        let text = &mut self.crash_report.received;
        drop(text.split_to(text.len().saturating_sub(MAX_CRASH_REPORT_BYTES)));
    }

    fn report_exit(&mut self) {
        let Some(status) = self.kernel.as_ref().and_then(|kernel| kernel.status()) else { return };
        self.kernel = None;
        self.read_crash_report();
        let crash_report = self.crash_report.received.split();
        self.report(&FromSupervisor::Exited { status, last_begun: self.status.get(Mark::Begun) }, &crash_report);
    }

    fn kill_all(&mut self) -> bool {
        let is_done = self.job.kill_and_wait();
        self.report_exit();
        is_done
    }

    fn report(&mut self, report: &FromSupervisor, body: &[u8]) {
        // If the host has closed the channel, the next read finds that.
        let _ = send(&mut self.host.pipe, report, body);
    }
}

fn send(pipe: &mut End, report: &FromSupervisor, body: &[u8]) -> io::Result<()> {
    let mut encoded = BytesMut::new();
    FrameCodec.encode(Frame::new(report, body.to_vec()), &mut encoded).expect("a report is small");
    pipe.write_all(&encoded)
}
