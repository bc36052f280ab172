//! Starts a process in a session of its own, and ends it.
//!
//! `std::process` can only hand over extra descriptors by way of `fork`, which copies the page tables of the whole host
//! and stalls its event loop meanwhile. `posix_spawn` costs the same however large the host is.

use std::collections::BTreeMap;
use std::ffi::{CString, OsString, c_char, c_int};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;
use std::{io, ptr};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use super::{namespaces, strays};
use crate::runtime::clock::Moment;

#[cfg(target_os = "linux")]
const DETACHED: c_int = libc::POSIX_SPAWN_SETSID as c_int;
/// `POSIX_SPAWN_SETSID`, which `libc` lacks here. Pipes and sockets are inheritable for a moment after they are made,
/// and a child that caught another's end would keep that one from ever seeing the end of the file.
#[cfg(target_os = "macos")]
const DETACHED: c_int = 0x400 | libc::POSIX_SPAWN_CLOEXEC_DEFAULT;
#[cfg(not(any(target_os = "linux", target_os = "macos")))]
const DETACHED: c_int = 0x400;

/// Every descendant inherits this variable, which is how we know them once they have left the session.
const FAMILY_VARIABLE: &str = "IPYTHON_PROVISIONER_FAMILY";

unsafe extern "C" {
    fn posix_spawn_file_actions_addchdir_np(actions: *mut libc::posix_spawn_file_actions_t, to: *const c_char)
    -> c_int;
}

pub struct Spawn<'a> {
    pub program: &'a Path,
    pub arguments: &'a [OsString],
    pub environment: &'a BTreeMap<String, String>,
    pub cwd: &'a Path,
    /// They become the child's 0, 1, 2 and so on.
    pub descriptors: Vec<OwnedFd>,
}

/// A process that has not been reaped, so that its pid cannot belong to anyone else.
pub struct Child {
    pid: Pid,
    family: String,
}

impl Spawn<'_> {
    pub fn start(self) -> io::Result<Child> {
        let family = format!("{FAMILY_VARIABLE}={}", uuid::Uuid::new_v4());
        let program = CString::new(self.program.as_os_str().as_bytes())?;
        let cwd = CString::new(self.cwd.as_os_str().as_bytes())?;
        let mut arguments = vec![program.clone()];
        arguments.extend(c_strings(self.arguments.iter().map(|argument| argument.as_bytes()))?);
        let inherited = self.environment.iter().filter(|(name, _)| *name != FAMILY_VARIABLE);
        let environment = c_strings(inherited.map(|(name, value)| format!("{name}={value}")).chain([family.clone()]))?;
        // Moved above the numbers that they will take, so that none is overwritten before its turn.
        let above = FcntlArg::F_DUPFD_CLOEXEC;
        let count = self.descriptors.len() as c_int;
        // SAFETY: `fcntl` has just made the descriptor, and nothing else owns it.
        let lift = |fd: &OwnedFd| fcntl(fd, above(count)).map(|copy| unsafe { OwnedFd::from_raw_fd(copy) });
        let descriptors = self.descriptors.iter().map(lift).collect::<Result<Vec<_>, _>>()?;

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
        Ok(Child { pid: Pid::from_raw(pid), family })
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
    if pid.as_raw() > 1 {
        let _ = kill(pid, signal);
    }
}

pub fn signal_name(number: i32) -> String {
    Signal::try_from(number).map_or_else(|_| format!("SIG{number}"), |signal| signal.as_str().into())
}

impl Child {
    /// Lets it go on if something has stopped it.
    pub fn resume(&self) {
        send(self.pid, Signal::SIGCONT);
    }

    /// Our number for its descendant that calls itself `own_pid`, if that is on this machine.
    pub fn find_descendant(&self, own_pid: u32) -> Option<u32> {
        namespaces::find_descendant(self.pid.as_raw() as u32, own_pid)
    }

    /// Gives it time to exit by itself, and then asks it to. A launcher that is killed leaves its job behind. Blocks.
    pub fn let_go(&self, patience: Duration) {
        if !self.exits_within(patience) {
            send(self.pid, Signal::SIGTERM);
            // Clearing a job away can take a login and a request to a cluster.
            self.exits_within(Duration::from_secs(10));
        }
    }

    /// Leaves it unreaped. Blocks.
    pub fn exits_within(&self, patience: Duration) -> bool {
        let deadline = Moment::now() + patience;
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

    /// Kills whatever can be found of its descendants. Blocks.
    pub fn kill_strays(&self) {
        strays::kill_all(self.pid, Some(&self.family));
    }

    /// Kills only those that have stayed in its session. Blocks.
    pub fn kill_session(&self) {
        strays::kill_all(self.pid, None);
    }

    /// Kills it if it lives, and gives its exit code, or its signal negated. Blocks.
    pub fn reap(self) -> Option<i32> {
        send(self.pid, Signal::SIGKILL);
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
