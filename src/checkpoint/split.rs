//! Gives a process a new parent without copying its memory.
//!
//! A child that shares the memory takes over every thread, and the process that it came from becomes another program.
//! A `fork` would copy the page tables only for the `exec` to tear them down.

use core::arch::asm;
use core::ffi::c_char;
use core::sync::atomic::AtomicU64;

use crate::Tie;
use crate::system::{self, Errno, Fd, SIGCHLD, nr, syscall};
use crate::threads::{Identity, Threads};

const CLONE_VM: usize = 0x100;
const F_DUPFD_CLOEXEC: usize = 1030;
const LOWEST_SOURCE: usize = 16;

#[repr(C)]
pub struct Program {
    path: *const c_char,
    arguments: *const *const c_char,
    environment: *const *const c_char,
    /// Pairs of one of our descriptors and its number in the program. Only the first is `LOWEST_SOURCE` or more.
    descriptors: [[Fd; 2]; 4],
    /// Where the program can find the pid of its child.
    pid_slot: *mut i32,
}

/// The parent's stack until its `exec`, since the child goes on using the real one.
#[repr(align(16))]
struct Stack([AtomicU64; 1024]);
static STACK: Stack = Stack([const { AtomicU64::new(0) }; 1024]);

/// Returns only in the child, or with a failure. All signals must be blocked.
pub fn continue_as_child_of(program: &Program, threads: &mut Threads, rseq_offset: isize) -> Result<(), Tie> {
    threads.park()?;
    let me = Identity::of_this_thread()?;
    // A child that shares memory inherits none, and Python's fault handler needs it.
    let mut alternate_stack = [0_usize; 3];
    syscall!(SIGALTSTACK, 0, alternate_stack.as_mut_ptr())?;
    let [replaced, low] = system::pipe()?;
    // Not at a number that the program's own descriptors will take, which would close it too soon.
    let held = syscall!(FCNTL, low, F_DUPFD_CLOEXEC, LOWEST_SOURCE)? as Fd;
    system::close(low);
    let result: isize;
    // SAFETY: the parent leaves the shared stack before it touches it, and never returns.
    unsafe {
        asm!(
            "syscall",
            "test rax, rax",
            "jle 2f",
            "mov rsp, r12", "mov rdi, r13", "mov rsi, rax", "call {become_program}",
            "2:",
            become_program = sym become_program,
            inlateout("rax") nr::CLONE => result, out("rcx") _, out("r11") _,
            in("rdi") CLONE_VM | SIGCHLD, in("rsi") 0, in("r12") STACK.0.as_ptr_range().end, in("r13") program,
        );
    }
    system::close(held);
    // The parent's threads still have their stacks until the `exec`, which closes the pipe.
    let _ = syscall!(READ, replaced, [0_u8].as_mut_ptr(), 1);
    system::close(replaced);
    if result < 0 {
        return Err(Errno(-result as i32).into());
    }
    let _ = syscall!(SIGALTSTACK, alternate_stack.as_ptr(), 0);
    me.assume(rseq_offset);
    threads.revive(rseq_offset, |_| true).unwrap_or_else(|_| system::exit_failed());
    Ok(())
}

extern "C" fn become_program(program: &Program, child: i32) -> ! {
    // SAFETY: whoever made `program` vouches for its pointers.
    unsafe { program.pid_slot.write_volatile(child) };
    if program.descriptors.iter().try_for_each(|&[from, to]| syscall!(DUP3, from, to, 0).map(drop)).is_ok() {
        let _ = syscall!(EXECVE, program.path, program.arguments, program.environment);
    }
    system::kill_child(child);
    system::exit_failed()
}
