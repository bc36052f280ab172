//! Makes a paused copy of the kernel's process that can run again, threads included. The prelude loads it with `ctypes`.
//!
//! A checkpoint never runs itself. At a signal from its parent, the supervisor, it clones a running copy, so it can be
//! used any number of times. No at-fork handler runs, of C or of Python: a copy is the same process at the same moment.
//!
//! Invariant: a checkpoint is taken only if the process has no [`Tie`], that is, nothing that it shares with the world
//! outside and that would not go back with its memory. What can still fail: a copy's threads have new ids, so a
//! recursive mutex or a write lock of glibc that a thread held at that moment can no longer be released.
//!
//! Nothing here allocates or calls the C library, whose locks a parked thread may hold.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]
#![cfg_attr(not(test), no_std)]

mod buffer;
mod descriptors;
mod mappings;
mod procfs;
mod split;
mod system;
mod threads;

use core::cell::UnsafeCell;

use self::buffer::Bytes;
use self::descriptors::Descriptors;
use self::mappings::Mappings;
use self::split::Program;
use self::system::Errno;
use self::threads::Threads;

/// The signals at which a checkpoint makes a running copy. What each is for is up to the caller.
const FIRST_SIGNAL: usize = 40;
const SIGNALS: usize = 3;

/// Why the process cannot be copied exactly. `prelude/sys/posix/exact_copy.py` has the same numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C, u64)]
pub enum Tie {
    /// Open for writing, locked, a device, or leading to another process.
    Descriptor(u64) = 1,
    /// Writable shared memory, at this address.
    Mapping(u64) = 2,
    /// The thread with this id did not stop when asked.
    Thread(u64) = 3,
    /// A system call failed with this number, or a table of ours is full.
    Error(u64) = 4,
    /// The file that this descriptor reads has changed since the checkpoint.
    ChangedFile(u64) = 5,
}

impl From<Errno> for Tie {
    fn from(Errno(number): Errno) -> Self {
        Self::Error(number as u64)
    }
}

#[repr(C)]
pub struct Request {
    /// The value of glibc's `__rseq_offset`, or 0 where threads do not register.
    rseq_offset: isize,
    /// The address of the shared mapping that is ours, and no tie.
    own_mapping: usize,
    /// For each signal, where the checkpoint stores the pid of the copy, or minus the error's number.
    pid_slots: [*mut i32; SIGNALS],
    /// Descriptors that lead to the host. They stay open as they are, and so does any other for the same file.
    kept: [i32; 16],
    /// Descriptors that append to a file, and for which the process has nothing buffered. Both lists are padded with -1.
    logs: [i32; 16],
    /// The process name of the checkpoint and of its copies, ending in a NUL.
    name: [u8; 16],
}

#[repr(C)]
pub struct Outcome {
    /// In the caller's process, the checkpoint, or 0 for a tie.
    pid: u64,
    /// In a running copy, the signal that made it.
    signal: u64,
    tie: core::mem::MaybeUninit<Tie>,
}

struct Process {
    threads: Threads,
    descriptors: Descriptors,
    mappings: Mappings,
    /// What pipes, sockets and shared mappings held.
    contents: Bytes,
}

struct MainThreadOnly<T>(UnsafeCell<T>);

// SAFETY: only the exported functions use it, and their contract allows one caller at a time.
unsafe impl<T> Sync for MainThreadOnly<T> {}

/// All zeros at first, so it takes no room in the library, and no memory until it is used.
static PROCESS: MainThreadOnly<Process> = MainThreadOnly(UnsafeCell::new(Process {
    threads: Threads::new(),
    descriptors: Descriptors::new(),
    mappings: Mappings::new(),
    contents: Bytes::new(),
}));

impl Process {
    /// Leaves the other threads parked, even if it fails.
    fn stop_and_record(&mut self, request: &Request) -> Result<(), Tie> {
        // Before parking too, since a device's driver may not bear a signal to its threads.
        self.descriptors.list(&request.kept, &request.logs)?;
        if self.threads.park()? {
            self.descriptors.list(&request.kept, &request.logs)?;
        }
        self.contents.clear();
        self.mappings.record(request.own_mapping, &mut self.contents)?;
        self.descriptors.record(&mut self.contents)
    }

