//! Starts a process in a session of its own, and ends it.
//!
//! `std::process` can only hand over extra descriptors by way of `fork`, which copies the page tables of the whole host
//! and stalls its event loop meanwhile. `posix_spawn` costs the same however large the host is.

use std::ffi::{CString, c_char, c_int};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;
use std::{io, ptr};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use super::{namespaces, orphans};
use crate::runtime::clock::Moment;
use crate::sys::{Command, Supervision};

/// The prelude comes on the control channel, ahead of any frame.
pub const PRELUDE_DESCRIPTOR: i32 = 3;

#[cfg(target_os = "linux")]
const DETACHED: c_int = libc::POSIX_SPAWN_SETSID as c_int;
/// `POSIX_SPAWN_SETSID`, which the `libc` crate lacks on macOS. There, a new pipe or socket is inheritable for a
/// moment. Without the second flag, a child spawned in that moment would hold another child's pipe open, and we would
/// never see it close.
#[cfg(target_os = "macos")]
const DETACHED: c_int = 0x400 | libc::POSIX_SPAWN_CLOEXEC_DEFAULT;
#[cfg(not(any(target_os = "linux", target_os = "macos")))]
const DETACHED: c_int = 0x400;

/// Holds an id that every descendant of a child inherits. It identifies those that have left the child's session.
const FAMILY_VARIABLE: &str = "IPYTHON_PROVISIONER_FAMILY";

unsafe extern "C" {
    fn posix_spawn_file_actions_addchdir_np(actions: *mut libc::posix_spawn_file_actions_t, to: *const c_char)
    -> c_int;
}

/// A child process. It stays unreaped until [`Child::reap`], so the system cannot give its pid to another process.
pub struct Child {
    pid: Pid,
    family: String,
    /// Present if it is another process's child, which may reap it at any time. Readable once it has exited.
    adopted: Option<OwnedFd>,
}

impl Child {
    /// Runs a program that is its own supervisor. The `handles` become its descriptors 1 and up. Also returns what is
    /// left of the preamble, for the caller to send on the control channel.
    pub fn spawn_supervised<'a>(
        command: &Command,
        mut handles: Vec<OwnedFd>,
        supervision: Supervision<'a>,
    ) -> io::Result<(Self, &'a [&'a [u8]])> {
        handles.insert(0, std::fs::File::open(super::NULL_DEVICE)?.into());
        Ok((Self::spawn(command, handles)?, supervision.preamble))
    }

    /// Runs `command`. The `handles` become the child's descriptors 0, 1, 2 and so on.
    pub fn spawn(command: &Command, handles: Vec<OwnedFd>) -> io::Result<Child> {
        let family = uuid::Uuid::new_v4().to_string();
        let program = CString::new(command.program.as_os_str().as_bytes())?;
        let cwd = CString::new(command.cwd.as_os_str().as_bytes())?;
        let mut arguments = vec![program.clone()];
        arguments.extend(c_strings(command.arguments.iter().map(|argument| argument.as_bytes()))?);
        let inherited = command.environment.iter().filter(|(name, _)| *name != FAMILY_VARIABLE);
        let environment = c_strings(
            inherited.map(|(name, value)| format!("{name}={value}")).chain([format!("{FAMILY_VARIABLE}={family}")]),
        )?;
        // Copy the descriptors above the numbers that they will take, or one `dup2` could overwrite the source of a
        // later one.
        let above = FcntlArg::F_DUPFD_CLOEXEC;
        let count = handles.len() as c_int;
        // SAFETY: `fcntl` has just made the descriptor, and nothing else owns it.
        let lift = |fd: &OwnedFd| fcntl(fd, above(count)).map(|copy| unsafe { OwnedFd::from_raw_fd(copy) });
        let descriptors = handles.iter().map(lift).collect::<Result<Vec<_>, _>>()?;

        let (mut actions, mut attributes, mut pid) = (MaybeUninit::uninit(), MaybeUninit::uninit(), 0);
        let (actions, attributes) = (actions.as_mut_ptr(), attributes.as_mut_ptr());
        // SAFETY: both structures are initialized before use and destroyed after; every string outlives the call.
        unsafe {
            check(libc::posix_spawn_file_actions_init(actions))?;
            check(libc::posix_spawnattr_init(attributes))?;
            let spawned = (|| {
                for (number, fd) in (0..).zip(&descriptors) {
                    check(libc::posix_spawn_file_actions_adddup2(actions, fd.as_raw_fd(), number))?;
                }
                check(posix_spawn_file_actions_addchdir_np(actions, cwd.as_ptr()))?;
                // A host may ignore or block SIGINT, and its children would inherit that.
                check(libc::posix_spawnattr_setsigdefault(attributes, SigSet::all().as_ref()))?;
                check(libc::posix_spawnattr_setsigmask(attributes, SigSet::empty().as_ref()))?;
                let flags = DETACHED | libc::POSIX_SPAWN_SETSIGDEF | libc::POSIX_SPAWN_SETSIGMASK;
                check(libc::posix_spawnattr_setflags(attributes, flags as _))?;
                let (argv, envp) = (pointers(&arguments), pointers(&environment));
                check(libc::posix_spawn(&mut pid, program.as_ptr(), actions, attributes, argv.as_ptr(), envp.as_ptr()))
            })();
            libc::posix_spawn_file_actions_destroy(actions);
            libc::posix_spawnattr_destroy(attributes);
            spawned?;
        }
        Ok(Child { pid: Pid::from_raw(pid), family, adopted: None })
    }

    pub(super) fn adopt(pid: u32, handle: OwnedFd) -> Self {
        Self { pid: Pid::from_raw(pid as i32), family: uuid::Uuid::new_v4().to_string(), adopted: Some(handle) }
    }

    /// The variable that an adopted child must set for its descendants, and its value.
    pub fn family(&self) -> Option<(String, String)> {
        Some((FAMILY_VARIABLE.into(), self.family.clone()))
    }

    /// Whether its pid may name some other process by now. Waits up to `milliseconds` for that.
    fn is_gone(&self, milliseconds: u16) -> bool {
        let is_readable = |fd: &OwnedFd| poll(&mut [PollFd::new(fd.as_fd(), PollFlags::POLLIN)], milliseconds) == Ok(1);
        self.adopted.as_ref().is_some_and(is_readable)
    }

    fn signal(&self, signal: Signal) {
        if !self.is_gone(0) {
            send(self.pid, signal);
        }
    }
}

