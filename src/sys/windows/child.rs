//! Starts a kernel or a guest in a job of its own, with a thread of ours as its supervisor.

use std::io::{self, Write};
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::sync::Arc;
use std::time::Duration;

use windows_sys::Win32::Foundation::{
    STATUS_ACCESS_VIOLATION, STATUS_CONTROL_C_EXIT, STATUS_DLL_NOT_FOUND, STATUS_HEAP_CORRUPTION,
    STATUS_ILLEGAL_INSTRUCTION, STATUS_INTEGER_DIVIDE_BY_ZERO, STATUS_STACK_BUFFER_OVERRUN, STATUS_STACK_OVERFLOW,
};

use super::job::{Job, KILLED, Process};
use super::named_pipe::{self, End};
use super::shared_status::SharedStatus;
use super::supervisor::{Signals, Supervisor};
use super::win32;
use crate::sys::{Command, Supervision};

/// The prelude comes on stdin, since the one line that reads it cannot use an overlapped handle.
pub const PRELUDE_DESCRIPTOR: i32 = 0;
/// Lists the inherited handles, in the order in which `prelude/sys/windows/inherited.py` reads them. A virtual
/// environment's `python.exe` starts the real one, which gets the same handles but perhaps not the descriptors.
const HANDLES_VARIABLE: &str = "IPYTHON_PROVISIONER_HANDLES";

/// A child process, and the job that holds its descendants.
pub struct Child {
    job: Arc<Job>,
    process: Arc<Process>,
}

impl Child {
    /// `handles` are stdout, stderr and the channels for control, supervision, replies and snapshots. Also returns what
    /// is left of the preamble, for the caller to send on the control channel.
    pub fn spawn_supervised<'a>(
        command: &Command,
        handles: Vec<OwnedHandle>,
        supervision: Supervision<'a>,
    ) -> io::Result<(Self, &'a [&'a [u8]])> {
        let [stdout, stderr, control, orders, replies, snapshots] =
            <[_; 6]>::try_from(handles).expect("a process has two streams and four channels");
        let (stdin, mut preamble_pipe) = io::pipe()?;
        let (crash_report, their_crash_report) = named_pipe::from_child()?;
        let (status, status_memory) = SharedStatus::new()?;
        let (interrupt, wake_up) = (win32::event(false)?, win32::event(false)?);
        // Our own handles to what both sides keep must not be inheritable.
        let signals = Signals { interrupt: interrupt.try_clone()?, wake_up: wake_up.try_clone()? };
        let pipes = [End::new(orders)?, End::new(snapshots.try_clone()?)?, End::new(crash_report)?];

        let own = [&control, &replies, &snapshots, &their_crash_report, &status_memory, &interrupt, &wake_up];
        let mut command = command.clone();
        let numbers = own.map(|handle| (handle.as_raw_handle() as usize).to_string());
        command.environment.insert(HANDLES_VARIABLE.into(), numbers.join(" "));
        // Otherwise `open()` and the pipes of child processes would use the machine's code page.
        command.environment.entry("PYTHONUTF8".into()).or_insert("1".into());
        let job = Arc::new(Job::new()?);
        let process = Arc::new(job.spawn(&command, &[&[&stdin.into(), &stdout, &stderr], &own[..]].concat())?);

        let child = Self { job: job.clone(), process: process.clone() };
        let supervisor = Supervisor::new(job, process, status, signals, pipes, supervision.memory_bytes);
        let preamble = supervision.preamble.concat();
        std::thread::Builder::new().name("ipython-supervisor".into()).spawn(move || {
            // This fails if the process ends without reading, which the supervisor then reports.
            let _ = preamble_pipe.write_all(&preamble);
            drop((preamble_pipe, preamble));
            supervisor.run();
        })?;
        Ok((child, &[]))
    }

    pub fn pid(&self) -> u32 {
        self.process.pid
    }

    /// Waits up to `timeout` for the child to exit. Blocks.
    pub fn exits_within(&self, timeout: Duration) -> bool {
        win32::wait(&self.process.handle, Some(timeout))
    }

    /// Kills the child and every descendant. Blocks.
    pub fn kill_orphans(&self) {
        if !self.job.kill_and_wait() {
            tracing::warn!(pid = self.pid(), "some processes of a job may have outlived its end");
        }
    }

    /// Kills the child if it is still running, and returns its exit code. Blocks.
    pub fn reap(self) -> Option<i32> {
        self.kill_orphans();
        self.process.status()
    }
}

impl Drop for Child {
    /// The supervisor holds the job too, and may be blocked on a process that does not read.
    fn drop(&mut self) {
        self.job.kill();
    }
}

/// The name for a negative exit code, which is given negated.
pub fn signal_name(number: i32) -> String {
    let name = match number.wrapping_neg() {
        KILLED => "SIGKILL",
        STATUS_ACCESS_VIOLATION => "STATUS_ACCESS_VIOLATION",
        STATUS_CONTROL_C_EXIT => "STATUS_CONTROL_C_EXIT",
        STATUS_DLL_NOT_FOUND => "STATUS_DLL_NOT_FOUND",
        STATUS_HEAP_CORRUPTION => "STATUS_HEAP_CORRUPTION",
        STATUS_ILLEGAL_INSTRUCTION => "STATUS_ILLEGAL_INSTRUCTION",
        STATUS_INTEGER_DIVIDE_BY_ZERO => "STATUS_INTEGER_DIVIDE_BY_ZERO",
        STATUS_STACK_BUFFER_OVERRUN => "STATUS_STACK_BUFFER_OVERRUN",
        STATUS_STACK_OVERFLOW => "STATUS_STACK_OVERFLOW",
        other => return format!("status {other:#010X}"),
    };
    name.into()
}