    /// Returns in the caller's process, and in each running copy.
    fn checkpoint(&mut self, request: &Request, outcome: &mut Outcome) -> Result<(), Tie> {
        let [released, held] = system::pipe()?;
        // The clone inherits the name. Until it got to name itself, it would pass for a process that a cell started.
        let own_name = system::rename(&request.name);
        let cloned = self.threads.clone_process(system::CLONE_PARENT, core::ptr::null_mut());
        if cloned != Ok(0) {
            system::rename(&own_name);
            self.threads.resume();
            system::close(held);
            // Until then, a port or a lock that the next cell gives up would stay taken.
            if !self.descriptors.is_empty() {
                system::wait_until_readable(released, 1000);
            }
            system::close(released);
            outcome.pid = cloned? as u64;
            return Ok(());
        }
        system::become_checkpoint();
        self.descriptors.release();
        [released, held].into_iter().for_each(system::close);
        outcome.signal = self.wait_for_signal(request) as u64;
        let changed_file = self.descriptors.rebuild(&self.contents).unwrap_or_else(|_| system::exit_failed());
        self.mappings.rebuild(&self.contents).unwrap_or_else(|_| system::exit_failed());
        self.threads.revive(request.rseq_offset, |_| true).unwrap_or_else(|_| system::exit_failed());
        changed_file.map_or(Ok(()), |fd| Err(Tie::ChangedFile(fd as u64)))
    }

    /// The whole life of a checkpoint. It returns only in a running copy.
    fn wait_for_signal(&self, request: &Request) -> usize {
        loop {
            let Some(signal) = system::signal_from_parent(((1 << SIGNALS) - 1) << (FIRST_SIGNAL - 1)) else { continue };
            let slot = request.pid_slots[signal - FIRST_SIGNAL];
            match self.threads.clone_process(system::CLONE_PARENT, slot) {
                Ok(0) => return signal,
                Ok(_) => {}
                // SAFETY: the caller of `take_checkpoint` vouches for the slots.
                Err(Errno(number)) => unsafe { slot.write_volatile(-number) },
            }
        }
    }
}

/// Returns once in the caller's process, and once in each running copy. `outcome` must be all zeros.
///
/// # Safety
///
/// Only the main thread may call it, and with the GIL held. The slots of `request` must stay writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn take_checkpoint(request: &Request, outcome: &mut Outcome) {
    // SAFETY: see above.
    let process = unsafe { &mut *PROCESS.0.get() };
    let mask = system::set_signal_mask(u64::MAX);
    let taken = process.stop_and_record(request).and_then(|()| process.checkpoint(request, outcome));
    process.threads.resume();
    system::set_signal_mask(mask);
    if let Err(tie) = taken {
        outcome.tie.write(tie);
    }
}

/// Moves every thread to a child, in which it returns true, and runs `program` in this process.
///
/// # Safety
///
/// As for [`take_checkpoint`], and the pointers of `program` must be valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn continue_as_child_of(request: &Request, program: &Program) -> bool {
    // SAFETY: see above.
    let threads = unsafe { &mut (*PROCESS.0.get()).threads };
    let mask = system::set_signal_mask(u64::MAX);
    let outcome = split::continue_as_child_of(program, threads, request.rseq_offset);
    threads.resume();
    system::set_signal_mask(mask);
    outcome.is_ok()
}

/// Clones a sibling that has one thread, and the stacks of the others for [`revive_idle_threads`]. Returns as `fork` does.
///
/// # Safety
///
/// As for [`take_checkpoint`], and all signals must be blocked.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clone_with_parked_threads() -> isize {
    // SAFETY: see above.
    let threads = unsafe { &mut (*PROCESS.0.get()).threads };
    // A thread that does not park is merely not revived.
    let _ = threads.park();
    let cloned = threads.clone_process(system::CLONE_PARENT, core::ptr::null_mut());
    if cloned != Ok(0) {
        threads.resume();
    }
    cloned.map_or(-1, |pid| pid as isize)
}

/// In such a clone, starts the threads that were waiting for work, but not the `count` that are `excluded`.
///
/// The process has ties, so a thread that was at work, or that a timeout would wake, could do something a second time.
///
/// # Safety
///
/// As for [`take_checkpoint`], and `excluded` must point to that many values of `pthread_t`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn revive_idle_threads(request: &Request, excluded: *const usize, count: usize) {
    // SAFETY: see above.
    let (threads, excluded) =
        unsafe { (&mut (*PROCESS.0.get()).threads, core::slice::from_raw_parts(excluded, count)) };
    // Without them, a value that needs one is saved by the kernel instead.
    let _ = threads.revive(request.rseq_offset, |it| it.is_idle() && !excluded.contains(&it.thread_pointer));
    threads.resume();
}

#[cfg(standalone)]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    system::exit_failed()
}