fn c_strings<T: Into<Vec<u8>>>(strings: impl Iterator<Item = T>) -> io::Result<Vec<CString>> {
    strings.map(|string| Ok(CString::new(string)?)).collect()
}

fn pointers(strings: &[CString]) -> Vec<*mut c_char> {
    strings.iter().map(|string| string.as_ptr().cast_mut()).chain([ptr::null_mut()]).collect()
}

fn check(code: c_int) -> io::Result<()> {
    if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code)) }
}

/// Sends a signal to one process. 0 and -1 would address whole groups, and 1 is init.
pub(super) fn send(pid: Pid, signal: Signal) {
    if pid.as_raw() > 1
        && let Err(error) = kill(pid, signal)
        && error != Errno::ESRCH
    {
        tracing::warn!(%pid, %signal, %error, "could not signal a process");
    }
}

pub fn signal_name(number: i32) -> String {
    Signal::try_from(number).map_or_else(|_| format!("SIG{number}"), |signal| signal.as_str().into())
}

impl Child {
    pub fn pid(&self) -> u32 {
        self.pid.as_raw() as u32
    }

    /// Continues the child if a signal has stopped it.
    pub fn resume(&self) {
        self.signal(Signal::SIGCONT);
    }

    /// The pid, as the host sees it, of the descendant whose pid in its own namespace is `own_pid`.
    pub fn find_descendant(&self, own_pid: u32) -> Option<u32> {
        namespaces::find_descendant(self.pid(), own_pid)
    }

    /// Waits for the child to exit, and sends SIGTERM after `timeout`. SIGKILL would give a launcher no chance to
    /// cancel its remote job. Blocks.
    pub fn terminate_after(&self, timeout: Duration) {
        if !self.exits_within(timeout) {
            tracing::debug!(pid = self.pid(), "sending SIGTERM to a process that has not exited by itself");
            self.signal(Signal::SIGTERM);
            // Cancelling a job can take a login and a request to a cluster.
            self.exits_within(Duration::from_secs(10));
        }
    }

    /// Waits up to `timeout` for the child to exit, without reaping it. Blocks.
    pub fn exits_within(&self, timeout: Duration) -> bool {
        let deadline = Moment::now() + timeout;
        let flags = (WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT).bits();
        while Moment::now() < deadline {
            // SAFETY: all zeros is a valid `siginfo_t`, which `waitid` fills in only if the child has exited.
            let has_exited = unsafe {
                let mut info: libc::siginfo_t = std::mem::zeroed();
                libc::waitid(libc::P_PID, self.pid.as_raw() as _, &mut info, flags) != 0 || info.si_pid() != 0
            };
            if has_exited {
                return true;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        false
    }

    /// Kills every descendant that can be found, but not the child itself. Blocks.
    pub fn kill_orphans(&self) {
        // No session has the id -1.
        let leader = if self.is_gone(0) { Pid::from_raw(-1) } else { self.pid };
        orphans::kill_all(leader, Some(&format!("{FAMILY_VARIABLE}={}", self.family)));
    }

    /// Kills only the descendants that are still in the child's session. Blocks.
    pub fn kill_session(&self) {
        orphans::kill_all(self.pid, None);
    }

    /// Kills the child if it is still running, and returns its exit code, or its signal negated. Blocks.
    pub fn reap(self) -> Option<i32> {
        self.signal(Signal::SIGKILL);
        // If our host is the init of its container, an adopted child has become ours after all, and must be reaped.
        if self.adopted.is_some() {
            #[cfg(target_os = "linux")]
            if let Some(handle) = self.adopted.as_ref().filter(|_| self.is_gone(2000)) {
                use nix::sys::wait::{Id, waitid};
                let _ = waitid(Id::PIDFd(handle.as_fd()), WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG);
            }
            return None;
        }
        loop {
            match waitpid(self.pid, None) {
                Ok(WaitStatus::Exited(_, code)) => return Some(code),
                Ok(WaitStatus::Signaled(_, signal, _)) => return Some(-(signal as i32)),
                Ok(_) | Err(Errno::EINTR) => {}
                // The host ignores SIGCHLD, so the system has reaped it.
                Err(_) => return None,
            }
        }
    }
}
