//! System calls, made directly: the C library's wrappers write `errno`, which belongs to the code that we interrupt.

use core::arch::asm;
use core::ffi::CStr;
use core::sync::atomic::AtomicU32;

pub type Fd = i32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Errno(pub i32);

pub const ENOMEM: Errno = Errno(12);
pub const CLONE_PARENT: usize = 0x8000;
pub const SIGCHLD: usize = 17;
pub const O_CLOEXEC: usize = 0x8_0000;
const SIGKILL: usize = 9;

/// The numbers of the system calls on x86-64.
pub mod nr {
    pub const READ: usize = 0;
    pub const WRITE: usize = 1;
    pub const OPEN: usize = 2;
    pub const CLOSE: usize = 3;
    pub const FSTAT: usize = 5;
    pub const POLL: usize = 7;
    pub const LSEEK: usize = 8;
    pub const MMAP: usize = 9;
    pub const RT_SIGACTION: usize = 13;
    pub const RT_SIGPROCMASK: usize = 14;
    pub const RT_SIGRETURN: usize = 15;
    pub const IOCTL: usize = 16;
    pub const SCHED_YIELD: usize = 24;
    pub const GETPID: usize = 39;
    pub const RECVFROM: usize = 45;
    pub const BIND: usize = 49;
    pub const GETSOCKNAME: usize = 51;
    pub const GETPEERNAME: usize = 52;
    pub const SOCKETPAIR: usize = 53;
    pub const GETSOCKOPT: usize = 55;
    pub const CLONE: usize = 56;
    pub const EXECVE: usize = 59;
    pub const KILL: usize = 62;
    pub const FCNTL: usize = 72;
    pub const READLINK: usize = 89;
    pub const SETPGID: usize = 109;
    pub const GETPPID: usize = 110;
    pub const RT_SIGTIMEDWAIT: usize = 128;
    pub const SIGALTSTACK: usize = 131;
    pub const PRCTL: usize = 157;
    pub const GETTID: usize = 186;
    pub const FUTEX: usize = 202;
    pub const GETDENTS64: usize = 217;
    pub const SET_TID_ADDRESS: usize = 218;
    pub const CLOCK_GETTIME: usize = 228;
    pub const EXIT_GROUP: usize = 231;
    pub const EPOLL_CTL: usize = 233;
    pub const TGKILL: usize = 234;
    pub const SET_ROBUST_LIST: usize = 273;
    pub const GET_ROBUST_LIST: usize = 274;
    pub const EVENTFD2: usize = 290;
    pub const EPOLL_CREATE1: usize = 291;
    pub const DUP3: usize = 292;
    pub const PIPE2: usize = 293;
    pub const RT_TGSIGQUEUEINFO: usize = 297;
    pub const RSEQ: usize = 334;
}

/// # Safety
///
/// The arguments must be valid for that call.
pub unsafe fn call(number: usize, given: &[usize]) -> Result<usize, Errno> {
    let argument = |index| given.get(index).copied().unwrap_or(0);
    let result: isize;
    // SAFETY: the instruction changes only these registers, and whatever the caller has let it.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number => result, out("rcx") _, out("r11") _,
            in("rdi") argument(0), in("rsi") argument(1), in("rdx") argument(2),
            in("r10") argument(3), in("r8") argument(4), in("r9") argument(5),
            options(nostack),
        );
    }
    if (-4095..0).contains(&result) { Err(Errno(-result as i32)) } else { Ok(result as usize) }
}

/// A system call whose arguments are numbers, or pointers to live values of the types that it expects.
macro_rules! syscall {
    ($name:ident $(, $argument:expr)*) => {{
        let arguments: &[usize] = &[$($argument as usize),*];
        // SAFETY: each use passes what its call expects.
        unsafe { $crate::system::call($crate::system::nr::$name, arguments) }
    }};
}
pub(crate) use syscall;

pub fn open(path: &CStr, flags: usize) -> Result<Fd, Errno> {
    syscall!(OPEN, path.as_ptr(), flags | O_CLOEXEC).map(|fd| fd as Fd)
}

pub fn close(fd: Fd) {
    let _ = syscall!(CLOSE, fd);
}

/// The reading end, and the writing end.
pub fn pipe() -> Result<[Fd; 2], Errno> {
    let mut ends = [0; 2];
    syscall!(PIPE2, ends.as_mut_ptr(), O_CLOEXEC).map(|_| ends)
}

pub fn wait_until_readable(fd: Fd, milliseconds: usize) {
    const POLLIN: i32 = 1;
    let _ = syscall!(POLL, [fd, POLLIN].as_mut_ptr(), 1, milliseconds);
}

/// Waits while `word` is `expected`, for at most `nanoseconds` if that is given.
pub fn futex_wait(word: &AtomicU32, expected: u32, nanoseconds: Option<usize>) {
    let timeout = nanoseconds.map(|nanoseconds| [0, nanoseconds]);
    let _ = syscall!(FUTEX, word.as_ptr(), 128, expected, timeout.as_ref().map_or(core::ptr::null(), |it| it.as_ptr()));
}

pub fn futex_wake_all(word: &AtomicU32) {
    let _ = syscall!(FUTEX, word.as_ptr(), 129, i32::MAX);
}

pub fn monotonic_ms() -> usize {
    let mut time = [0_usize; 2];
    let _ = syscall!(CLOCK_GETTIME, 1, time.as_mut_ptr());
    time[0] * 1000 + time[1] / 1_000_000
}

/// Gives the previous mask.
pub fn set_signal_mask(mask: u64) -> u64 {
    let mut previous = 0_u64;
    let _ = syscall!(RT_SIGPROCMASK, 2, &raw const mask, &raw mut previous, 8);
    previous
}

/// Waits for one of `signals`, and gives it unless some other process than the parent sent it.
pub fn signal_from_parent(signals: u64) -> Option<usize> {
    const SENDER: usize = 4;
    let mut info = [0_i32; 32];
    let signal = syscall!(RT_SIGTIMEDWAIT, &raw const signals, info.as_mut_ptr(), 0, 8).ok()?;
    (syscall!(GETPPID) == Ok(info[SENDER] as usize)).then_some(signal)
}

/// Gives the previous name.
pub fn rename(name: &[u8; 16]) -> [u8; 16] {
    const PR_SET_NAME: usize = 15;
    const PR_GET_NAME: usize = 16;
    let mut previous = [0; 16];
    let _ = syscall!(PRCTL, PR_GET_NAME, previous.as_mut_ptr());
    let _ = syscall!(PRCTL, PR_SET_NAME, name.as_ptr());
    previous
}

/// Leaves the kernel's process group, and arranges to die with the parent.
pub fn become_checkpoint() {
    const PR_SET_PDEATHSIG: usize = 1;
    let _ = syscall!(SETPGID, 0, 0);
    let _ = syscall!(PRCTL, PR_SET_PDEATHSIG, SIGKILL);
}

pub fn kill_child(pid: i32) {
    // 0 and -1 would address whole groups of processes, and 1 is init.
    if pid > 1 {
        let _ = syscall!(KILL, pid, SIGKILL);
    }
}

pub fn exit_failed() -> ! {
    loop {
        let _ = syscall!(EXIT_GROUP, 1);
    }
}
